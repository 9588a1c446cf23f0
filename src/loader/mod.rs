//! The one engine behind every reader: planning, workers, prefetching, skipping and statistics.

mod batches;
mod builder;
mod driver;
mod filling;
mod indexed;
mod source;
mod stats;
mod workers;

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex};

pub use batches::Batches;
use batches::Mode;
pub use builder::LoaderBuilder;
use driver::{Driver, Engine, Run};
pub(crate) use indexed::{Indexed, Names};
pub(crate) use source::{Cancel, Field, Job, Pass, Plan, Settings, Size, Source};
pub use stats::{Skip, SlideStats, Stats};
use tch::{Device, Tensor};

use crate::error::Result;
use crate::order::{Cursor, Fingerprint, Position, Shard};
use crate::random::Rng;
use crate::sync::lock;

type Assemble<B> = Box<dyn Fn(Vec<Tensor>, Size, &mut Rng) -> Result<B> + Send + Sync>;

/// Unpacks the tensors that a reader's `finish` returned.
pub(crate) fn unpack<const N: usize>(tensors: Vec<Tensor>) -> [Tensor; N] {
    tensors.try_into().unwrap_or_else(|_| panic!("the reader has {N} tensors"))
}

/// What a loader does with a sample that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Gives the error in place of the sample's batch. Later batches follow, except from a provider.
    Fail,
    /// Goes on without the sample, logs it and lists it in [`Stats::skips`]. Training puts another
    /// sample in its place, and evaluation and the provider leave it out. Panics are never skipped.
    Skip,
}

/// Delivers batches of type `B`, epoch by epoch.
///
/// Dropping it stops and joins its threads. Batches that you hold stay valid.
pub struct Loader<B> {
    // First, so that the drivers are joined before the workers.
    state: Mutex<State>,
    engine: Arc<Engine>,
    assemble: Assemble<B>,
    fingerprint: Fingerprint,
    overlap_epochs: bool,
}

#[derive(Default)]
struct State {
    /// A run that has gone on into the epoch at its cursor.
    parked: Option<(Cursor, Lane)>,
    idle: Vec<Driver>,
    position: Cursor,
    /// A restored position that no iterator has started from yet.
    restored: Option<Cursor>,
    stats: Stats,
    listed: HashSet<Skip>,
}

/// A run, and the thread that it occupies.
struct Lane {
    run: Run,
    driver: Driver,
}

impl<B> Loader<B> {
    /// The batches of one epoch. The same number gives the same batches, whatever came before,
    /// except that after [`resume`](Self::resume) the saved epoch starts where it was left, once.
    pub fn epoch(&self, epoch: u64) -> Batches<'_, B> {
        let restored = lock(&self.state).restored.take_if(|cursor| cursor.epoch == epoch);
        Batches::new(self, restored.unwrap_or(Cursor::start(epoch)), Mode::Epoch)
    }

    /// The batches from the current [`position`](Self::position) on, one epoch after another.
    pub fn endless(&self) -> Batches<'_, B> {
        let mut state = lock(&self.state);
        Batches::new(self, state.restored.take().unwrap_or(state.position), Mode::Endless)
    }

    /// The number of batches in a whole epoch on this rank. It is `None` only for a provider with
    /// no fixed step count.
    pub fn steps(&self) -> Option<usize> {
        self.engine.source.steps()
    }

    /// The position after the last batch that you received, or the one resumed until it is taken up.
    pub fn position(&self) -> Position {
        let state = lock(&self.state);
        Position::new(
            self.engine.settings.seed,
            state.restored.unwrap_or(state.position),
            self.fingerprint.clone(),
        )
    }

    /// Goes back to a saved position, and returns the epoch to go on with.
    ///
    /// The world size, threads, caches and device may differ from when it was saved, and so may the
    /// batch size except for a provider. Other data, seed or settings are refused with the reason.
    pub fn resume(&self, position: &Position) -> Result<u64> {
        let cursor = position.cursor(self.engine.settings.seed, &self.fingerprint)?;
        let mut state = lock(&self.state);
        (state.position, state.restored) = (cursor, Some(cursor));
        Ok(cursor.epoch)
    }

    /// Counts and times since the loader was built.
    pub fn stats(&self) -> Stats {
        let (mut stats, clock) = (lock(&self.state).stats.clone(), &self.engine.clock);
        (stats.plan, stats.fill, stats.finish) =
            (clock.plan.total(), clock.fill.total(), clock.finish.total());
        self.engine.source.report(&mut stats);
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

    pub(crate) fn classes(&self) -> Option<usize> {
        self.engine.source.classes()
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.engine.settings
    }

    pub(crate) fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// All of epoch 0, whatever was resumed, and with no effect on the position.
    pub(crate) fn whole_epoch(&self) -> Batches<'_, B> {
        Batches::new(self, Cursor::default(), Mode::Aside)
    }

    /// Takes over the parked run if it is at `from`, or starts a new one.
    fn lane(&self, from: Cursor, endless: bool) -> Result<Lane> {
        let parked = lock(&self.state).parked.take();
        let idle = match parked {
            Some((at, lane)) if at == from => return Ok(lane),
            Some((_, lane)) => Some(lane.stop()),
            None => lock(&self.state).idle.pop(),
        };
        let driver = idle.map_or_else(Driver::new, Ok)?;
        Ok(Lane { run: driver.start(self.engine.clone(), from, endless || self.overlap_epochs), driver })
    }
}

impl Lane {
    fn stop(self) -> Driver {
        drop(self.run);
        self.driver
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
