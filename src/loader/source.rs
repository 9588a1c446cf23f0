//! What a reader gives the engine: `plan` on the loader's thread, `fill` on the workers, and
//! `finish` on the device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tch::{Device, Kind, Tensor};

use super::OnError;
use super::stats::{Skip, Stats};
use super::workers::Workers;
use crate::device::Buffer;
use crate::error::{Error, Result};
use crate::order::{Cursor, Fingerprint, Phase, Shard};

/// The loader's settings, with every default resolved.
#[derive(Clone)]
pub(crate) struct Settings {
    pub phase: Phase,
    pub batch_size: usize,
    pub seed: u64,
    pub shuffle: bool,
    pub drop_last: bool,
    pub shard: Shard,
    pub on_error: OnError,
    pub max_skips: usize,
    pub cache_bytes: usize,
    pub max_batch_bytes: usize,
    pub device: Device,
    /// Whether workers write final values. Otherwise they write bytes, and `finish` converts.
    pub fused: bool,
    pub workers: Arc<Workers>,
}

impl Settings {
    pub(crate) fn skips(&self, error: &Error) -> bool {
        self.on_error == OnError::Skip && error.is_skippable()
    }

    /// Fails if `last` is one skip too many for an epoch.
    pub(crate) fn check_skips(&self, count: usize, last: &Skip) -> Result<()> {
        if count > self.max_skips {
            let message = format!(
                "more than {} samples were skipped in one epoch, the last being {}",
                self.max_skips, last.message
            );
            return Err(Error::data(message).hint("mend the data or raise max_skips"));
        }
        Ok(())
    }
}

pub(crate) trait Source: Send + Sync {
    /// The rest of an epoch.
    fn pass(self: Arc<Self>, from: Cursor, cancel: &Cancel) -> Box<dyn Pass>;

    /// This rank's number of batches in an epoch, if it is known.
    fn steps(&self) -> Option<usize>;

    /// Turns a batch's buffers, now on the device, into its final tensors.
    fn finish(&self, tensors: Vec<Tensor>) -> Result<Vec<Tensor>>;

    fn fingerprint(&self, fingerprint: &mut Fingerprint);

    /// Adds what only the reader knows.
    fn report(&self, stats: &mut Stats);

    /// The number of classes, if labels are class numbers.
    fn classes(&self) -> Option<usize> {
        None
    }
}

pub(crate) trait Pass {
    /// The next batch, or `None` at the end of the epoch. An error ends the pass.
    fn plan(&mut self) -> Result<Option<Plan>>;
}

pub(crate) type Fill = Box<dyn Fn(&mut Job) -> Result<()> + Send + Sync>;

/// One batch, before any of it is read. It takes `rows * parts` jobs.
pub(crate) struct Plan {
    pub fields: Arc<[Field]>,
    pub rows: usize,
    pub parts: usize,
    pub fill: Fill,
    pub size: Size,
    /// Samples that planning itself passed over.
    pub skips: Vec<Skip>,
    /// Names the batch, for the generator of the `map` hook.
    pub key: [u64; 2],
    /// The position once this batch is delivered.
    pub after: Cursor,
}

/// What the host knows of a batch's size, so that nobody has to ask the device.
#[derive(Clone, Default)]
pub(crate) struct Size {
    pub samples: usize,
    pub cost: usize,
    /// For each slot of the provider: the most parts in a sample, and the most steps in a part.
    pub longest: Vec<[usize; 2]>,
}

/// One tensor of a batch, of shape `[rows, ..shape]` or `[steps, rows, ..shape]`.
#[derive(Clone)]
pub(crate) struct Field {
    pub kind: Kind,
    pub steps: Option<usize>,
    pub shape: Vec<usize>,
}

impl Field {
    pub(crate) fn new(kind: Kind, shape: &[usize]) -> Self {
        Self { kind, steps: None, shape: shape.to_vec() }
    }

    pub(crate) fn batch_shape(&self, rows: usize) -> Vec<i64> {
        self.steps.iter().chain([&rows]).chain(&self.shape).map(|&size| size as i64).collect()
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.steps
            .iter()
            .chain(&self.shape)
            .fold(self.kind.elt_size_in_bytes(), |n, &size| n.saturating_mul(size))
    }
}

/// The bytes of a batch, unless they are over the limit.
pub(crate) fn batch_bytes(fields: &[Field], rows: usize, limit: usize) -> Result<usize> {
    let bytes =
        fields.iter().fold(0usize, |sum, field| sum.saturating_add(field.row_bytes().saturating_mul(rows)));
    if bytes > limit.min(isize::MAX as usize) {
        let message = format!("a batch would take {bytes} bytes, over the limit of {limit}");
        return Err(Error::settings(message).hint("lower the batch size or raise max_batch_bytes"));
    }
    Ok(bytes)
}

/// One part of one row, with sole access to its cells in the batch's buffers.
pub(crate) struct Job<'a> {
    pub row: usize,
    pub part: usize,
    pub(super) skips: Vec<Skip>,
    pub(super) dropped: bool,
    fields: &'a [Field],
    buffers: &'a [Buffer],
    index: usize,
    jobs: usize,
}

impl<'a> Job<'a> {
    /// # Safety
    /// No other job has this `index` for these buffers, and nothing else uses them meanwhile.
    pub(super) unsafe fn new(plan: &'a Plan, buffers: &'a [Buffer], index: usize) -> Self {
        let (row, part, jobs) = (index / plan.parts, index % plan.parts, plan.rows * plan.parts);
        let job =
            Self { row, part, skips: Vec::new(), dropped: false, fields: &plan.fields, buffers, index, jobs };
        for (field, buffer) in buffers.iter().enumerate() {
            for step in 0..job.fields[field].steps.unwrap_or(1) {
                let (start, len) = job.range(field, step);
                // SAFETY: the cells of different jobs do not overlap.
                unsafe { buffer.prepare(start, len) }
            }
        }
        job
    }

    fn range(&self, field: usize, step: usize) -> (usize, usize) {
        let steps = self.fields[field].steps.unwrap_or(1);
        assert!(step < steps);
        let len = self.buffers[field].len() / (steps * self.jobs);
        ((step * self.jobs + self.index) * len, len)
    }

    /// This job's cell of a field. It holds stale values, so write all of it.
    pub(crate) fn cell<T: bytemuck::Pod>(&mut self, field: usize) -> &mut [T] {
        self.step_cell(field, 0)
    }

    /// This job's cell at one step of a field whose first axis is time.
    pub(crate) fn step_cell<T: bytemuck::Pod>(&mut self, field: usize, step: usize) -> &mut [T] {
        let (start, len) = self.range(field, step);
        if len == 0 {
            return &mut [];
        }
        // SAFETY: `new` prepared the cell, no other job has it, and `&mut self` allows one slice.
        bytemuck::cast_slice_mut(unsafe { self.buffers[field].slice(start, len) })
    }

    /// Counts a sample that something else has replaced.
    pub(crate) fn skip(&mut self, error: &Error) {
        self.skips.push(Skip::new(error));
    }

    /// Counts a sample, and takes its row out of the batch.
    pub(crate) fn drop_row(&mut self, error: &Error) {
        self.skip(error);
        self.dropped = true;
    }
}

/// Tells the work of one run to stop.
#[derive(Clone, Default)]
pub(crate) struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub(crate) fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}
