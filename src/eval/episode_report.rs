//! What a validation on episodes found.

use std::fmt;
use std::path::Path;

use serde_json::json;

use super::counts::{Counts, Prediction};
use super::outcome::{Outcome, percent, report_methods};
use crate::error::Result;

/// The result of validating on episodes. Printing it gives a summary.
///
/// ```no_run
/// # let loader: tch_feed::Loader<tch_feed::episodes::EpisodeBatch> = todo!();
/// # let mut model: tch_feed::eval::Model = todo!();
/// let report = model.episodes(&loader)?;
/// println!("{:.3} ± {:.3}", report.accuracy(), report.ci95());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, PartialEq)]
pub struct EpisodeReport(pub(super) Outcome<Counts>);

report_methods!(EpisodeReport, episodes);

impl EpisodeReport {
    /// The mean over episodes of the fraction of queries answered correctly.
    pub fn accuracy(&self) -> f64 {
        self.0.counts.top_k(1)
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
        self.0.counts.loss()
    }

    /// As [`Report::predictions`](super::Report::predictions), with one for each query, sorted by episode and then by id.
    pub fn predictions(&self) -> impl Iterator<Item = Prediction> + '_ {
        self.0.counts.predictions()
    }

    /// As [`Report::save_predictions`](super::Report::save_predictions), with a last column `episode`.
    pub fn save_predictions(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.counts.save(path.as_ref(), None, &[])
    }

    /// One line of JSON with `episodes`, `skipped`, `accuracy`, `ci95`, `loss` and `random`, and the `split` if that has a name.
    pub fn to_json(&self) -> String {
        self.0.to_json(
            "episodes",
            json!({ "accuracy": self.accuracy(), "ci95": self.ci95(), "loss": self.loss() }),
        )
    }
}

impl fmt::Display for EpisodeReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let accuracy = format!("{} ± {}", percent(self.accuracy()), percent(self.ci95()));
        self.0.show(f, "episodes", &[("accuracy", accuracy), ("loss", format!("{:.4}", self.loss()))])
    }
}
