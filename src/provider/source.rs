//! The provider's place in the engine: steps, shards and resuming, and each batch's buffers.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tch::{Kind, Tensor};

use super::chunk::{Chunk, Opener};
use super::column::{Column, Content, Mark, Spec};
use super::pool::{Pool, Rules, cost};
use super::stream::{Sample, Stream};
use crate::error::{Result, bad_data};
use crate::kinds;
use crate::loader::{Cancel, Field, Job, Pass, Plan, Settings, Size, Source, Stats};
use crate::logging::warning;
use crate::order::{Cursor, Digest, Fingerprint, Phase};
use crate::random::{Purpose, Rng};

pub(super) struct Provider {
    /// Each file with its size.
    pub files: Vec<(PathBuf, usize)>,
    pub open: Opener,
    pub specs: Arc<[Spec]>,
    pub rules: Rules,
    pub steps: Option<usize>,
    pub kind: Kind,
    /// A slot of labels, which stay f32 whatever the kind.
    pub labels: Option<usize>,
    /// What else a saved position has to agree on.
    pub variant: String,
    pub settings: Settings,
    /// Each file's chunks, and their total bytes.
    pub cache: OnceLock<(Vec<Vec<Arc<Chunk>>>, usize)>,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

/// One of a slot's tensors.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum List {
    Values,
    Indices,
    Offsets,
    Starts,
    SubStarts,
    /// Where each sample's parts begin among the sub-starts, which empty parts leave ambiguous.
    PartStarts,
}

impl List {
    pub(super) fn of(spec: &Spec) -> impl Iterator<Item = Self> + use<> {
        let lists = [
            (Self::Values, matches!(spec.content, Content::Dense | Content::Sparse)),
            (Self::Indices, spec.content != Content::Dense),
            (Self::Offsets, spec.is_sparse()),
            (Self::Starts, spec.depth > 0),
            (Self::SubStarts, spec.depth > 1),
            (Self::PartStarts, spec.depth > 1),
        ];
        lists.into_iter().filter_map(|(list, present)| present.then_some(list))
    }
}

/// One slot of a batch's samples.
#[derive(Clone, Copy)]
struct Slice<'a>(&'a [Sample], usize);

impl<'a> Slice<'a> {
    fn samples(self) -> impl Iterator<Item = (&'a Column, usize)> {
        self.0.iter().map(move |sample| (&sample.chunk.columns[self.1], sample.index))
    }

    fn lengths(self, list: fn(&Mark) -> usize) -> impl Iterator<Item = usize> {
        self.samples().map(move |(column, i)| column.span(i, list).len())
    }

    fn part_lengths(self) -> impl Iterator<Item = usize> {
        self.samples().flat_map(|(column, i)| column.part_lengths(i))
    }

    fn field(self, spec: &Spec, list: List) -> Field {
        let total = |list| self.lengths(list).sum::<usize>();
        match list {
            List::Values if spec.content == Content::Dense => {
                Field::new(Kind::Float, &[total(|m| m.steps), spec.dim])
            }
            List::Values => Field::new(Kind::Float, &[total(|m| m.values)]),
            List::Indices => Field::new(Kind::Int64, &[total(|m| m.indices)]),
            List::Offsets => Field::new(Kind::Int64, &[total(|m| m.steps) + 1]),
            List::SubStarts => Field::new(Kind::Int64, &[total(|m| m.parts) + 1]),
            List::Starts | List::PartStarts => Field::new(Kind::Int64, &[self.0.len() + 1]),
        }
    }

    fn longest(self, spec: &Spec) -> [usize; 2] {
        let longest = match spec.depth {
            0 => [None, None],
            1 => [None, self.lengths(|m| m.steps).max()],
            _ => [self.lengths(|m| m.parts).max(), self.part_lengths().max()],
        };
        longest.map(Option::unwrap_or_default)
    }

