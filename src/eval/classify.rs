//! What classification asks of a model for each kind of batch.

use tch::{Kind, Tensor};

use super::batches::Classifiable;
use super::checks::{FirstOutput, check_classes};
use super::counts::Counts;
use super::episode_report::EpisodeReport;
use super::outcome::Outcome;
use super::outputs::OutputReading;
use super::report::Report;
use super::scored::{Scored, wrong_shape};
use super::tally::Tally;
use super::validation::{Lend, Validation};
#[cfg(feature = "slides")]
use crate::bags::BagBatch;
use crate::episodes::EpisodeBatch;
use crate::error::{Error, Result, require};
use crate::kinds;
use crate::loader::Loader;
use crate::omniglot::OmniglotBatch;
use crate::provider::ProviderBatch;

impl Validation {
    /// Scores a classifier, which maps a batch of `n` inputs to `[n, classes]`. With two classes, one
    /// logit a sample will do.
    pub fn classify<B: Classifiable>(
        &self,
        loader: &Loader<B>,
        mut model: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Report> {
        self.run(loader, true, |batch, lend| {
            let mut score = || {
                let labels = batch.labels()?;
                let logits = model(&lend(batch.input()?)?)?;
                let logits = in_rows(logits, labels.numel())?;
                anyhow::Ok(classified(logits, labels, batch.ids()?)?)
            };
            score().map_err(Error::callback)
        })
        .map(Report)
    }

    /// Scores a classifier of bags, which returns `[n, classes]`, or one logit a bag for two classes.
    #[cfg(feature = "slides")]
    pub fn bags(
        &self,
        loader: &Loader<BagBatch>,
        mut model: impl FnMut(&BagBatch) -> anyhow::Result<Tensor>,
    ) -> Result<Report> {
        self.run(loader, true, |batch, lend| {
            let mut logits = model(&batch.map(lend)?).map_err(Error::callback)?;
            let bags = batch.ids.numel();
            if bags == 1 && logits.dim() == 1 {
                logits = logits.f_unsqueeze(0)?;
            }
            classified(in_rows(logits, bags)?, &batch.labels, &batch.ids)
        })
        .map(Report)
    }

    /// Scores a classifier on a provider's batches. The slot named `label` holds each sample's class:
    /// an `Index`, or a `Dense` of one whole number, and the model returns `[n, classes]`. With two
    /// classes, one logit a sample will do, and -1 counts as 0 as in libsvm's ±1.
    pub fn provider(
        &self,
        loader: &Loader<ProviderBatch>,
        label: &str,
        mut model: impl FnMut(&ProviderBatch) -> anyhow::Result<Tensor>,
    ) -> Result<Report> {
        self.run(loader, true, |batch, lend| {
            let logits = model(&batch.map_slots(lend)?).map_err(Error::callback)?;
            let logits = in_rows(logits, batch.samples)?;
            let labels = batch.classes(label, matches!(logits.size().last(), Some(1 | 2)))?;
            classified(logits, &labels, &batch.ids)
        })
        .map(Report)
    }

    /// Scores a model of (support, support labels, query), in the shapes of an [`EpisodeBatch`]. It
    /// returns N logits for each query: `[B, N, Q, N]`, `[B, N * Q, N]` or `[B * N * Q, N]`.
    pub fn episodes(
        &self,
        loader: &Loader<EpisodeBatch>,
        mut model: impl FnMut(&Tensor, &Tensor, &Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<EpisodeReport> {
        let outcome = self.run(loader, false, |batch, lend| {
            let logits = model(&lend(&batch.support)?, &lend(&batch.support_labels)?, &lend(&batch.query)?)
                .map_err(Error::callback)?;
            let labels = batch.query_labels.f_flatten(1, -1)?;
            let (episodes, queries) = labels.size2()?;
            let ways = batch.ways as i64;
            let shapes = [
                &[episodes, ways, queries / ways, ways][..],
                &[episodes, queries, ways],
                &[episodes * queries, ways],
            ];
            if !shapes.contains(&&logits.size()[..]) {
                return Err(wrong_shape(&logits, format!("{:?} or {:?}", shapes[0], shapes[1])));
            }
            Ok(Scored {
                logits: logits.f_reshape([-1, ways])?,
                labels,
                ids: batch.query_ids.f_flatten(0, -1)?,
            })
        });
        outcome.map(EpisodeReport::new)
    }

    /// Scores a model of (x, y, single_eval_pos), where the position is S - 1. It returns
    /// `[1, B, N]` for the query, or `[S, B, N]` for every row.
    pub fn omniglot(
        &self,
        loader: &Loader<OmniglotBatch>,
        mut model: impl FnMut(&Tensor, &Tensor, i64) -> anyhow::Result<Tensor>,
    ) -> Result<EpisodeReport> {
        let outcome = self.run(loader, false, |batch, lend| {
            let (steps, episodes) = batch.y.size2()?;
            let ways = batch.ways as i64;
            let logits = model(&lend(&batch.x)?, &lend(&batch.y)?, steps - 1).map_err(Error::callback)?;
            if ![[1, episodes, ways], [steps, episodes, ways]].iter().any(|shape| logits.size() == shape) {
                return Err(wrong_shape(
                    &logits,
                    format!("[1, {episodes}, {ways}] or [{steps}, {episodes}, {ways}]"),
                ));
            }
            let last = |rows: &Tensor| rows.f_select(0, -1);
            Ok(Scored {
                logits: last(&logits)?,
                labels: last(&batch.target)?.f_unsqueeze(1)?,
                ids: last(&batch.ids)?,
            })
        });
        outcome.map(EpisodeReport::new)
    }

    /// `ranks` is whether to keep the scores, for AUROC.
    fn run<B>(
        &self,
        loader: &Loader<B>,
        ranks: bool,
        score: impl FnMut(&B, Lend) -> Result<Scored>,
    ) -> Result<Outcome<Counts>> {
        let facts = loader.classes().unwrap_or_default();
        if let Some(why) = facts.text_order.clone().filter(|_| self.is_exported) {
            return Err(Error::data(why));
        }
        let start = |first: &Scored, output: &FirstOutput| {
            // An episode of one way has one output too.
            let reading = OutputReading::new(output, ranks && output.has_one_channel(), self.outputs)?;
            check_classes(reading.classes(first.logits.size2()?.1) as usize, &facts)?;
            let most_scores =
                if ranks && self.has_room_for_scores(loader, first) { self.max_scores } else { 0 };
            Tally::new(first, reading, self.keeps_predictions(), self.details && ranks, most_scores)
        };
        let mut outcome = self.run_epoch(loader, score, start, Tally::add, Tally::finish)?;
        let predicted: Vec<i64> = outcome.counts.predictions().map(|prediction| prediction.id).collect();
        outcome.counts.patch_hashes = loader.reader().patch_hashes(&predicted)?;
        Ok(outcome)
    }
}

/// Makes one output for each sample `[samples, 1]`.
fn in_rows(logits: Tensor, samples: usize) -> Result<Tensor> {
    if logits.dim() > 2 || logits.numel() != samples {
        return Ok(logits);
    }
    Ok(logits.f_reshape([-1, 1])?)
}

fn classified(logits: Tensor, labels: &Tensor, ids: &Tensor) -> Result<Scored> {
    let kind = labels.f_kind()?;
    let size = labels.size();
    require!(
        kinds::is_integer(kind) && size.len() == 1,
        "classification needs one class number a sample, but the labels are {kind:?} of shape {size:?}"
    );
    if !matches!(logits.size()[..], [rows, classes] if rows == size[0] && classes > 0) {
        return Err(wrong_shape(&logits, format!("[{}, classes]", size[0])));
    }
    Ok(Scored { logits, labels: labels.f_to_kind(Kind::Int64)?.f_unsqueeze(1)?, ids: ids.shallow_clone() })
}
