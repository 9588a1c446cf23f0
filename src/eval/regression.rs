//! Validation where labels are numbers.

use std::fmt;
use std::path::Path;

use serde_json::json;
use tch::Tensor;

use super::batches::{Classifiable, Scored, score_vectors};
use super::exact;
use super::outcome::{Outcome, report_methods};
use super::totals::{Task, Totals};
use super::validation::Validation;
use crate::error::Result;
use crate::loader::Loader;

const TASK: Task = Task { sums: &sums, are_yes_or_no: |_| false, ranks: false };

impl Validation {
    /// Scores a model whose output has the shape of the labels, `[n, k]`. With one value `[n]` will do.
    pub fn regress<B: Classifiable>(
        &self,
        loader: &Loader<B>,
        mut model: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<RegressionReport> {
        self.total(loader, TASK, |batch, lend| score_vectors(batch, lend, &mut model)).map(RegressionReport)
    }

    /// As [`regress`](Self::regress), for bags.
    #[cfg(feature = "slides")]
    pub fn regress_bags(
        &self,
        loader: &Loader<crate::bags::BagBatch>,
        mut model: impl FnMut(&crate::bags::BagBatch) -> anyhow::Result<Tensor>,
    ) -> Result<RegressionReport> {
        let totals = self.total(loader, TASK, |batch, lend| {
            super::batches::beside_vectors(
                batch.with_axis_of_bags(model(&batch.map(lend)?)?)?,
                &batch.labels,
                &batch.ids,
            )
        });
        totals.map(RegressionReport)
    }
}

/// Each value's errors, and then their squares.
fn sums(scored: &Scored) -> Result<Tensor> {
    let errors = scored.logits.f_sub(&scored.labels)?;
    exact::bins(&Tensor::f_cat(&[&errors, &errors.f_square()?], 1)?)
}

/// The result of validating a regression. Printing it gives a summary.
///
/// An output that is infinite or NaN makes its errors NaN.
///
/// ```no_run
/// # let loader: tch_feed::Loader<tch_feed::images::ImageBatch> = todo!();
/// # let mut model: tch_feed::eval::Model = todo!();
/// let report = model.regress(&loader)?;
/// println!("mean absolute error {:.3}", report.mae());
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct RegressionReport(Outcome<Totals>);

report_methods!(RegressionReport, samples);

impl RegressionReport {
    fn means(&self) -> impl Iterator<Item = f64> {
        self.0.counts.sums.chunks(exact::BINS).map(|bins| exact::total(bins) / self.samples() as f64)
    }

    /// The mean absolute error of each of the k values.
    pub fn maes(&self) -> Vec<f64> {
        self.means().take(self.0.counts.width).collect()
    }

    /// The root mean square error of each of the k values.
    pub fn rmses(&self) -> Vec<f64> {
        self.means().skip(self.0.counts.width).map(f64::sqrt).collect()
    }

    /// The mean of [`maes`](Self::maes).
    pub fn mae(&self) -> f64 {
        self.maes().iter().sum::<f64>() / self.0.counts.width as f64
    }

    /// The mean of [`rmses`](Self::rmses), as in scikit-learn.
    pub fn rmse(&self) -> f64 {
        self.rmses().iter().sum::<f64>() / self.0.counts.width as f64
    }

    /// Writes `id,label_0,…,prediction_0,…` as CSV, atomically, if [`Validation::predictions`] kept them.
    pub fn save_predictions(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.counts.save(path.as_ref(), None, "prediction", |output| output)
    }

    /// As [`save_predictions`](Self::save_predictions), with each sample's name from the loader of the validation.
    pub fn save_details<B>(&self, path: impl AsRef<Path>, loader: &Loader<B>) -> Result<()> {
        self.0.counts.save(path.as_ref(), Some(loader.reader()), "prediction", |output| output)
    }

    /// One line of JSON with `samples`, `skipped`, `mae`, `rmse` and `random`. NaN is `null`.
    pub fn to_json(&self) -> String {
        self.0.to_json("samples", json!({ "mae": self.mae(), "rmse": self.rmse() }))
    }
}

impl fmt::Display for RegressionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let metrics = [("MAE", (self.mae() as f32).to_string()), ("RMSE", (self.rmse() as f32).to_string())];
        self.0.show(f, "samples", &metrics)
    }
}
