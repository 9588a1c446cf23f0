//! The decoded pixels that are kept from one epoch to the next.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::loader::Settings;
use crate::pixels::Recipe;
use crate::pixels::canvas::{Canvas, Pixel};
use crate::pixels::decode::ImageHeader;
use crate::stats::Stats;
use crate::sync::lock;

const SHRINKS: [usize; 4] = [1, 2, 4, 8];
const SHARDS: usize = 64;
/// What an entry costs beyond its pixels: its place in the map and the allocator's headers.
const OVERHEAD: usize = 160;

/// What is known of an image before its first random draw: its pixels after a fixed geometry, or
/// the whole decoded image before a random one.
pub(crate) struct Kept {
    pub header: ImageHeader,
    pub pixels: Canvas,
}

/// Keeps what comes first and never evicts. Each epoch visits every image once, so evicting would
/// only drop an image before its next use.
pub(crate) struct ImageCache {
    /// By id and shrink. They are spread over many maps, so that workers seldom wait for each other.
    shards: [Mutex<HashMap<usize, Arc<Kept>>>; SHARDS],
    budget: usize,
    used: AtomicUsize,
    /// The size of the recipe's one crop, if that is the same every time.
    fixed_size: Option<(usize, usize)>,
    may_shrink: bool,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

impl ImageCache {
    pub(crate) fn new(recipe: &Recipe, settings: &Settings) -> Self {
        Self {
            shards: std::array::from_fn(|_| Mutex::default()),
            budget: settings.cache_bytes,
            used: 0.into(),
            fixed_size: recipe.has_fixed_crop().then(|| recipe.geometry.size()),
            may_shrink: recipe.dct_downscale,
            hits: 0.into(),
            misses: 0.into(),
        }
    }

    /// A random geometry may want an image at several scales, each of which is kept on its own.
    fn key(&self, id: usize, shrink: usize) -> usize {
        let scale = if self.fixed_size.is_some() { 0 } else { shrink.ilog2() as usize };
        id * SHRINKS.len() + scale
    }

    fn shard(&self, key: usize) -> &Mutex<HashMap<usize, Arc<Kept>>> {
        &self.shards[crate::random::mix(key as u64) as usize % SHARDS]
    }

    pub(crate) fn pixels(&self, id: usize, shrink: usize) -> Option<Arc<Kept>> {
        let key = self.key(id, shrink);
        (self.budget > 0).then(|| lock(self.shard(key)).get(&key).cloned())?
    }

    pub(crate) fn pixels_at_any_scale(&self, id: usize) -> Option<Arc<Kept>> {
        let shrinks = if self.may_shrink { &SHRINKS[..] } else { &[1] };
        shrinks.iter().find_map(|&shrink| self.pixels(id, shrink))
    }

    pub(crate) fn has_room_for_pixels(&self, header: ImageHeader, shrink: usize) -> bool {
        let (width, height) = header.size;
        let (width, height) = self.fixed_size.unwrap_or((width.div_ceil(shrink), height.div_ceil(shrink)));
        self.used.load(Relaxed) + width * height * size_of::<Pixel>() + OVERHEAD <= self.budget
    }

    /// Keeps them if there is room.
    pub(crate) fn offer_pixels(&self, id: usize, shrink: usize, kept: Kept) {
        let key = self.key(id, shrink);
        let cost = kept.pixels.bytes() + OVERHEAD;
        let reserve = |used: usize| Some(used + cost).filter(|&used| used <= self.budget);
        let is_reserved = self.used.fetch_update(Relaxed, Relaxed, reserve).is_ok();
        if is_reserved && lock(self.shard(key)).insert(key, Arc::new(kept)).is_some() {
            self.used.fetch_sub(cost, Relaxed);
        }
    }

    pub(crate) fn report(&self, stats: &mut Stats) {
        stats.cache_hits = self.hits.load(Relaxed);
        stats.cache_misses = self.misses.load(Relaxed);
        stats.cache_bytes = self.used.load(Relaxed);
    }
}
