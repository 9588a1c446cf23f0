//! Validation where a sample has any number of classes.

use std::fmt;
use std::path::Path;

use serde_json::json;
use tch::{Kind, Reduction, Tensor};

use super::batches::{Classifiable, Scored, score_vectors};
use super::class_count::ClassCount;
use super::exact;
use super::outcome::{Outcome, percent, report_methods};
use super::ranking::{Scores, macro_average};
use super::totals::{Task, Totals};
use super::validation::Validation;
use crate::error::Result;
use crate::loader::Loader;

impl Validation {
    /// Scores a model that gives a logit for each class, `[n, classes]`, against labels of 0 and 1.
    pub fn multi_label<B: Classifiable>(
        &self,
        loader: &Loader<B>,
        mut model: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<MultiLabelReport> {
        let task = Task { sums: &sums, are_yes_or_no: |_| true, ranks: true };
        self.total(loader, task, |batch, lend| score_vectors(batch, lend, &mut model)).map(MultiLabelReport)
    }
}

/// The loss, and then for each class its samples, those that were found, and its predictions.
fn sums(Scored { logits, labels, .. }: &Scored) -> Result<Tensor> {
    let losses = logits.f_binary_cross_entropy_with_logits::<Tensor>(labels, None, None, Reduction::None)?;
    let loss = exact::bins(&losses.f_mean_dim(1, true, Kind::Float)?)?;
    let is_true = labels.f_ge(0.5)?;
    let is_predicted = logits.f_gt(0.0)?;
    let is_found = is_true.f_logical_and(&is_predicted)?;
    let counts =
        Tensor::f_cat(&[is_true, is_found, is_predicted], 1)?.f_sum_dim_intlist(0, true, Kind::Int64)?;
    Ok(Tensor::f_cat(&[loss, counts], 1)?)
}

/// The result of validating with several classes a sample. Printing it gives a summary.
///
/// ```no_run
/// # let loader: tch_feed::Loader<tch_feed::images::ImageBatch> = todo!();
/// # let mut model: tch_feed::eval::Model = todo!();
/// let report = model.multi_label(&loader)?;
/// println!("mean average precision {:.3}", report.mean_average_precision());
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct MultiLabelReport(Outcome<Totals>);

report_methods!(MultiLabelReport, samples);

impl MultiLabelReport {
    /// Each class's average precision, as in scikit-learn. It is NaN for one with no sample. There are none if
    /// [`max_scores`](Validation::max_scores) is 0.
    pub fn average_precisions(&self) -> Vec<f64> {
        self.0.scores.iter().flat_map(Scores::average_precisions).collect()
    }

    /// The mean of those that are not NaN.
    pub fn mean_average_precision(&self) -> f64 {
        macro_average(self.average_precisions())
    }

    /// The mean area under the ROC curve of the classes that some samples have and some lack.
    pub fn auroc(&self) -> f64 {
        macro_average(self.0.scores.iter().flat_map(Scores::aurocs))
    }

    /// Each class's counts, where a probability above one half is a prediction.
    pub fn per_class(&self) -> Vec<ClassCount> {
        ClassCount::of_each(self.0.counts.sums.get(exact::BINS..).unwrap_or_default())
    }

    /// The mean F1 of the classes that have samples or predictions.
    pub fn f1(&self) -> f64 {
        macro_average(self.per_class().iter().map(ClassCount::f1))
    }

    /// The mean binary cross-entropy.
    pub fn loss(&self) -> f64 {
        self.0.counts.sums.get(..exact::BINS).map_or(0.0, exact::total) / self.samples() as f64
    }

    /// Writes `id,label_0,…,probability_0,…` as CSV, atomically, if [`Validation::predictions`] kept them.
    pub fn save_predictions(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.counts.save(path.as_ref(), None, "probability", sigmoid)
    }

    /// As [`save_predictions`](Self::save_predictions), with each sample's name from the loader of the validation.
    pub fn save_details<B>(&self, path: impl AsRef<Path>, loader: &Loader<B>) -> Result<()> {
        self.0.counts.save(path.as_ref(), Some(loader.reader()), "probability", sigmoid)
    }

    /// One line of JSON with `samples`, `skipped`, `map`, `auroc`, `f1`, `loss` and `random`. NaN is `null`.
    pub fn to_json(&self) -> String {
        let metrics = json!({
            "map": self.mean_average_precision(),
            "auroc": self.auroc(),
            "f1": self.f1(),
            "loss": self.loss(),
        });
        self.0.to_json("samples", metrics)
    }
}

impl fmt::Display for MultiLabelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let metrics = [
            ("mAP", percent(self.mean_average_precision())),
            ("AUROC", format!("{:.4}", self.auroc())),
            ("F1", format!("{:.4}", self.f1())),
            ("loss", format!("{:.4}", self.loss())),
        ];
        self.0.show(f, "samples", &metrics)
    }
}

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}
