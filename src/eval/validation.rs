//! A validation's settings, and the loop that all tasks share.

use tch::Tensor;

use super::batches::{Lend, Scored};
use super::collector::{Collector, GROUP, Tally};
use super::origin::Origin;
use super::outcome::Outcome;
use super::outputs::{FirstOutput, Outputs};
use crate::cure::{Setting, message};
use crate::error::{Error, Result, bad_data};
use crate::loader::Loader;
use crate::logging::warning;
use crate::model::watching_for_training;
use crate::order::Phase;
use crate::progress;

/// The settings of a validation. Each of its methods runs epoch 0 of a loader through a closure
/// that returns logits; for a TorchScript file, see [`Model`](super::Model).
///
/// Gradients are off inside the closure. Eval mode is the closure's to choose, as with
/// `forward_t(images, false)`. A `TrainableCModule` ignores that flag, so use [`Model::live`](super::Model::live) for one.
///
/// ```no_run
/// # let loader: tch_feed::Loader<tch_feed::images::ImageBatch> = todo!();
/// # let net: tch_feed::tch::nn::SequentialT = todo!();
/// use tch_feed::eval::{Outputs, Validation};
///
/// let validation = Validation::new().outputs(Outputs::Logits).predictions(true);
/// let report = validation.classify(&loader, |images| Ok(images.apply_t(&net, false)))?;
/// report.save_predictions("predictions.csv")?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Validation {
    predictions: bool,
    pub(super) details: bool,
    pub(super) max_scores: usize,
    progress: bool,
    check_randomness: bool,
    allows_training_mode: bool,
    pub(super) outputs: Option<Outputs>,
    /// A digest of the model, where it is known, so that ranks can tell that theirs are the same.
    pub(super) model: Option<u64>,
    /// Whether the model comes from a file, and so may have been trained elsewhere, in a mode that it keeps.
    pub(super) is_exported: bool,
}

impl Default for Validation {
    fn default() -> Self {
        Self {
            predictions: false,
            details: false,
            max_scores: 1 << 24,
            progress: true,
            check_randomness: true,
            allows_training_mode: false,
            outputs: None,
            model: None,
            is_exported: false,
        }
    }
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

    /// Whether it keeps them with every class's probability, for [`save_details`](super::Report::save_details). Each
    /// takes 4 bytes, up to a limit of 2^28 on a rank. The default is no.
    pub fn details(mut self, keep: bool) -> Self {
        self.details = keep;
        self
    }

