//! Decoded tiles and OpenSlide's handles, under one budget.

use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use openslide_rs::OpenSlide;

use super::tile_store::TileKey;
use crate::error::Result;
use crate::pixels::canvas::Canvas;

/// OpenSlide caches up to this much for each handle.
const HANDLE_BYTES: usize = 32 << 20;
const MOST_HANDLES: usize = 32;

/// A tile, which the first worker to want it decodes while any others wait. A missing one is `None`.
pub(super) type SharedTile = Arc<OnceLock<Result<Option<Canvas>>>>;

/// The two caches that share the loader's `cache_bytes`.
pub(super) struct Caches {
    /// By the slide's number.
    pub handles: LruCache<u32, Arc<OpenSlide>>,
    /// Each tile, with the bytes that it counts as.
    pub tiles: LruCache<TileKey, (SharedTile, usize)>,
    pub tile_bytes: usize,
}

impl Caches {
    pub(super) fn new(bytes_for_handles: usize) -> Self {
        let most_handles =
            NonZero::new(MOST_HANDLES.min(bytes_for_handles / HANDLE_BYTES)).unwrap_or(NonZero::<usize>::MIN);
        Self { handles: LruCache::new(most_handles), tiles: LruCache::unbounded(), tile_bytes: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.tile_bytes + self.handles.len() * HANDLE_BYTES
    }

    /// Drops the least recently used tiles, and returns the memory of the last one unless a worker still uses it.
    /// Reusing that for the next tile saves clearing new memory, and keeps each thread's allocator from growing.
    pub(super) fn evict_down_to(&mut self, budget: usize) -> Option<Canvas> {
        let mut last = None;
        while self.bytes() > budget
            && let Some((_, (tile, bytes))) = self.tiles.pop_lru()
        {
            self.tile_bytes -= bytes;
            last = Some(tile);
        }
        Arc::into_inner(last?)?.into_inner()?.ok()?
    }

    pub(super) fn forget(&mut self, key: TileKey) {
        self.tile_bytes -= self.tiles.pop(&key).map_or(0, |(_, bytes)| bytes);
    }
}
