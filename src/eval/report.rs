//! What a classifier's validation found. Reports hold exact counts, so merging them loses nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::class_count::ClassCount;
use super::origin::{NOT_MERGED, Origin, gather};
use super::ranking::{Scores, macro_average};
use crate::cure::{Setting, message};
use crate::distributed::Group;
use crate::error::{Result, require};
use crate::storage;

/// One sample's result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The sample's id. In episodes it is that of the query image.
    pub id: i64,
    /// The true class, or -1 if there is none.
    pub label: i64,
    /// The class with the highest logit.
    pub prediction: i64,
    /// The softmax probability of that class, or 0 if the logits hold NaN.
    pub probability: f32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    pub samples: u64,
    pub skipped: u64,
    /// The queries of each sample.
    pub queries: u64,
    pub labels: Vec<u64>,
    pub correct: Vec<u64>,
    pub predicted: Vec<u64>,
    /// How often the true class had the highest logit, the second highest, and so on.
    pub ranks: Vec<u64>,
    /// The cells that are not 0, by `label * classes + prediction`.
    pub confusion: Option<BTreeMap<usize, u64>>,
    /// The sum of the losses, as bits because JSON has no NaN.
    pub loss_bits: u64,
    pub squares: u64,
    pub random: bool,
    /// The id, label, class and probability.
    pub predictions: Option<Vec<(i64, i64, i64, f32)>>,
    /// Of every class, by id.
    pub probabilities: Option<BTreeMap<i64, Vec<f32>>>,
    /// By id, where predictions of patches are kept.
    pub patch_hashes: BTreeMap<i64, u32>,
}

impl Counts {
    /// The name of the last column of a table of predictions, which only patches have.
    pub(super) fn hash_column(&self) -> Option<String> {
        (!self.patch_hashes.is_empty()).then(|| "patch_hash".into())
    }

    pub(super) fn hash_cell(&self, id: i64) -> Option<String> {
        self.hash_column().map(|_| self.patch_hashes.get(&id).map_or(String::new(), u32::to_string))
    }
}

/// The result of validating a classifier. Printing it gives a summary.
///
/// Fractions are of the samples that have a label, and are NaN if none has.
#[derive(Clone)]
pub struct Report {
    pub(super) counts: Counts,
    /// They do not count for equality, since their last bits may depend on the batch size.
    scores: Option<Scores>,
    /// `None` for a merge.
    pub(super) origin: Option<Origin>,
}

impl PartialEq for Report {
    fn eq(&self, other: &Self) -> bool {
        self.counts == other.counts
    }
}

impl Report {
    pub(super) fn new(mut counts: Counts, scores: Option<Scores>, origin: Option<Origin>) -> Self {
        if let Some(predictions) = &mut counts.predictions {
            predictions.sort_unstable_by_key(|&(id, label, class, probability)| {
                (id, label, class, probability.to_bits())
            });
        }
        Self { counts, scores, origin }
    }

    fn labelled(&self) -> f64 {
        self.counts.labels.iter().sum::<u64>() as f64
    }

    /// The samples scored.
    pub fn samples(&self) -> u64 {
        self.counts.samples
    }

    /// The samples that the loader skipped.
    pub fn skipped(&self) -> u64 {
        self.counts.skipped
    }

    /// The fraction whose class had the highest logit.
    pub fn top1(&self) -> f64 {
        self.top_k(1)
    }

    /// The fraction whose class was among the `k` highest logits. A tie goes to the lower class.
    pub fn top_k(&self, k: usize) -> f64 {
        self.counts.ranks.iter().take(k).sum::<u64>() as f64 / self.labelled()
    }

    /// The mean cross-entropy.
    pub fn loss(&self) -> f64 {
        f64::from_bits(self.counts.loss_bits) / self.labelled()
    }

    /// The counts of each class that the model scores.
    pub fn per_class(&self) -> Vec<ClassCount> {
        let Counts { labels, correct, predicted, .. } = &self.counts;
        ClassCount::of_each(labels, correct, predicted)
    }

    /// The mean recall of the classes that have samples.
    pub fn balanced_accuracy(&self) -> f64 {
        macro_average(self.per_class().iter().map(ClassCount::recall))
    }

    /// The mean F1 of the classes that have samples or predictions. For one class's, see [`per_class`](Self::per_class).
    pub fn f1(&self) -> f64 {
        if self.labelled() == 0.0 {
            f64::NAN
        } else {
            macro_average(self.per_class().iter().map(ClassCount::f1))
        }
    }

    /// The area under the ROC curve of each class against the rest, as a mean over those that have samples. It is NaN
    /// unless two have, and if there were [too many scores](super::Validation::max_scores).
    pub fn auroc(&self) -> f64 {
        macro_average(self.scores.iter().flat_map(Scores::aurocs))
    }

    fn why_no_auroc(&self) -> Option<String> {
        let lacks_scores = self.scores.is_none() && self.labelled() > 0.0;
        lacks_scores.then(|| {
            message!("not computed, since there are too many scores to keep; raise {}", Setting::MaxScores)
                .text
        })
    }

    /// The confusion matrix, as `[label][prediction]`. It is kept for up to 4,096 classes.
    pub fn confusion(&self) -> Option<Vec<Vec<u64>>> {
        let cells = self.counts.confusion.as_ref()?;
        let classes = self.counts.labels.len();
        let mut matrix = vec![vec![0; classes]; classes];
        cells.iter().for_each(|(cell, &count)| matrix[cell / classes][cell % classes] = count);
        Some(matrix)
    }

