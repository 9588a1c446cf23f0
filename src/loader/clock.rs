//! The time spent in each stage, summed over threads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Clock {
    pub plan: Timer,
    pub fill: Timer,
    pub finish: Timer,
}

#[derive(Default)]
pub(super) struct Timer(AtomicU64);

impl Timer {
    pub(super) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.0.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        result
    }

    pub(super) fn total(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}
