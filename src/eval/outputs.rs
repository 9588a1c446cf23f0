//! Whether a model gives logits or probabilities, and the logits that follow from either.

use std::f32::consts::LN_2;
use std::str::FromStr;

use tch::{Device, Kind, Tensor};

use crate::cure::Setting;
use crate::error::{Error, Result};

/// So many outputs from 0 to 1 are refused at once. Of fewer, the rest of the pass may still show a logit.
const MANY_OUTPUTS: usize = 64;
/// How far from 1 a row's sum may be in half precision.
const SUM_TOLERANCE: f32 = 0.05;

/// What a model's outputs are. It parses from `logits` or `probabilities`.
///
/// See the [example of `Validation`](crate::eval::Validation).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outputs {
    /// Scores before a softmax or sigmoid, or log-probabilities.
    Logits,
    /// What a softmax or sigmoid gives.
    Probabilities,
}

impl FromStr for Outputs {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_lowercase() {
            "logits" => Ok(Self::Logits),
            "probabilities" => Ok(Self::Probabilities),
            _ => Err(Error::settings(format!("the outputs are logits or probabilities, not {text:?}"))),
        }
    }
}

/// A model's first logits, on the host.
pub(super) struct FirstOutput {
    values: Tensor,
    /// What kernels and the JIT's optimiser can explain, as a share of the largest value.
    tolerance: f64,
    pub lies_from_0_to_1: bool,
    pub is_all_zeros: bool,
    pub rows_sum_to_1: bool,
}

impl FirstOutput {
    pub(super) fn of(logits: &Tensor) -> Result<Self> {
        let tolerance = if matches!(logits.f_kind()?, Kind::Half | Kind::BFloat16) { 2e-2 } else { 1e-3 };
        // One image's scores for each pixel are evidence enough.
        let logits = if logits.dim() > 2 { logits.f_narrow(0, 0, 1)? } else { logits.shallow_clone() };
        // What is not finite is no probability either.
        let values =
            logits.f_to_device(Device::Cpu)?.f_to_kind(Kind::Float)?.f_nan_to_num(-1.0, -1.0, -1.0)?;
        let sums = values.f_sum_dim_intlist(1, false, Kind::Float)?;
        Ok(Self {
            tolerance,
            lies_from_0_to_1: values.f_min()?.f_double_value(&[])? >= 0.0 && largest(&values)? <= 1.0,
            is_all_zeros: largest(&values)? == 0.0,
            rows_sum_to_1: largest(&sums.f_sub_scalar(1.0)?)? < tolerance,
            values,
        })
    }

    pub(super) fn differs_from(&self, other: &Self) -> Result<bool> {
        Ok(largest(&self.values.f_sub(&other.values)?)? > self.tolerance * largest(&self.values)?)
    }

    pub(super) fn has_one_channel(&self) -> bool {
        self.values.size()[1] == 1
    }

    pub(super) fn len(&self) -> usize {
        self.values.numel()
    }
}

fn largest(values: &Tensor) -> Result<f64> {
    Ok(values.f_abs()?.f_max()?.f_double_value(&[])?)
}

fn undecided() -> Error {
    Error::model("the model's outputs all lie from 0 to 1, so they could be logits or probabilities")
        .hint(Setting::Outputs.set_to_one_of(&["logits", "probabilities"]))
}

/// For outputs that each stand for a yes or a no: whether they have been through a sigmoid.
pub(super) fn are_sigmoids(first: &FirstOutput, given: Option<Outputs>) -> Result<bool> {
    if given.is_none() && first.lies_from_0_to_1 {
        return Err(undecided());
    }
    Ok(OutputReading::new(first, true, given)?.are_probabilities)
}

/// A probability that has rounded to 0 gets a finite logarithm, so that one sample cannot make the loss infinite.
pub(super) fn logarithm(probabilities: &Tensor) -> Result<Tensor> {
    Ok(probabilities.f_to_kind(Kind::Float)?.f_clamp_min(f64::from(f32::MIN_POSITIVE))?.f_log()?)
}

