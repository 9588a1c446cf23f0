//! What a classifier's validation found.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::path::Path;

use serde_json::json;
use tch::Tensor;

use super::batches::Scored;
use super::class_count::ClassCount;
use super::collector::Collector;
use super::counts::{Counts, Prediction};
use super::outcome::{Outcome, percent, report_methods};
use super::outputs::{OutputReading, logarithm};
use super::ranking::{Scores, macro_average};
use super::tally::ClassTally;
use super::validation::Validation;
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::loader::Loader;

const NO_DETAILS: &str = "no details were kept; set Validation::details(true)";

pub(super) fn labels_differ(first: i64, other: i64) -> Error {
    Error::data(format!(
        "the samples {first} and {other} are of one patient or group, but have different labels"
    ))
}

/// The result of validating a classifier. Printing it gives a summary.
///
/// Fractions are of the samples that have a label, and are NaN if none has.
///
/// ```no_run
/// # let report: tch_feed::eval::Report = todo!();
/// println!("{:.1}% right", 100.0 * report.top1());
/// for (class, count) in report.per_class().iter().enumerate() {
///     println!("class {class}: {} of {} were found", count.correct, count.samples);
/// }
/// // These are kept only under `Validation::predictions`.
/// for wrong in report.predictions().filter(|each| each.prediction != each.label) {
///     println!("sample {} was taken for class {}", wrong.id, wrong.prediction);
/// }
/// ```
#[derive(Clone, PartialEq)]
pub struct Report(pub(super) Outcome<Counts>);

report_methods!(Report, samples);

impl Report {
    /// The fraction whose class had the highest logit.
    pub fn top1(&self) -> f64 {
        self.top_k(1)
    }

    /// The fraction whose class was among the `k` highest logits. A tie goes to the lower class.
    pub fn top_k(&self, k: usize) -> f64 {
        self.0.counts.top_k(k)
    }

    /// The mean cross-entropy.
    pub fn loss(&self) -> f64 {
        self.0.counts.loss()
    }

    /// The counts of each class that the model scores.
    pub fn per_class(&self) -> Vec<ClassCount> {
        let Counts { labels, correct, predicted, .. } = &self.0.counts;
        ClassCount::of_each(&[&labels[..], correct, predicted].concat())
    }

    /// The mean recall of the classes that have samples.
    pub fn balanced_accuracy(&self) -> f64 {
        macro_average(self.per_class().iter().map(ClassCount::recall))
    }

    /// The mean F1 of the classes that have samples or predictions. For one class's, see [`per_class`](Self::per_class).
    pub fn f1(&self) -> f64 {
        if self.0.counts.labelled() == 0.0 {
            f64::NAN
        } else {
            macro_average(self.per_class().iter().map(ClassCount::f1))
        }
    }

    /// The area under the ROC curve of each class against the rest, as a mean over those that have samples. It is NaN
    /// unless two have, and if there were [too many scores](super::Validation::max_scores).
    pub fn auroc(&self) -> f64 {
        macro_average(self.0.scores.iter().flat_map(Scores::aurocs))
    }

    fn why_no_auroc(&self) -> Option<String> {
        let lacks_scores = self.0.scores.is_none() && self.0.counts.labelled() > 0.0;
        lacks_scores.then(|| {
            message!("not computed, since there are too many scores to keep; raise {}", Setting::MaxScores)
                .text
        })
    }

    /// The confusion matrix, as `[label][prediction]`. It is kept for up to 4,096 classes.
    pub fn confusion(&self) -> Option<Vec<Vec<u64>>> {
        let cells = self.0.counts.confusion.as_ref()?;
        let classes = self.0.counts.labels.len();
        let mut matrix = vec![vec![0; classes]; classes];
        cells.iter().for_each(|(cell, &count)| matrix[cell / classes][cell % classes] = count);
        Some(matrix)
    }

