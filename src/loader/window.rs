//! How far planning may run ahead of the consumer.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};

use super::cancel::Cancel;
use crate::sync::{lock, wait};

const DEFAULT_BATCHES: usize = 3;
const MOST_BATCHES: usize = 4096;
const JOBS_FOR_EACH_WORKER: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    /// `None` is as many as keep the workers busy.
    pub batches: Option<usize>,
    pub bytes: usize,
    pub workers: usize,
}

/// What a message counts for against the limits until it is taken.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub bytes: usize,
    pub jobs: usize,
}

/// The messages that are planned and not yet taken.
pub(super) struct Window {
    prefetch: Prefetch,
    ahead: Mutex<VecDeque<Load>>,
    changed: Condvar,
}

impl Window {
    pub(super) fn new(prefetch: Prefetch) -> Self {
        Self { prefetch, ahead: Mutex::default(), changed: Condvar::new() }
    }

    pub(super) fn push(&self, load: Load) {
        lock(&self.ahead).push_back(load);
    }

    /// Makes room, and has the planning thread look again at that and at its `Cancel`.
    pub(super) fn pop(&self) {
        lock(&self.ahead).pop_front();
        self.changed.notify_one();
    }

    /// Returns false if the run is cancelled first.
    pub(super) fn wait_for_room(&self, cancel: &Cancel) -> bool {
        let mut ahead = lock(&self.ahead);
        while !cancel.is_set() && !self.has_room(&ahead) {
            ahead = wait(&self.changed, ahead);
        }
        !cancel.is_set()
    }

    fn has_room(&self, ahead: &VecDeque<Load>) -> bool {
        if ahead.is_empty() {
            return true;
        }
        let bytes: usize = ahead.iter().map(|load| load.bytes).sum();
        let jobs: usize = ahead.iter().map(|load| load.jobs).sum();
        let workers_could_idle = jobs < JOBS_FOR_EACH_WORKER * self.prefetch.workers;
        let most_batches = match self.prefetch.batches {
            Some(batches) => batches,
            None if workers_could_idle => MOST_BATCHES,
            None => DEFAULT_BATCHES,
        };
        let average_bytes = bytes / ahead.len();
        ahead.len() < most_batches && bytes + average_bytes <= self.prefetch.bytes
    }
}
