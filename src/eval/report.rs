//! What a validation found. Reports hold exact counts, so merging them loses nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::origin::{self, Origin};
use crate::distributed::Group;
use crate::error::{Error, ErrorKind, Result, require};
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

/// One class's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassCount {
    /// The samples with this label.
    pub samples: u64,
    /// Those of them that were predicted correctly.
    pub correct: u64,
    /// The samples of any label that were predicted to be of this class.
    pub predicted: u64,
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
}

/// The result of validating a classifier. Printing it gives a summary.
///
/// Fractions are of the samples that have a label, and are NaN if none has.
#[derive(Clone)]
pub struct Report {
    counts: Counts,
    /// `None` for a merge.
    origin: Option<Origin>,
}

impl PartialEq for Report {
    fn eq(&self, other: &Self) -> bool {
        self.counts == other.counts
    }
}

impl Report {
    pub(super) fn new(mut counts: Counts, origin: Option<Origin>) -> Self {
        if let Some(predictions) = &mut counts.predictions {
            predictions.sort_unstable_by_key(|&(id, label, class, probability)| {
                (id, label, class, probability.to_bits())
            });
        }
        Self { counts, origin }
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
        (0..labels.len())
            .map(|c| ClassCount { samples: labels[c], correct: correct[c], predicted: predicted[c] })
            .collect()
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
    /// label where there is none.
    pub fn save_predictions(&self, path: impl AsRef<Path>) -> Result<()> {
        require!(
            self.counts.predictions.is_some() || self.samples() == 0,
            "no predictions were kept; set Validation::predictions(true)"
        );
        storage::write(path.as_ref(), |out| {
            writeln!(out, "id,label,prediction,probability")?;
            self.predictions().try_for_each(|Prediction { id, label, prediction: class, probability }| {
                writeln!(
                    out,
                    "{id},{},{class},{probability:.6}",
                    if label < 0 { String::new() } else { label.to_string() }
                )
            })
        })
    }

    /// One line of JSON with `samples`, `skipped`, `top1`, `top5`, `loss` and `random`. NaN is `null`.
    pub fn to_json(&self) -> String {
        let samples = self.samples();
        let skipped = self.skipped();
        let random = self.is_random();
        json!({ "samples": samples, "skipped": skipped, "top1": self.top1(), "top5": self.top_k(5), "loss": self.loss(), "random": random })
            .to_string()
    }

    /// The report of both sets of samples together. Fails if they differ in their number of classes.
    pub fn merge(self, other: Self) -> Result<Self> {
        let (mut sum, part) =
            if self.samples() == 0 { (other.counts, self.counts) } else { (self.counts, other.counts) };
        sum.skipped += part.skipped;
        if part.samples == 0 {
            return Ok(Self::new(sum, None));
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
        sum.loss_bits = (f64::from_bits(sum.loss_bits) + f64::from_bits(part.loss_bits)).to_bits();
        sum.samples += part.samples;
        sum.squares += part.squares;
        sum.random |= part.random;
        Ok(Self::new(sum, None))
    }

    /// Merges the reports of all ranks. Every rank calls it, and every rank gets the whole.
    ///
    /// It fails if the ranks' loaders are shards of different data or settings, or the same shard.
    pub fn merge_across(self, group: &mut Group) -> Result<Self> {
        self.gather(group).map_err(|e| e.context("the ranks' reports were not merged"))
    }

    fn gather(self, group: &mut Group) -> Result<Self> {
        let garbled = |e| Error::new(ErrorKind::Distributed, format!("a rank's report is unreadable: {e}"));
        let own = serde_json::to_vec(&(self.counts, self.origin)).map_err(garbled)?;
        let mut reports = Vec::new();
        for message in group.all_gather(own)? {
            let (counts, origin) = serde_json::from_slice(&message).map_err(garbled)?;
            reports.push(Self { counts, origin });
        }
        origin::compare(&reports.iter().map(|report| report.origin.as_ref()).collect::<Vec<_>>())?;
        reports.into_iter().try_fold(Self::new(Counts::default(), None), Self::merge)
    }

    fn warn(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_random() { write!(f, "\nwarning   the model is random in eval mode") } else { Ok(()) }
    }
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
        }
        self.warn(f)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Report({})", self.to_json())
    }
}

/// The result of validating on episodes. Printing it gives a summary.
#[derive(Clone, PartialEq)]
pub struct EpisodeReport(Report);

impl EpisodeReport {
    pub(super) fn new(mut report: Report) -> Self {
        if let Some(origin) = &mut report.origin {
            origin.seed_picks_samples = true;
        }
        Self(report)
    }

    /// The episodes scored.
    pub fn episodes(&self) -> u64 {
        self.0.samples()
    }

    /// The episodes that the loader skipped.
    pub fn skipped(&self) -> u64 {
        self.0.skipped()
    }

    /// The mean over episodes of the fraction of queries answered correctly.
    pub fn accuracy(&self) -> f64 {
        self.0.top1()
    }

    /// Half the width of the accuracy's 95% interval: `1.96 * σ / sqrt(episodes)`, with the
    /// population σ of the episodes' accuracies.
    pub fn ci95(&self) -> f64 {
        let Counts { squares, queries, .. } = &self.0.counts;
        let episodes = self.episodes() as f64;
        let variance = *squares as f64 / (queries * queries) as f64 / episodes - self.accuracy().powi(2);
        1.96 * (variance.max(0.0) / episodes).sqrt()
    }

    /// The mean cross-entropy of a query.
    pub fn loss(&self) -> f64 {
        self.0.loss()
    }

    /// As [`Report::is_random`].
    pub fn is_random(&self) -> bool {
        self.0.is_random()
    }

    /// As [`Report::predictions`], with one for each query.
    pub fn predictions(&self) -> impl Iterator<Item = Prediction> + '_ {
        self.0.predictions()
    }

    /// As [`Report::save_predictions`].
    pub fn save_predictions(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.save_predictions(path)
    }

    /// One line of JSON with `episodes`, `skipped`, `accuracy`, `ci95`, `loss` and `random`.
    pub fn to_json(&self) -> String {
        let episodes = self.episodes();
        let skipped = self.skipped();
        let random = self.is_random();
        json!({ "episodes": episodes, "skipped": skipped, "accuracy": self.accuracy(), "ci95": self.ci95(), "loss": self.loss(), "random": random })
            .to_string()
    }

    /// As [`Report::merge`].
    pub fn merge(self, other: Self) -> Result<Self> {
        self.0.merge(other.0).map(Self)
    }

    /// As [`Report::merge_across`].
    pub fn merge_across(self, group: &mut Group) -> Result<Self> {
        self.0.merge_across(group).map(Self)
    }
}

impl fmt::Display for EpisodeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "episodes  {} ({} skipped)", self.episodes(), self.skipped())?;
        write!(
            f,
            "accuracy  {:.2}% ± {:.2}%\nloss      {:.4}",
            100.0 * self.accuracy(),
            100.0 * self.ci95(),
            self.loss()
        )?;
        self.0.warn(f)
    }
}

impl fmt::Debug for EpisodeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EpisodeReport({})", self.to_json())
    }
}
