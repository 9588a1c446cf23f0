//! The decoded pixels that are kept from one epoch to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::loader::Settings;
use crate::pixels::Recipe;
use crate::pixels::cache::Cache;
use crate::pixels::canvas::{Canvas, Pixel};
use crate::pixels::decode::ImageHeader;
use crate::stats::Stats;

const SHRINKS: [usize; 4] = [1, 2, 4, 8];

/// What is known of an image before its first random draw: its pixels after a fixed geometry, or
/// the whole decoded image before a random one.
pub(crate) struct Kept {
    pub header: ImageHeader,
    pub pixels: Canvas,
}

pub(crate) struct ImageCache {
    pixels: Cache<Kept>,
    /// The size of the recipe's one crop, if that is the same every time.
    fixed_size: Option<(usize, usize)>,
    may_shrink: bool,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

impl ImageCache {
    pub(crate) fn new(recipe: &Recipe, settings: &Settings) -> Self {
        Self {
            pixels: Cache::new(settings.cache_bytes),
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

    pub(crate) fn pixels(&self, id: usize, shrink: usize) -> Option<Arc<Kept>> {
        self.pixels.get(self.key(id, shrink))
    }

    pub(crate) fn pixels_at_any_scale(&self, id: usize) -> Option<Arc<Kept>> {
        let shrinks = if self.may_shrink { &SHRINKS[..] } else { &[1] };
        shrinks.iter().find_map(|&shrink| self.pixels(id, shrink))
    }

    pub(crate) fn has_room_for_pixels(&self, header: ImageHeader, shrink: usize) -> bool {
        let (width, height) = header.size;
        let (width, height) = self.fixed_size.unwrap_or((width.div_ceil(shrink), height.div_ceil(shrink)));
        self.pixels.has_room(width * height * size_of::<Pixel>())
    }

    pub(crate) fn offer_pixels(&self, id: usize, shrink: usize, kept: Kept) {
        self.pixels.offer(self.key(id, shrink), kept.pixels.bytes(), Arc::new(kept));
    }

    pub(crate) fn report(&self, stats: &mut Stats) {
        stats.cache_hits = self.hits.load(Relaxed);
        stats.cache_misses = self.misses.load(Relaxed);
        stats.cache_bytes = self.pixels.used();
    }
}