    /// The report of groups of samples, such as a patient's slides, each scored by the mean of its samples' probabilities.
    /// `group_of` is given a sample's id, and a group gets the id of its first. It needs
    /// [`Validation::details`](super::Validation::details), and fails if the labels within a group differ.
    pub fn by_group<K: Eq + Hash>(&self, group_of: impl Fn(usize) -> K) -> Result<Self> {
        let kept = self.0.counts.probabilities.as_ref().ok_or_else(|| Error::settings(NO_DETAILS))?;
        let mut groups = HashMap::<K, Vec<Prediction>>::new();
        for prediction in self.predictions() {
            groups.entry(group_of(prediction.id as usize)).or_default().push(prediction);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|members| members[0].id);
        let classes = self.0.counts.labels.len();
        let mut means = Vec::new();
        for members in &groups {
            if let Some(other) = members.iter().find(|other| other.label != members[0].label) {
                return Err(labels_differ(members[0].id, other.id));
            }
            let sum =
                |class: usize| members.iter().map(|member| f64::from(kept[&member.id][class])).sum::<f64>();
            means.extend((0..classes).map(|class| (sum(class) / members.len() as f64) as f32));
        }
        let of_firsts = |part: fn(&Prediction) -> i64| {
            Tensor::f_from_slice(&Vec::from_iter(groups.iter().map(|members| part(&members[0]))))
        };
        let scored = Scored {
            logits: logarithm(&Tensor::f_from_slice(&means)?.f_view([-1, classes as i64])?)?,
            labels: of_firsts(|first| first.label)?.f_unsqueeze(1)?,
            ids: of_firsts(|first| first.id)?,
        };
        let tally =
            ClassTally::new(&scored, OutputReading::default(), &Validation::new().details(true), usize::MAX)?;
        let mut collector = Collector::new(tally, &scored)?;
        collector.add(scored)?;
        Ok(Self(Outcome { skipped: self.0.skipped, is_random: self.0.is_random, ..collector.finish()? }))
    }

    /// Each sample's result, sorted by id. There are none unless
    /// [`Validation::predictions`](super::Validation::predictions) asked for them.
    pub fn predictions(&self) -> impl Iterator<Item = Prediction> + '_ {
        self.0.counts.predictions()
    }

    /// Writes the predictions as CSV, atomically: `id,label,prediction,probability`, with an empty
    /// label where there is none. For patches a last column, `patch_hash`, ties each row to its slide.
    pub fn save_predictions(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.counts.save(path.as_ref(), None, &[])
    }

    /// As [`save_predictions`](Self::save_predictions), with more columns: the sample's `name`, or its `slide`, `x` and `y`;
    /// `label_name` and `prediction_name` if the classes have names; and `probability_0` and so on. It needs
    /// [`Validation::details`](super::Validation::details), and the loader of the validation, on any rank.
    pub fn save_details<B>(&self, path: impl AsRef<Path>, loader: &Loader<B>) -> Result<()> {
        let are_kept = self.0.counts.probabilities.is_some() || self.samples() == 0;
        require!(are_kept, NO_DETAILS);
        let names = loader.classes().unwrap_or_default().names;
        self.0.counts.save(path.as_ref(), Some(loader.reader()), &names)
    }

    /// One line of JSON with `samples`, `skipped`, `top1`, `top5`, `loss`, `balanced_accuracy`, `f1`,
    /// `auroc` and `random`. NaN is `null`, and `no_auroc` says why if the scores were too many.
    pub fn to_json(&self) -> String {
        let mut json = json!({
            "top1": self.top1(),
            "top5": self.top_k(5),
            "loss": self.loss(),
            "balanced_accuracy": self.balanced_accuracy(),
            "f1": self.f1(),
            "auroc": self.auroc(),
        });
        if let Some(why) = self.why_no_auroc() {
            json["no_auroc"] = why.into();
        }
        self.0.to_json("samples", json)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut metrics = Vec::new();
        if self.0.counts.labelled() > 0.0 {
            metrics.extend([
                ("top-1", percent(self.top1())),
                ("top-5", percent(self.top_k(5))),
                ("loss", format!("{:.4}", self.loss())),
                ("balanced", percent(self.balanced_accuracy())),
                ("F1", format!("{:.4}", self.f1())),
            ]);
        }
        if let auroc @ 0.0.. = self.auroc() {
            metrics.push(("AUROC", format!("{auroc:.4}")));
        }
        metrics.extend(self.why_no_auroc().map(|why| ("AUROC", why)));
        self.0.show(f, "samples", &metrics)
    }
}
