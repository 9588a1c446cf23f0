//! The running sums of a validation.
//!
//! The device boils each batch down to five numbers an answer, in about a dozen kernels. Those come
//! down in large groups without holding up the host, which counts them.

use std::collections::BTreeMap;

use tch::{Kind, Tensor};

use super::report::Counts;
use crate::device::Downloads;
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::table::COUNT_FROM_ONE;

/// Above this many classes the confusion matrix is not kept: it would take more than 128 MiB.
const LARGEST_CONFUSION: usize = 4096;
/// Each loss is rounded to a multiple of 2^-20. Sums of those are exact, so they do not depend on
/// how the samples were cut into batches and ranks.
const LOSS_UNITS: f64 = (1 << 20) as f64;
/// The batches whose answers come down together.
const GROUP: usize = 256;

/// A model's answers to one batch.
pub(super) struct Scored {
    /// `[samples * queries, classes]`.
    pub logits: Tensor,
    /// `[samples, queries]`. Outside episodes a sample is one query.
    pub labels: Tensor,
    /// `[samples * queries]`.
    pub ids: Tensor,
}

/// All that the metrics need of one query.
struct Answer {
    id: i64,
    label: i64,
    predicted: usize,
    /// How many classes came before the true one.
    place: usize,
    /// NaN if any logit is.
    top_logit: f32,
    log_probability_of_label: f32,
    log_probability_of_predicted: f32,
}

pub(super) struct Tally {
    /// `[classes]`: 0, 1, 2 and so on.
    class_numbers: Tensor,
    /// For each batch that is still on the device, the two halves of its answers.
    whole_numbers: Vec<Tensor>,
    floats: Vec<Tensor>,
    downloads: Downloads,
    sums: Sums,
}

impl Tally {
    pub(super) fn new(first: &Scored, predictions: bool) -> Result<Self> {
        let classes = first.logits.size2()?.1;
        let device = first.labels.device();
        Ok(Self {
            class_numbers: Tensor::f_arange(classes, (Kind::Int64, device))?,
            whole_numbers: Vec::new(),
            floats: Vec::new(),
            downloads: Downloads::new(device)?,
            sums: Sums::new(classes as usize, first.labels.size2()?.1 as u64, predictions),
        })
    }

    pub(super) fn add(&mut self, scored: &Scored) -> Result<()> {
        let classes = scored.logits.size2()?.1;
        let before = self.class_numbers.size1()?;
        if classes != before {
            return Err(Error::model(format!(
                "the model scored {before} classes in one batch and {classes} in another"
            )));
        }
        let device = self.class_numbers.device();
        let logits = scored.logits.f_to_device(device)?.f_to_kind(Kind::Float)?;
        let labels = scored.labels.f_reshape([-1, 1])?;
        let ids = scored.ids.f_to_device(device)?.f_reshape([-1, 1])?;
        // An index out of range would poison the CUDA context, so the host reports such a label.
        let truth = labels.f_clamp(0, classes - 1)?;
        let (top_logit, predicted) = logits.f_max_dim(1, true)?;

        // A tie goes to the lower class, as in `max`.
        let own = logits.f_gather(1, &truth, false)?;
        let is_lower = self.class_numbers.f_lt_tensor(&truth)?;
        let is_ahead = logits.f_ge_tensor(&own)?.f_where_self(&is_lower, &logits.f_gt_tensor(&own)?)?;
        let place = is_ahead.f_sum_dim_intlist(1, true, Kind::Int64)?;

        let log_probabilities = logits.f_log_softmax(1, Kind::Float)?;
        let of_label = log_probabilities.f_gather(1, &truth, false)?;
        let of_predicted = log_probabilities.f_gather(1, &predicted, false)?;
        self.whole_numbers.push(Tensor::f_cat(&[ids, labels, predicted, place], 1)?);
        self.floats.push(Tensor::f_cat(&[top_logit, of_label, of_predicted], 1)?);

        if self.floats.len() == GROUP {
            self.send_down()?;
        }
        while let Some(group) = self.downloads.poll()? {
            self.count(&group)?;
        }
        Ok(())
    }

    fn send_down(&mut self) -> Result<()> {
        let whole_numbers = Tensor::f_cat(&std::mem::take(&mut self.whole_numbers), 0)?;
        let floats = Tensor::f_cat(&std::mem::take(&mut self.floats), 0)?;
        self.downloads.start(vec![whole_numbers, floats])
    }