    fn write(self, list: List, field: usize, job: &mut Job) {
        match list {
            List::Values => {
                join(job.cell(field), self.samples().map(|(c, i)| &c.values[c.span(i, |m| m.values)]))
            }
            List::Indices => {
                join(job.cell(field), self.samples().map(|(c, i)| &c.indices[c.span(i, |m| m.indices)]))
            }
            List::Offsets => add_up(
                job.cell(field),
                self.samples().flat_map(|(c, i)| c.step_lengths[c.span(i, |m| m.steps)].iter().copied()),
            ),
            List::Starts => add_up(job.cell(field), self.lengths(|m| m.steps)),
            List::SubStarts => add_up(job.cell(field), self.part_lengths()),
            List::PartStarts => add_up(job.cell(field), self.lengths(|m| m.parts)),
        }
    }
}

fn join<'a, T: Copy + 'a>(out: &mut [T], parts: impl Iterator<Item = &'a [T]>) {
    parts.fold(0, |at, part| {
        out[at..at + part.len()].copy_from_slice(part);
        at + part.len()
    });
}

fn add_up(out: &mut [i64], lengths: impl Iterator<Item = usize>) {
    out[0] = 0;
    lengths.enumerate().for_each(|(i, length)| out[i + 1] = out[i] + length as i64);
}

impl Provider {
    fn lists(&self) -> impl Iterator<Item = (usize, List)> {
        self.specs.iter().enumerate().flat_map(|(slot, spec)| List::of(spec).map(move |list| (slot, list)))
    }

    fn pool(self: &Arc<Self>, epoch: u64, pass: u64, cancel: &Cancel) -> Pool {
        let rng = |part| Rng::keyed(Purpose::Pool, &[self.settings.seed, epoch, pass, part]);
        Pool::new(Stream::new(self.clone(), rng(0), cancel.clone()), self.rules, rng(1))
    }
}

impl Source for Provider {
    fn pass(self: Arc<Self>, from: Cursor, cancel: &Cancel) -> Box<dyn Pass> {
        let pool = self.pool(from.epoch, 0, cancel);
        Box::new(Rounds { provider: self, cancel: cancel.clone(), pool, passes: 0, from, drawn: 0 })
    }

    fn steps(&self) -> Option<usize> {
        self.steps
    }

    fn finish(&self, tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
        // The engine sees the whole batch as one row.
        let floats = self.lists().map(|(slot, list)| list == List::Values && Some(slot) != self.labels);
        let finish = |(tensor, cast): (Tensor, bool)| {
            if cast { tensor.f_to_kind(self.kind)? } else { tensor }.f_squeeze_dim(0)
        };
        Ok(tensors
            .into_iter()
            .zip([false].into_iter().chain(floats))
            .map(finish)
            .collect::<Result<_, _>>()?)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let Rules { batch_size, threshold, overshoot, shuffle, window } = self.rules;
        let files = self
            .files
            .iter()
            .fold(Digest::default(), |digest, (path, size)| digest.file_name(path).number(*size as u64));
        let (window, steps) =
            (window.unwrap_or(0), self.steps.unwrap_or(0).saturating_mul(self.settings.shard.world()));
        fingerprint.set("reader", "provider");
        fingerprint.set("data", format!("{} files {files}", self.files.len()));
        fingerprint.set("slots", self.specs.iter().map(Spec::to_string).collect::<Vec<_>>().join(", "));
        fingerprint.set("format", format!("{} {}", kinds::name(self.kind), self.variant).trim_end());
        fingerprint.set("order", if shuffle { "shuffled" } else { "sequential" });
        fingerprint.set(
            "batches",
            format!(
                "size {batch_size}, pool {threshold}, overshoot {overshoot}, window {window}, steps {steps}"
            ),
        );
    }

    fn report(&self, stats: &mut Stats) {
        (stats.cache_hits, stats.cache_misses) = (self.hits.load(Relaxed), self.misses.load(Relaxed));
        stats.cache_bytes = self.cache.get().map_or(0, |(_, bytes)| *bytes);
    }
}

/// Every rank draws all batches of the one global order, a round of `world` at a time, and keeps
/// its own. A position counts global batches.
struct Rounds {
    provider: Arc<Provider>,
    cancel: Cancel,
    pool: Pool,
    passes: u64,
    from: Cursor,
    drawn: u64,
}

