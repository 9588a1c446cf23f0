//! What is kept of images from one epoch to the next: pixels, or entry points into their files.
//!
//! A byte of entry points saves tens of times the work that a byte of pixels does, so pixels get only
//! the room that is left once every other image could have its entry points.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::loader::Settings;
use crate::pixels::cache::{Cache, OVERHEAD};
use crate::pixels::canvas::{Canvas, Pixel, Rect};
use crate::pixels::decode::{ImageHeader, Opened};
use crate::pixels::jpeg::entry_points::EntryPoints;
use crate::pixels::{Draws, Recipe};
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
    /// `None` is kept for a file that has none.
    entry_points: Cache<Option<EntryPoints>>,
    /// The size of the recipe's one crop, if that is the same every time.
    fixed_size: Option<(usize, usize)>,
    may_shrink: bool,
    /// The images that this rank will meet.
    images: usize,
    /// Those of which something is kept.
    known: AtomicUsize,
    /// The budget for one image's entry points.
    share: usize,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
    entry_point_hits: AtomicU64,
}

impl ImageCache {
    pub(crate) fn new(images: usize, recipe: &Recipe, settings: &Settings) -> Self {
        let images = if settings.shuffle { images } else { images.div_ceil(settings.shard.world()) };
        let pixels = Cache::new(settings.cache_bytes);
        Self {
            entry_points: pixels.sibling(),
            pixels,
            fixed_size: recipe.has_fixed_crop().then(|| recipe.geometry.size()),
            may_shrink: recipe.dct_downscale,
            images,
            known: 0.into(),
            share: (settings.cache_bytes / images.max(1)).saturating_sub(OVERHEAD),
            hits: 0.into(),
            misses: 0.into(),
            entry_point_hits: 0.into(),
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

    fn knows(&self, id: usize) -> bool {
        self.entry_points.get(id).is_some() || self.pixels_at_any_scale(id).is_some()
    }

    /// The most that this image's entry points would take, if they could save any work.
    fn entry_point_bytes(&self, opened: &Opened, draws: &Draws) -> Option<usize> {
        let (width, height) = opened.header.size;
        let whole = Rect::sized(width.div_ceil(draws.shrink), height.div_ceil(draws.shrink));
        let always_needs_all = self.fixed_size.is_some() && draws.needs() == Some(whole);
        (opened.may_have_entry_points() && !always_needs_all)
            .then(|| EntryPoints::most_bytes(height, self.share))
    }

    /// The images still to come are taken to be like this one.
    pub(crate) fn has_room_for_pixels(&self, id: usize, opened: &Opened, draws: &Draws) -> bool {
        let (width, height) = opened.header.size;
        let (width, height) =
            self.fixed_size.unwrap_or((width.div_ceil(draws.shrink), height.div_ceil(draws.shrink)));
        let bytes = width * height * size_of::<Pixel>();
        if !self.pixels.has_room(bytes) {
            return false;
        }
        let unknown_others =
            self.images.saturating_sub(self.known.load(Relaxed) + usize::from(!self.knows(id)));
        let for_each = self.entry_point_bytes(opened, draws).map_or(0, |points| points.min(bytes) + OVERHEAD);
        self.pixels.has_room(bytes + unknown_others * for_each)
    }

    pub(crate) fn offer_pixels(&self, id: usize, shrink: usize, kept: Kept) {
        self.known.fetch_add(usize::from(!self.knows(id)), Relaxed);
        self.pixels.offer(self.key(id, shrink), kept.pixels.bytes(), Arc::new(kept));
    }

    /// Those that are kept, or else new ones if there is room to keep them.
    pub(crate) fn entry_points(
        &self,
        id: usize,
        opened: &Opened,
        draws: &Draws,
    ) -> Option<Arc<Option<EntryPoints>>> {
        if let Some(kept) = self.entry_points.get(id) {
            self.entry_point_hits.fetch_add(kept.is_some().into(), Relaxed);
            return Some(kept);
        }
        self.entry_point_bytes(opened, draws).filter(|&bytes| self.entry_points.has_room(bytes))?;
        let found = Arc::new(opened.find_entry_points(self.share));
        self.known.fetch_add(usize::from(!self.knows(id)), Relaxed);
        self.entry_points.offer(id, found.as_ref().as_ref().map_or(0, EntryPoints::bytes), found.clone());
        Some(found)
    }

    pub(crate) fn report(&self, stats: &mut Stats) {
        stats.cache_hits = self.hits.load(Relaxed);
        stats.cache_misses = self.misses.load(Relaxed);
        stats.entry_point_hits = self.entry_point_hits.load(Relaxed);
        stats.cache_bytes = self.pixels.used();
    }
}
