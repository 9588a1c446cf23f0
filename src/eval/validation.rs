//! The loop itself, and what it asks of a model for each kind of batch.

use anyhow::Context;
use tch::{Kind, Tensor};

use super::checks::{FirstOutput, check_classes};
use super::origin::Origin;
use super::report::{Counts, EpisodeReport, Report};
use super::tally::{Scored, Tally};
use crate::episodes::EpisodeBatch;
use crate::error::{Error, Result, require};
use crate::images::ImageBatch;
use crate::kinds;
use crate::loader::Loader;
use crate::logging::warning;
use crate::omniglot::OmniglotBatch;
use crate::order::Phase;
use crate::progress;
use crate::provider::ProviderBatch;

/// A batch with one input and one class for each sample. Implement it for what a
/// [`map`](crate::LoaderBuilder::map) hook of yours returns, to validate on that.
pub trait Classifiable {
    /// What the model is given.
    fn input(&self) -> anyhow::Result<&Tensor>;

    /// `[n]`, of any integer type: each sample's class, or a negative number for none.
    fn labels(&self) -> anyhow::Result<&Tensor>;

    /// `[n]`, i64: what the predictions call each sample.
    fn ids(&self) -> anyhow::Result<&Tensor>;
}

macro_rules! images_with_labels {
    ($batch:ty) => {
        impl Classifiable for $batch {
            fn input(&self) -> anyhow::Result<&Tensor> {
                Ok(&self.images)
            }

            fn labels(&self) -> anyhow::Result<&Tensor> {
                Ok(&self.labels)
            }

            fn ids(&self) -> anyhow::Result<&Tensor> {
                Ok(&self.ids)
            }
        }
    };
}

images_with_labels!(ImageBatch);
#[cfg(feature = "slides")]
images_with_labels!(crate::slides::PatchBatch);

/// The first field is the input, and the second the label.
impl Classifiable for crate::dataset::DatasetBatch {
    fn input(&self) -> anyhow::Result<&Tensor> {
        self.tensors.first().context("the data set has no field for the input")
    }

    fn labels(&self) -> anyhow::Result<&Tensor> {
        self.tensors.get(1).context("the data set has no second field for the label")
    }

    fn ids(&self) -> anyhow::Result<&Tensor> {
        Ok(&self.ids)
    }
}

/// The settings of a validation. Each of its methods runs epoch 0 of a loader through a closure
/// that returns logits; for a TorchScript file, see [`Model`](super::Model).
///
/// Gradients are off inside the closure. Eval mode is the closure's to choose, as with
/// `forward_t(images, false)`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Validation {
    predictions: bool,
    progress: bool,
    check_randomness: bool,
}

impl Default for Validation {
    fn default() -> Self {
        Self { predictions: false, progress: true, check_randomness: true }
    }
}

fn wrong_shape(output: &Tensor, expected: String) -> Error {
    Error::model(format!("the model's output has the shape {:?}, but should have {expected}", output.size()))
}

