//! The loader as its user holds it.

use std::fmt;
use std::sync::{Arc, Mutex};

use tch::Device;

use super::engine::Engine;
use super::ledger::Ledger;
use super::reader::{ClassFacts, Reader};
use super::schedule::BatchSize;
use super::settings::Settings;
use super::workers::WorkerThreads;
use crate::device::NamedTensors;
use crate::error::Result;
use crate::order::{Fingerprint, Position, Shard};
use crate::random::Rng;
use crate::stats::Stats;
use crate::sync::lock;

/// Makes the user's batch of its tensors, on the user's thread.
pub(crate) type Assemble<B> = Box<dyn Fn(NamedTensors, BatchSize, &mut Rng) -> Result<B> + Send + Sync>;

/// Delivers batches of type `B`, epoch by epoch.
///
/// Dropping it stops and joins its threads. Batches that you hold stay valid.
///
/// See the [example of `LoaderBuilder`](crate::LoaderBuilder).
pub struct Loader<B> {
    // In this order: the runs end, then the workers, and then the reader is dropped on this thread.
    pub(super) ledger: Mutex<Ledger>,
    pub(super) _workers: WorkerThreads,
    pub(super) engine: Arc<Engine>,
    pub(super) assemble: Assemble<B>,
    pub(super) fingerprint: Fingerprint,
    /// Whether a hook has had the batches, so that their labels may no longer be the reader's.
    pub(super) is_mapped: bool,
}

impl<B> Loader<B> {
    /// The number of batches in a whole epoch on this rank. It is `None` only for a provider with
    /// no fixed step count.
    pub fn steps(&self) -> Option<usize> {
        self.engine.schedule.steps()
    }

    /// The position after the last batch that you received, or the one resumed until it is taken up.
    pub fn position(&self) -> Position {
        let ledger = lock(&self.ledger);
        Position::new(
            self.engine.settings.seed,
            ledger.restored.as_ref().unwrap_or(&ledger.position).clone(),
            self.fingerprint.clone(),
        )
    }

    /// Goes back to a saved position, and returns the epoch to go on with.
    ///
    /// The world size, threads, caches and device may differ from when it was saved, and so may the
    /// batch size except for a provider, and at an epoch's end the size of images. Other data, seed or
    /// settings are refused with the reason.
    pub fn resume(&self, position: &Position) -> Result<u64> {
        let cursor = position.cursor(self.engine.settings.seed, &self.fingerprint)?;
        let mut ledger = lock(&self.ledger);
        ledger.position = cursor.clone();
        ledger.restored = Some(cursor);
        ledger.spent_epoch = None;
        Ok(position.epoch())
    }

    /// Whether the caller is still in the loop over the epoch before the position's.
    pub(crate) fn is_ending_epoch(&self) -> bool {
        lock(&self.ledger).is_ending_epoch
    }

    /// Goes back into that loop, with no batches left, so that what follows it is run. Gives its epoch.
    pub(crate) fn resume_at_end_of_epoch(&self, position: &Position) -> Result<u64> {
        let epoch = self.resume(position)?.wrapping_sub(1);
        lock(&self.ledger).spent_epoch = Some(epoch);
        Ok(epoch)
    }

    /// Counts and times since the loader was built.
    pub fn stats(&self) -> Stats {
        let mut stats = lock(&self.ledger).stats.clone();
        stats.plan = self.engine.clock.plan.total();
        stats.fill = self.engine.clock.fill.total();
        stats.finish = self.engine.clock.finish.total();
        self.reader().report(&mut stats);
        stats
    }

    /// The device that batches are delivered on.
    pub fn device(&self) -> Device {
        self.engine.settings.device
    }

    /// This loader's share of the data.
    pub fn shard(&self) -> Shard {
        self.engine.settings.shard
    }

    pub(crate) fn classes(&self) -> Option<ClassFacts> {
        self.reader().classes().filter(|_| !self.is_mapped)
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.is_mapped
    }

    pub(crate) fn reader(&self) -> &dyn Reader {
        self.engine.schedule.reader()
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.engine.settings
    }

    pub(crate) fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("device", &self.device())
            .field("settings", &self.fingerprint)
            .finish_non_exhaustive()
    }
}