pub(super) fn undo_sigmoid(probabilities: &Tensor) -> Result<Tensor> {
    let others = probabilities.f_to_kind(Kind::Float)?.f_neg()?.f_add_scalar(1.0)?;
    Ok(logarithm(probabilities)?.f_sub(&logarithm(&others)?)?)
}

/// What speaks against the reading that was guessed.
#[derive(Clone, Copy, Default, PartialEq)]
enum Doubt {
    #[default]
    None,
    /// No answer so far is outside 0 to 1, so the outputs may have been through a sigmoid.
    MayBeSigmoids,
    /// The first rows summed to 1, but a later one did not.
    SumsDiffer,
}

/// How a classifier's outputs are read. Unless the user has said, the first batch decides, and all others must bear it out.
#[derive(Default)]
pub(super) struct OutputReading {
    /// Whether there is one output, for class 1 against class 0.
    is_single: bool,
    are_probabilities: bool,
    is_guessed: bool,
    doubt: Doubt,
    answers: usize,
}

impl OutputReading {
    pub(super) fn new(first: &FirstOutput, is_single: bool, given: Option<Outputs>) -> Result<Self> {
        let mut reading = Self { is_single, is_guessed: given.is_none(), ..Self::default() };
        match given {
            Some(Outputs::Probabilities) if first.lies_from_0_to_1 => reading.are_probabilities = true,
            Some(Outputs::Probabilities) => {
                let message = "the model's outputs are given as probabilities, but do not lie from 0 to 1";
                return Err(Error::model(message));
            }
            Some(Outputs::Logits) => {}
            None if !first.lies_from_0_to_1 => {}
            None if first.has_one_channel() && !is_single => {}
            None if !is_single && first.rows_sum_to_1 => reading.are_probabilities = true,
            // A layer that starts at zero gives these, and no sigmoid does.
            None if !is_single && first.is_all_zeros => {}
            None if first.len() >= MANY_OUTPUTS => return Err(undecided()),
            None => reading.doubt = Doubt::MayBeSigmoids,
        }
        Ok(reading)
    }

    /// Those that so many outputs score.
    pub(super) fn classes(&self, outputs: i64) -> i64 {
        outputs + i64::from(self.is_single)
    }

    /// `[n, classes]`, f32.
    pub(super) fn logits(&self, outputs: &Tensor) -> Result<Tensor> {
        let logits = match (self.are_probabilities, self.is_single) {
            (true, true) => undo_sigmoid(outputs)?,
            (true, false) => logarithm(outputs)?,
            (false, _) => outputs.f_to_kind(Kind::Float)?,
        };
        // One logit is that of class 1, against 0 for class 0.
        Ok(if self.is_single { logits.f_constant_pad_nd([1, 0])? } else { logits })
    }

    /// Takes in one answer, by its highest logit and that class's log-probability.
    pub(super) fn observe(&mut self, top_logit: f32, log_probability: f32) {
        self.answers += 1;
        if self.doubt == Doubt::MayBeSigmoids {
            // Of a single output, class 0 wins with more than a half only against a logit below 0.
            let is_negative = if self.is_single {
                top_logit <= 0.0 && log_probability > -LN_2 + 1e-6
            } else {
                top_logit < 0.0
            };
            if is_negative || top_logit > 1.0 || top_logit.is_nan() {
                self.doubt = Doubt::None;
            }
        } else if self.are_probabilities && self.is_guessed {
            let logarithm_of_sum = top_logit - log_probability;
            if logarithm_of_sum.abs() > SUM_TOLERANCE {
                self.doubt = Doubt::SumsDiffer;
            }
        }
    }

    /// Fails unless all answers together have borne it out.
    pub(super) fn confirm(&self) -> Result<()> {
        /// Of several outputs the class is the same on either reading, so a few such answers are let pass.
        const FEW_ANSWERS: usize = 20;
        match self.doubt {
            Doubt::MayBeSigmoids if self.is_single || self.answers > FEW_ANSWERS => Err(undecided()),
            Doubt::SumsDiffer => Err(Error::model(
                "the model's first outputs sum to 1 as probabilities do, but later ones do not",
            )
            .hint(Setting::Outputs.set_to_one_of(&["logits", "probabilities"]))),
            _ => Ok(()),
        }
    }
}