impl Rounds {
    /// The next global batch. With a fixed step count, a pass that ends is followed by another.
    fn draw(&mut self) -> Result<Vec<Sample>> {
        let Settings { drop_last, batch_size, .. } = self.provider.settings;
        for _ in 0..2 {
            let mut batch = self.pool.next()?;
            // Batching by length may put the short batch anywhere among the last ones.
            if drop_last && cost(&batch) < batch_size {
                batch = self.pool.next()?;
            }
            if !batch.is_empty() {
                self.drawn += 1;
                return Ok(batch);
            } else if self.provider.steps.is_none() {
                return Ok(Vec::new());
            }
            self.passes += 1;
            let skips = std::mem::take(&mut self.pool.stream.skips);
            self.pool = self.provider.pool(self.from.epoch, self.passes, &self.cancel);
            self.pool.stream.skips = skips;
        }
        bad_data!("the files give no batch, so they cannot fill a fixed number of steps")
    }
}

impl Pass for Rounds {
    fn plan(&mut self) -> Result<Option<Plan>> {
        let provider = self.provider.clone();
        let (shard, train) = (provider.settings.shard, provider.settings.phase == Phase::Train);
        while self.drawn < self.from.delivered && !self.cancel.is_set() && !self.draw()?.is_empty() {
            self.pool.stream.skips.clear();
        }
        let last =
            provider.steps.map_or(u64::MAX, |steps| (steps as u64).saturating_mul(shard.world() as u64));
        let (position, round_end) = (self.drawn + shard.rank() as u64, self.drawn + shard.world() as u64);
        if round_end > last && self.passes == 0 && self.from.epoch == 0 && self.pool.stream.has_unread() {
            warning!(
                "the fixed steps end before the files do, and each epoch starts them again, so their ends may never be read"
            );
        }
        if round_end > last || self.cancel.is_set() {
            return Ok(None);
        }
        let (mut samples, mut skips) = (Vec::new(), Vec::new());
        for rank in 0..shard.world() {
            let (batch, skipped) = (self.draw()?, std::mem::take(&mut self.pool.stream.skips));
            if rank == shard.rank() {
                (samples, skips) = (batch, skipped);
            }
        }
        if self.drawn == 0 && skips.is_empty() && !provider.settings.drop_last && shard.rank() == 0 {
            let message = format!(
                "the provider's {} file(s) hold no sample, so there is no batch",
                provider.files.len()
            );
            return Err(crate::Error::data(message).at(&provider.files[0].0));
        }
        if train && self.drawn < round_end {
            if self.drawn < shard.world() as u64 && self.from.delivered == 0 && skips.is_empty() {
                bad_data!(
                    "the files give {} batches, too few for one step on {} rank(s)",
                    self.drawn,
                    shard.world()
                );
            }
            samples.clear();
        }
        if samples.is_empty() && skips.is_empty() {
            return Ok(None);
        }

        let fields =
            provider.lists().map(|(slot, list)| Slice(&samples, slot).field(&provider.specs[slot], list));
        let longest = provider
            .specs
            .iter()
            .enumerate()
            .map(|(slot, spec)| Slice(&samples, slot).longest(spec))
            .collect();
        let after = Cursor { delivered: self.drawn, ..self.from };
        Ok(Some(Plan {
            fields: [Field::new(Kind::Int64, &[samples.len()])].into_iter().chain(fields).collect(),
            rows: 1,
            parts: 1,
            size: Size { samples: samples.len(), cost: cost(&samples), longest },
            skips,
            key: [self.from.epoch, position],
            after: if self.drawn == last { after.next_epoch() } else { after },
            fill: Box::new(move |job| {
                job.cell(0).iter_mut().zip(&samples).for_each(|(id, sample)| *id = sample.id);
                provider
                    .lists()
                    .zip(1..)
                    .for_each(|((slot, list), field)| Slice(&samples, slot).write(list, field, job));
                Ok(())
            }),
        }))
    }
}