    /// Whether the model gave two different outputs for the same batch.
    pub fn is_random(&self) -> bool {
        self.counts.random
    }

    /// Each sample's result, sorted by id. There are none unless
    /// [`Validation::predictions`](super::Validation::predictions) asked for them.
    pub fn predictions(&self) -> impl Iterator<Item = Prediction> + '_ {
        self.counts.predictions.iter().flatten().map(|&(id, label, class, probability)| Prediction {
            id,
            label,
            prediction: class,
            probability,
        })
    }

    /// Writes the predictions as CSV, atomically: `id,label,prediction,probability`, with an empty
    /// label where there is none. For patches a last column, `patch_hash`, ties each row to its slide.
    pub fn save_predictions(&self, path: impl AsRef<Path>) -> Result<()> {
        require!(
            self.counts.predictions.is_some() || self.samples() == 0,
            "no predictions were kept; set Validation::predictions(true)"
        );
        storage::write(path.as_ref(), |out| {
            let last = |cell: Option<String>| cell.map_or(String::new(), |cell| format!(",{cell}"));
            writeln!(out, "id,label,prediction,probability{}", last(self.counts.hash_column()))?;
            self.predictions().try_for_each(|Prediction { id, label, prediction: class, probability }| {
                let label = if label < 0 { String::new() } else { label.to_string() };
                writeln!(out, "{id},{label},{class},{probability:.6}{}", last(self.counts.hash_cell(id)))
            })
        })
    }

    /// One line of JSON with `samples`, `skipped`, `top1`, `top5`, `loss`, `balanced_accuracy`, `f1`,
    /// `auroc` and `random`. NaN is `null`, and `no_auroc` says why if the scores were too many.
    pub fn to_json(&self) -> String {
        let mut json = json!({
            "samples": self.samples(),
            "skipped": self.skipped(),
            "top1": self.top1(),
            "top5": self.top_k(5),
            "loss": self.loss(),
            "balanced_accuracy": self.balanced_accuracy(),
            "f1": self.f1(),
            "auroc": self.auroc(),
            "random": self.is_random(),
        });
        if let Some(why) = self.why_no_auroc() {
            json["no_auroc"] = why.into();
        }
        json.to_string()
    }

    /// The report of both sets of samples together. Fails if they differ in their number of classes.
    pub fn merge(self, other: Self) -> Result<Self> {
        let (whole, other) = if self.samples() == 0 { (other, self) } else { (self, other) };
        let mut sum = whole.counts;
        let part = other.counts;
        sum.skipped += part.skipped;
        if part.samples == 0 {
            return Ok(Self::new(sum, whole.scores, None));
        }
        let shapes = [&sum, &part].map(|counts| (counts.labels.len(), counts.queries));
        require!(
            shapes[0] == shapes[1],
            "reports with these (classes, queries) cannot be merged: {shapes:?}"
        );
        let lists = [&mut sum.labels, &mut sum.correct, &mut sum.predicted, &mut sum.ranks];
        for (total, added) in lists.into_iter().zip([part.labels, part.correct, part.predicted, part.ranks]) {
            total.iter_mut().zip(added).for_each(|(total, added)| *total += added);
        }
        if let Some(cells) = &mut sum.confusion {
            part.confusion
                .into_iter()
                .flatten()
                .for_each(|(cell, count)| *cells.entry(cell).or_default() += count);
        }
        sum.predictions =
            sum.predictions.zip(part.predictions).map(|(first, second)| [first, second].concat());
        sum.probabilities = sum
            .probabilities
            .zip(part.probabilities)
            .map(|(first, second)| first.into_iter().chain(second).collect());
        sum.patch_hashes.extend(part.patch_hashes);
        sum.loss_bits = (f64::from_bits(sum.loss_bits) + f64::from_bits(part.loss_bits)).to_bits();
        sum.samples += part.samples;
        sum.squares += part.squares;
        sum.random |= part.random;
        Ok(Self::new(sum, Scores::merge(whole.scores, other.scores), None))
    }

    /// Merges the reports of all ranks. Every rank calls it, and every rank gets the whole.
    ///
    /// It fails if the ranks' loaders are shards of different data or settings, if two have the same samples, or if
    /// their [`Model`](super::Model)s differ.
    pub fn merge_across(self, group: &mut Group) -> Result<Self> {
        let merge = |parts: Vec<_>| {
            let mut reports = parts.into_iter().map(|(counts, scores)| Self { counts, scores, origin: None });
            reports.try_fold(Self::new(Counts::default(), None, None), Self::merge)
        };
        gather((self.counts, self.scores), self.origin, group)
            .and_then(merge)
            .map_err(|e| e.context(NOT_MERGED))
    }
}

pub(super) fn warn_if_random(is_random: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if is_random { write!(f, "\nwarning   the model is random in eval mode") } else { Ok(()) }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "samples   {} ({} skipped)", self.samples(), self.skipped())?;
        if self.labelled() > 0.0 {
            write!(
                f,
                "\ntop-1     {:.2}%\ntop-5     {:.2}%\nloss      {:.4}",
                100.0 * self.top1(),
                100.0 * self.top_k(5),
                self.loss()
            )?;
            write!(f, "\nbalanced  {:.2}%\nF1        {:.4}", 100.0 * self.balanced_accuracy(), self.f1())?;
        }
        if let auroc @ 0.0.. = self.auroc() {
            write!(f, "\nAUROC     {auroc:.4}")?;
        } else if let Some(why) = self.why_no_auroc() {
            write!(f, "\nAUROC     {why}")?;
        }
        warn_if_random(self.is_random(), f)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Report({})", self.to_json())
    }
}
