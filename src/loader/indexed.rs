//! Batches over any data whose samples can be read by index: order, shards, tail and skipping.

use std::sync::Arc;

use tch::Tensor;

use super::source::{Cancel, Field, Job, Pass, Plan, Settings, Size, Source, batch_bytes};
use super::stats::Stats;
use crate::error::{Result, catch_panic, require};
use crate::order::{Cursor, Fingerprint, Order, Phase};
use crate::random::{Purpose, Rng};

/// How many substitutes training tries for one position.
const ATTEMPTS: u64 = 100;

pub(crate) trait Indexed: Send + Sync + 'static {
    fn len(&self) -> usize;

    fn fields(&self) -> Vec<Field>;

    /// The jobs that one sample is cut into. Each gets a copy of the sample's generator, and a
    /// sample of several parts finds its own substitutes.
    fn parts(&self) -> usize {
        1
    }

    fn fill(&self, index: usize, rng: &mut Rng, job: &mut Job) -> Result<()>;

    fn finish(&self, tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
        Ok(tensors)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint);

    fn report(&self, _: &mut Stats) {}

    /// Each sample's class, for balanced sampling.
    fn labels(&self) -> Option<Vec<i64>> {
        None
    }

    fn classes(&self) -> Option<usize> {
        None
    }
}

/// Gives a reader's finished tensors their names, on the consumer's thread.
pub(crate) trait Names {
    type Batch;

    fn batch(&self, tensors: Vec<Tensor>) -> Self::Batch;
}

/// How a user asked for samples to be drawn, where a plain shuffle will not do.
pub(crate) enum Sampling {
    Weighted(Vec<f64>),
    Balanced,
}

pub(super) struct Epochs {
    data: Arc<dyn Indexed>,
    fields: Arc<[Field]>,
    order: Order,
    settings: Settings,
}

impl Epochs {
    pub(super) fn new(
        data: Arc<dyn Indexed>,
        sampling: Option<Sampling>,
        settings: &Settings,
    ) -> Result<Self> {
        let len = data.len();
        require!(len > 0, "the data set has no samples");
        require!(len < 1 << 62, "{len} samples are over the limit of 2^62");
        require!(
            sampling.is_none() || settings.phase == Phase::Train,
            "weighted and balanced sampling are for training; evaluation takes each sample once"
        );
        let order = match sampling {
            Some(Sampling::Weighted(weights)) => Order::weighted(weights, len)?,
            Some(Sampling::Balanced) => {
                let labels = data.labels().unwrap_or_default();
                require!(labels.len() == len, "balanced sampling needs a class label for each sample");
                Order::balanced(&labels)?
            }
            None if settings.shuffle => Order::Shuffled,
            None => Order::Sequential,
        };
        let fields: Arc<[Field]> = data.fields().into();
        batch_bytes(&fields, settings.batch_size.min(len), settings.max_batch_bytes)?;
        let epochs = Self { data, fields, order, settings: settings.clone() };
        let (world, batch) =
            (settings.shard.world(), if settings.drop_last { settings.batch_size } else { 1 });
        require!(
            settings.phase == Phase::Eval || epochs.end(0) > 0,
            "an epoch would be empty: {len} samples do not give {world} rank(s) a batch of {batch} each; \
             lower the batch size or keep the last batch"
        );
        Ok(epochs)
    }

    /// The global position at which an epoch ends, when it is taken up at `from`.
    fn end(&self, from: u64) -> u64 {
        let Settings { phase, drop_last, batch_size, shard, .. } = self.settings;
        let left = (self.data.len() as u64).saturating_sub(from);
        let unit = match phase {
            Phase::Eval => 1,
            Phase::Train => shard.world() * if drop_last { batch_size } else { 1 },
        };
        from + left - left % unit as u64
    }

    /// How many positions in `from..to` are this rank's.
    fn own(&self, from: u64, to: u64) -> usize {
        let shard = self.settings.shard;
        ((to - from) as usize).saturating_sub(shard.rank()).div_ceil(shard.world())
    }

    fn fill(&self, epoch: u64, position: u64, job: &mut Job) -> Result<()> {
        let (settings, len) = (&self.settings, self.data.len());
        let read = |index, rng: &mut Rng, job: &mut Job| {
            catch_panic(|| self.data.fill(index, rng, job)).map_err(|e| e.of_sample(index))
        };
        let index = self.order.index(len, settings.seed, epoch, position);
        let keys = match settings.phase {
            Phase::Train => [settings.seed, epoch, position],
            Phase::Eval => [settings.seed, 0, index as u64],
        };
        let mut outcome = read(index, &mut Rng::keyed(Purpose::Sample, &keys), job);
        for attempt in 0..ATTEMPTS {
            match &outcome {
                Err(error) if settings.skips(error) && settings.phase == Phase::Eval => {
                    job.drop_row(error);
                    return Ok(());
                }
                Err(error) if settings.skips(error) && self.data.parts() == 1 => job.skip(error),
                _ => return outcome,
            }
            let mut rng = Rng::keyed(Purpose::Substitute, &[settings.seed, epoch, position, attempt]);
            outcome = read(self.order.draw(len, &mut rng), &mut rng, job);
        }
        outcome.map_err(|e| e.hint("100 substitutes in a row failed, so most of the data is unreadable"))
    }
}

impl Source for Epochs {
    fn pass(self: Arc<Self>, from: Cursor, _: &Cancel) -> Box<dyn Pass> {
        Box::new(Steps { end: self.end(from.delivered), at: from, epochs: self })
    }

    fn steps(&self) -> Option<usize> {
        Some(self.own(0, self.end(0)).div_ceil(self.settings.batch_size))
    }

    fn finish(&self, tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.data.finish(tensors)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.set("order", self.order.describe());
        self.data.fingerprint(fingerprint);
    }

    fn report(&self, stats: &mut Stats) {
        self.data.report(stats);
    }

    fn classes(&self) -> Option<usize> {
        self.data.classes()
    }
}

struct Steps {
    epochs: Arc<Epochs>,
    at: Cursor,
    end: u64,
}

impl Pass for Steps {
    fn plan(&mut self) -> Result<Option<Plan>> {
        let (epochs, Cursor { epoch, delivered: from }) = (self.epochs.clone(), self.at);
        let Settings { shard, batch_size, .. } = epochs.settings;
        let to = self.end.min(from.saturating_add((batch_size * shard.world()) as u64));
        let rows = epochs.own(from, to);
        if rows == 0 {
            return Ok(None);
        }
        self.at.delivered = to;
        let first = from + shard.rank() as u64;
        Ok(Some(Plan {
            fields: epochs.fields.clone(),
            rows,
            parts: epochs.data.parts(),
            size: Size { samples: rows, ..Size::default() },
            skips: Vec::new(),
            key: [epoch, first],
            after: if to == self.end { self.at.next_epoch() } else { self.at },
            fill: Box::new(move |job| epochs.fill(epoch, first + (job.row * shard.world()) as u64, job)),
        }))
    }
}
