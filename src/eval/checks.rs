//! Signs that a score would be wrong, though it can be computed.

use tch::{Device, Kind, Tensor};

use crate::error::{Error, Result};
use crate::loader::ClassFacts;
use crate::table::count_from_one;

/// Holds the number of classes that a model scores against the data's.
pub(super) fn check_classes(scored: usize, facts: &ClassFacts) -> Result<()> {
    let count = facts.count;
    if count > scored {
        let error = Error::model(format!("the model scores {scored} classes, but the data has {count}"));
        return Err(if facts.may_count_from_one && count == scored + 1 {
            error.hint(count_from_one())
        } else {
            error
        });
    }
    if let Some(advice) = facts.sorted_advice.clone().filter(|_| scored > count) {
        let message = format!(
            "the model scores {scored} classes, but the data's {count} are numbered by sorting their names, so the \
             numbers may not be the model's"
        );
        return Err(Error::model(message).hint(advice));
    }
    Ok(())
}

/// A model's first logits, on the host.
pub(super) struct FirstOutput {
    values: Tensor,
    /// What kernels and the JIT's optimiser can explain, as a share of the largest value.
    tolerance: f64,
}

impl FirstOutput {
    pub(super) fn of(logits: &Tensor) -> Result<Self> {
        let tolerance = if matches!(logits.f_kind()?, Kind::Half | Kind::BFloat16) { 2e-2 } else { 1e-3 };
        // One image's scores for each pixel are evidence enough.
        let logits = if logits.dim() > 2 { logits.f_narrow(0, 0, 1)? } else { logits.shallow_clone() };
        // What is not finite is no probability either.
        let values =
            logits.f_to_device(Device::Cpu)?.f_to_kind(Kind::Float)?.f_nan_to_num(-1.0, -1.0, -1.0)?;
        Ok(Self { values, tolerance })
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

    pub(super) fn lies_from_0_to_1(&self) -> Result<bool> {
        Ok(self.values.f_min()?.f_double_value(&[])? >= 0.0 && largest(&self.values)? <= 1.0)
    }

    pub(super) fn is_all_zeros(&self) -> Result<bool> {
        Ok(largest(&self.values)? == 0.0)
    }

    pub(super) fn rows_sum_to_1(&self) -> Result<bool> {
        let sums = self.values.f_sum_dim_intlist(1, false, Kind::Float)?;
        Ok(largest(&sums.f_sub_scalar(1.0)?)? < self.tolerance)
    }
}

fn largest(values: &Tensor) -> Result<f64> {
    Ok(values.f_abs()?.f_max()?.f_double_value(&[])?)
}
