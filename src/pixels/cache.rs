//! Values under a byte budget.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::sync::lock;

const SHARDS: usize = 64;
/// What an entry costs beyond its value: its place in the map and the allocator's headers.
const OVERHEAD: usize = 160;

/// Keeps what comes first and never evicts. Each epoch visits every image once, so evicting would
/// only drop an image before its next use.
pub(crate) struct Cache<V> {
    shards: [Mutex<HashMap<usize, Arc<V>>>; SHARDS],
    budget: usize,
    used: AtomicUsize,
}

impl<V> Cache<V> {
    pub(crate) fn new(budget: usize) -> Self {
        Self { shards: std::array::from_fn(|_| Mutex::default()), budget, used: 0.into() }
    }

    fn shard(&self, key: usize) -> &Mutex<HashMap<usize, Arc<V>>> {
        &self.shards[crate::random::mix(key as u64) as usize % SHARDS]
    }

    pub(crate) fn get(&self, key: usize) -> Option<Arc<V>> {
        (self.budget > 0).then(|| lock(self.shard(key)).get(&key).cloned())?
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.used() + bytes + OVERHEAD <= self.budget
    }

    /// Keeps the value, of `bytes` bytes, if there is room for it.
    pub(crate) fn offer(&self, key: usize, bytes: usize, value: Arc<V>) {
        let cost = bytes + OVERHEAD;
        let reserved = self
            .used
            .fetch_update(Relaxed, Relaxed, |used| Some(used + cost).filter(|&used| used <= self.budget));
        if reserved.is_ok() && lock(self.shard(key)).insert(key, value).is_some() {
            self.used.fetch_sub(cost, Relaxed);
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}
