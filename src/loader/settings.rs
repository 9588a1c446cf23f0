//! What a reader may know of its loader.

use std::path::PathBuf;

use tch::Device;

use super::workers::Workers;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::order::{Phase, Shard, Shuffle};
use crate::stats::Skip;
use crate::storage::FetchLimits;

/// What a loader does with a sample that cannot be read.
///
/// See the [example of `LoaderBuilder`](crate::LoaderBuilder).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Gives the error in place of the sample's batch. Later batches follow, except from a provider.
    Fail,
    /// Goes on without the sample, logs it and lists it in [`crate::Stats::skips`]. Training puts another
    /// sample in its place, and evaluation and the provider leave it out. Trouble of the machine
    /// and panics in your code are never skipped.
    Skip,
}

/// What the user has chosen. Readers see it once `build` has checked it and started the workers.
#[derive(Clone)]
pub(crate) struct Settings {
    pub phase: Phase,
    pub batch_size: usize,
    pub seed: u64,
    pub shuffle: bool,
    /// `None` leaves it to the data.
    pub shuffle_by: Option<Shuffle>,
    pub repeats: usize,
    pub drop_last: bool,
    pub shard: Shard,
    pub on_error: OnError,
    pub max_skips: usize,
    pub cache_bytes: usize,
    pub keeps_cache: bool,
    pub cache_folder: Option<PathBuf>,
    pub fetch: FetchLimits,
    pub max_batch_bytes: usize,
    pub device: Device,
    /// Whether workers write final values. Otherwise they write bytes, and `finish` converts.
    pub fused: bool,
    pub workers: Workers,
    /// `None` is as many batches as keep the workers busy.
    pub prefetch: Option<usize>,
    pub prefetch_bytes: usize,
    pub overlap_epochs: bool,
}

impl Settings {
    pub(super) fn new(phase: Phase) -> Self {
        Self {
            phase,
            batch_size: 32,
            seed: 0,
            shuffle: phase == Phase::Train,
            shuffle_by: None,
            repeats: 1,
            drop_last: false,
            shard: Shard::WHOLE,
            on_error: OnError::Fail,
            max_skips: 1000,
            cache_bytes: 0,
            keeps_cache: false,
            cache_folder: None,
            fetch: FetchLimits::DEFAULT,
            max_batch_bytes: 4 << 30,
            device: Device::Cpu,
            fused: true,
            workers: Workers::default(),
            prefetch: None,
            prefetch_bytes: 2 << 30,
            overlap_epochs: phase == Phase::Train,
        }
    }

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
            return Err(Error::data(message).hint(message!("mend the data or raise {}", Setting::MaxSkips)));
        }
        Ok(())
    }
}