    fn count(&mut self, group: &[Tensor]) -> Result<()> {
        let whole_numbers = Vec::<i64>::try_from(group[0].f_view([-1])?)?;
        let floats = Vec::<f32>::try_from(group[1].f_view([-1])?)?;
        for (whole, floats) in whole_numbers.as_chunks().0.iter().zip(floats.as_chunks().0) {
            let &[id, label, predicted, place] = whole;
            let &[top_logit, log_probability_of_label, log_probability_of_predicted] = floats;
            self.sums.add(Answer {
                id,
                label,
                predicted: predicted as usize,
                place: place as usize,
                top_logit,
                log_probability_of_label,
                log_probability_of_predicted,
            });
        }
        Ok(())
    }

    pub(super) fn into_counts(mut self, began_as_probabilities: bool) -> Result<Counts> {
        if !self.floats.is_empty() {
            self.send_down()?;
        }
        while let Some(group) = self.downloads.wait()? {
            self.count(&group)?;
        }
        if began_as_probabilities && !self.sums.has_top_beyond_probability {
            warning!(
                "the model's outputs look like probabilities, but are taken as logits, so the loss and the predicted \
                 probabilities are wrong, and from a single output the classes too; leave out its last softmax or sigmoid"
            );
        }
        self.sums.finish()
    }
}

/// The host's half.
#[derive(Default)]
struct Sums {
    counts: Counts,
    answers: u64,
    correct_in_sample: u64,
    /// In [`LOSS_UNITS`].
    loss: f64,
    not_a_number: u64,
    largest_label: i64,
    has_top_beyond_probability: bool,
}

impl Sums {
    fn new(classes: usize, queries: u64, predictions: bool) -> Self {
        let counts = Counts {
            queries,
            labels: vec![0; classes],
            correct: vec![0; classes],
            predicted: vec![0; classes],
            ranks: vec![0; classes],
            confusion: (classes <= LARGEST_CONFUSION).then(BTreeMap::new),
            predictions: predictions.then(Vec::new),
            ..Counts::default()
        };
        Self { counts, ..Self::default() }
    }

    fn add(&mut self, answer: Answer) {
        self.largest_label = self.largest_label.max(answer.label);
        self.has_top_beyond_probability |= answer.top_logit <= 0.0 || answer.top_logit > 1.0;
        self.not_a_number += u64::from(answer.top_logit.is_nan());
        self.counts.predicted[answer.predicted] += 1;
        if (0..self.counts.labels.len() as i64).contains(&answer.label) {
            self.add_labelled(&answer);
        }
        if let Some(predictions) = &mut self.counts.predictions {
            let probability = answer.log_probability_of_predicted.exp();
            let probability = if probability.is_nan() { 0.0 } else { probability };
            predictions.push((answer.id, answer.label, answer.predicted as i64, probability));
        }
        self.answers += 1;
        if self.answers.is_multiple_of(self.counts.queries) {
            self.counts.samples += 1;
            self.counts.squares += std::mem::take(&mut self.correct_in_sample).pow(2);
        }
    }

    fn add_labelled(&mut self, answer: &Answer) {
        let label = answer.label as usize;
        let counts = &mut self.counts;
        counts.labels[label] += 1;
        self.loss -= (f64::from(answer.log_probability_of_label) * LOSS_UNITS).round_ties_even();
        if answer.top_logit.is_nan() {
            return;
        }
        counts.ranks[answer.place] += 1;
        if let Some(cells) = &mut counts.confusion {
            *cells.entry(label * counts.labels.len() + answer.predicted).or_default() += 1;
        }
        if answer.predicted == label {
            counts.correct[label] += 1;
            self.correct_in_sample += 1;
        }
    }

    fn finish(self) -> Result<Counts> {
        let classes = self.counts.labels.len();
        if self.largest_label >= classes as i64 {
            let label = match self.largest_label {
                i64::MAX => "that is negative or not whole".into(),
                label => label.to_string(),
            };
            let error =
                Error::model(format!("the model scores {classes} classes, but the data has a label {label}"));
            let may_count_from_one = self.largest_label == classes as i64 && self.counts.labels[0] == 0;
            return Err(if may_count_from_one { error.hint(COUNT_FROM_ONE) } else { error });
        }
        if self.not_a_number > 0 {
            warning!("the model's output holds NaN for {} samples, which count as wrong", self.not_a_number);
        }
        Ok(Counts { loss_bits: (self.loss / LOSS_UNITS).to_bits(), ..self.counts })
    }
}