    pub(super) fn keeps_predictions(&self) -> bool {
        self.predictions || self.details
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress(mut self, show: bool) -> Self {
        self.progress = show;
        self
    }

    /// Whether to run the first batch twice, and refuse the model if the outputs differ, as they do when
    /// dropout was left on. The default is yes.
    pub fn check_randomness(mut self, check: bool) -> Self {
        self.check_randomness = check;
        self
    }

    /// What the model's outputs are. By default rows from 0 to 1 that sum to 1 are probabilities. Other outputs
    /// are logits, but are refused if all lie from 0 to 1, since those could be either.
    pub fn outputs(mut self, outputs: Outputs) -> Self {
        self.outputs = Some(outputs);
        self
    }

    /// Whether to score a model that is random, or whose batch norm updates its statistics, as Monte Carlo
    /// dropout and adaptation at test time do on purpose. The default is to refuse it at the first batch.
    pub fn allow_training_mode(mut self, allow: bool) -> Self {
        self.allows_training_mode = allow;
        self
    }

    /// The most scores, one for each sample and class over all ranks, that are kept for AUROC and average
    /// precision. With more, a classification has no AUROC and its report says so, and a validation with several classes
    /// a sample is refused unless this is 0. A score takes 5 bytes, and the default is 2^24.
    pub fn max_scores(mut self, scores: usize) -> Self {
        self.max_scores = scores;
        self
    }

    /// The scores of all ranks. Where the steps are not known, it is those of one group of them.
    pub(super) fn scores_in<B>(loader: &Loader<B>, first: &Scored) -> usize {
        let batches = loader.steps().unwrap_or(GROUP).saturating_mul(loader.shard().world());
        first.logits.numel().saturating_mul(batches)
    }

    fn in_training_mode(&self, sign: &str) -> Error {
        let cure = if self.is_exported {
            "export it in eval mode"
        } else {
            "run it in eval mode, which for a TrainableCModule takes Model::live"
        };
        Error::model(format!(
            "{sign}, so the model is in training mode and its scores would be wrong; {cure}"
        ))
        .hint(message!("if that mode is meant, {}", Setting::AllowTrainingMode.set()))
    }

    /// Scores a batch, and fails if batch norm or dropout was in training mode meanwhile.
    fn watching<T>(&self, score: impl FnOnce() -> anyhow::Result<T>) -> Result<T> {
        let (scored, sign) =
            if self.allows_training_mode { (score(), None) } else { watching_for_training(score)? };
        sign.map_or(scored.map_err(Error::callback), |sign| Err(self.in_training_mode(sign)))
    }

    /// Runs epoch 0 through `score`, and adds each batch to the tally that `start` makes of the first.
    pub(super) fn run_epoch<B, T: Tally>(
        &self,
        loader: &Loader<B>,
        score: impl FnMut(&B, Lend) -> anyhow::Result<Scored>,
        start: impl FnOnce(&Scored, &FirstOutput) -> Result<T>,
    ) -> Result<Outcome<T::Counts>> {
        let mut start = Some(start);
        let mut collector = None;
        let pass = self.run_batches(
            loader,
            score,
            |scored| FirstOutput::of(&scored.logits),
            |scored, first| {
                if let Some((start, first)) = start.take().zip(first) {
                    collector = Some(Collector::new(start(&scored, first)?, &scored)?);
                }
                collector.as_mut().expect("the first batch has made it").add(scored)
            },
        )?;
        let Outcome { skipped, is_random, origin, .. } = pass;
        Ok(Outcome {
            skipped,
            is_random,
            origin,
            ..collector.map_or(Ok(Outcome::default()), Collector::finish)?
        })
    }

    /// The loop itself. It hands each batch's answers to `add`, and the first ones with their `evidence`, by which it also
    /// tells whether the model is random. What it gives has no samples yet.
    pub(super) fn run_batches<B, A>(
        &self,
        loader: &Loader<B>,
        mut score: impl FnMut(&B, Lend) -> anyhow::Result<A>,
        evidence: impl Fn(&A) -> Result<FirstOutput>,
        mut add: impl FnMut(A, Option<&FirstOutput>) -> Result<()>,
    ) -> Result<Outcome<()>> {
        let _no_grad = tch::no_grad_guard();
        if loader.settings().phase == Phase::Train {
            warning!("this validates on a training loader, which may augment, repeat or leave out samples");
        }
        let bar = progress::bar(self.progress, loader.steps(), "batches");
        let mut batches = loader.whole_epoch();
        let origin = Some(Origin::of(loader, self.model));
        let Some(batch) = batches.next().transpose()? else {
            let skipped = batches.skipped() as u64;
            if loader.shard().world() == 1 {
                bad_data!("there is no sample to validate on ({skipped} were skipped)");
            }
            return Ok(Outcome { skipped, origin, ..Outcome::default() });
        };

        let trial = || evidence(&self.watching(|| score(&batch, copy))?);
        let trial = self.check_randomness.then(trial).transpose()?;
        let answers = self.watching(|| score(&batch, share))?;
        let first = evidence(&answers)?;
        let is_random = trial.map_or(Ok(false), |trial| first.differs_from(&trial))?;
        if is_random && !self.allows_training_mode {
            return Err(self.in_training_mode("one batch gave two results"));
        }
        add(answers, Some(&first))?;
        drop(batch);
        bar.inc(1);
        for batch in &mut batches {
            add(score(&batch?, share).map_err(Error::callback)?, None)?;
            bar.inc(1);
        }
        Ok(Outcome { skipped: batches.skipped() as u64, is_random, origin, ..Outcome::default() })
    }
}

fn share(input: &Tensor) -> Result<Tensor> {
    Ok(input.shallow_clone())
}

/// For a run before the real one, since a model may write to its input.
fn copy(input: &Tensor) -> Result<Tensor> {
    let mut copy = input.f_empty_like()?;
    copy.f_copy_(input)?;
    Ok(copy)
}
