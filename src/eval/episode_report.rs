//! What a validation on episodes found.

use std::fmt;
use std::path::Path;

use serde_json::json;

use super::report::{Counts, Prediction, Report, warn_if_random};
use crate::distributed::Group;
use crate::error::Result;

/// The result of validating on episodes. Printing it gives a summary.
#[derive(Clone, PartialEq)]
pub struct EpisodeReport(Report);

impl EpisodeReport {
    pub(super) fn new(mut report: Report) -> Self {
        if let Some(origin) = &mut report.origin {
            origin.seed_makes_samples = true;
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
        warn_if_random(self.is_random(), f)
    }
}

impl fmt::Debug for EpisodeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EpisodeReport({})", self.to_json())
    }
}
