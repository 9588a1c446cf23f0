//! How far planning may run ahead of the consumer.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};

use super::cancel::Cancel;
use super::settings::Settings;
use crate::sync::{lock, wait};

const DEFAULT_BATCHES: usize = 3;
const MOST_BATCHES: usize = 4096;
const JOBS_FOR_EACH_WORKER: usize = 4;

/// What a delivery counts for against the limits until it is taken.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub bytes: usize,
    pub jobs: usize,
}

/// The deliveries that are planned and not yet taken.
#[derive(Default)]
pub(super) struct Lookahead {
    ahead: Mutex<VecDeque<Load>>,
    changed: Condvar,
}

impl Lookahead {
    pub(super) fn push(&self, load: Load) {
        lock(&self.ahead).push_back(load);
    }

    /// Makes room, and has the planning thread look again at that and at its `Cancel`.
    pub(super) fn pop(&self) {
        lock(&self.ahead).pop_front();
        self.changed.notify_one();
    }

    /// Returns false if the run is cancelled first.
    pub(super) fn wait_for_room(&self, settings: &Settings, cancel: &Cancel) -> bool {
        let mut ahead = lock(&self.ahead);
        while !cancel.is_set() && !Self::has_room(&ahead, settings) {
            ahead = wait(&self.changed, ahead);
        }
        !cancel.is_set()
    }

    fn has_room(ahead: &VecDeque<Load>, settings: &Settings) -> bool {
        if ahead.is_empty() {
            return true;
        }
        let bytes: usize = ahead.iter().map(|load| load.bytes).sum();
        let jobs: usize = ahead.iter().map(|load| load.jobs).sum();
        let workers_could_idle = jobs < JOBS_FOR_EACH_WORKER * settings.workers.count();
        let most_batches = match settings.prefetch {
            Some(batches) => batches,
            None if workers_could_idle => MOST_BATCHES,
            None => DEFAULT_BATCHES,
        };
        let average_bytes = bytes / ahead.len();
        ahead.len() < most_batches && bytes + average_bytes <= settings.prefetch_bytes
    }
}