impl Validation {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the report keeps each sample's prediction. The default is no.
    pub fn predictions(mut self, keep: bool) -> Self {
        self.predictions = keep;
        self
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress(mut self, show: bool) -> Self {
        self.progress = show;
        self
    }

    /// Whether to run the first batch twice, and warn if the outputs differ, as they do when dropout
    /// was left on. The default is yes.
    pub fn check_randomness(mut self, check: bool) -> Self {
        self.check_randomness = check;
        self
    }

    /// Scores a classifier, which maps a batch of `n` inputs to `[n, classes]`. With two classes, one
    /// logit a sample will do.
    pub fn classify<B: Classifiable>(
        &self,
        loader: &Loader<B>,
        mut model: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Report> {
        let has_one_class = loader.classes().is_some_and(|facts| facts.count == 1);
        self.run(loader, |batch, lend| {
            let mut score = || {
                let labels = batch.labels()?;
                let logits = model(&lend(batch.input()?)?)?;
                let logits = if has_one_class { logits } else { with_both_classes(logits, labels.numel())? };
                anyhow::Ok(classified(logits, labels, batch.ids()?)?)
            };
            score().map_err(Error::callback)
        })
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
        self.run(loader, |batch, lend| {
            let logits = model(&batch.map_slots(lend)?).map_err(Error::callback)?;
            let logits = with_both_classes(logits, batch.samples)?;
            let labels = batch.classes(label, logits.size().last() == Some(&2))?;
            classified(logits, &labels, &batch.ids)
        })
    }

    /// Scores a model of (support, support labels, query), in the shapes of an [`EpisodeBatch`]. It
    /// returns N logits for each query: `[B, N, Q, N]`, `[B, N * Q, N]` or `[B * N * Q, N]`.
    pub fn episodes(
        &self,
        loader: &Loader<EpisodeBatch>,
        mut model: impl FnMut(&Tensor, &Tensor, &Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<EpisodeReport> {
        let report = self.run(loader, |batch, lend| {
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
        report.map(EpisodeReport::new)
    }

    /// Scores a model of (x, y, single_eval_pos), where the position is S - 1. It returns
    /// `[1, B, N]` for the query, or `[S, B, N]` for every row.
    pub fn omniglot(
        &self,
        loader: &Loader<OmniglotBatch>,
        mut model: impl FnMut(&Tensor, &Tensor, i64) -> anyhow::Result<Tensor>,
    ) -> Result<EpisodeReport> {
        let report = self.run(loader, |batch, lend| {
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
        report.map(EpisodeReport::new)
    }

    fn run<B>(
        &self,
        loader: &Loader<B>,
        mut score: impl FnMut(&B, Lend) -> Result<Scored>,
    ) -> Result<Report> {
        let facts = loader.classes().unwrap_or_default();
        if let Some(why) = &facts.no_classes {
            return Err(Error::data(format!("there are no classes to score: {why}")));
        }
        let _no_grad = tch::no_grad_guard();
        if loader.settings().phase == Phase::Train {
            warning!("this validates on a training loader, which may augment, repeat or leave out samples");
        }
        let bar = progress::bar(self.progress, loader.steps(), "batches");
        let mut batches = loader.whole_epoch();
        let mut tally = None;
        let mut random = false;
        let mut are_probabilities = false;
        for batch in &mut batches {
            let batch = batch?;
            let is_trial_due = tally.is_none() && self.check_randomness;
            let trial =
                if is_trial_due { Some(FirstOutput::of(&score(&batch, copy)?.logits)?) } else { None };
            let scored = score(&batch, share)?;
            let tally = match &mut tally {
                Some(tally) => tally,
                none => {
                    check_classes(scored.logits.size2()?.1 as usize, &facts)?;
                    let first = FirstOutput::of(&scored.logits)?;
                    random = trial.map_or(Ok(false), |trial| first.differs_from(&trial))?;
                    are_probabilities = first.are_probabilities()?;
                    none.insert(Tally::new(&scored, self.predictions)?)
                }
            };
            tally.add(&scored)?;
            bar.inc(1);
        }
        drop(bar);
        if random {
            warning!(
                "the model gave two results for one batch, so it is random in eval mode; was it traced or run in training mode?"
            );
        }
        let skipped = batches.skipped() as u64;
        if tally.is_none() && loader.shard().world() == 1 {
            return Err(Error::data(format!("there is no sample to validate on ({skipped} were skipped)")));
        }
        let counts = tally.map_or(Ok(Counts::default()), |tally| tally.into_counts(are_probabilities))?;
        Ok(Report::new(Counts { skipped, random, ..counts }, Some(Origin::of(loader))))
    }
}

/// How an input is handed to the model.
type Lend = fn(&Tensor) -> Result<Tensor>;

fn share(input: &Tensor) -> Result<Tensor> {
    Ok(input.shallow_clone())
}

/// For a run before the real one, since a model may write to its input.
fn copy(input: &Tensor) -> Result<Tensor> {
    let mut copy = input.f_empty_like()?;
    copy.f_copy_(input)?;
    Ok(copy)
}

/// One logit for each sample is that of class 1, against 0 for class 0.
fn with_both_classes(logits: Tensor, samples: usize) -> Result<Tensor> {
    if logits.dim() > 2 || logits.numel() != samples {
        return Ok(logits);
    }
    Ok(logits.f_reshape([-1, 1])?.f_constant_pad_nd([1, 0])?)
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
