//! Reads regions of any number of slides, directly or through OpenSlide, within one memory budget.

use std::array;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use lru::LruCache;
use openslide_rs::{Address, OpenSlide, Region as SlideRegion, Size};

use super::direct::Tiles;
use super::info::{Info, failure, open_handle};
use super::region::{Located, ReadOptions, Region, TilePart};
use super::tile_store::{TileKey, TileStore};
use crate::error::Result;
use crate::pixels::canvas::{Canvas, Pixel, Rect, pixel};
use crate::pixels::scratch::Scratch;
use crate::stats::{SlideStats, Stats};
use crate::storage::{FetchLimits, Fetcher, Requests};
use crate::sync::lock;

/// OpenSlide caches up to this much for each handle.
const HANDLE_BYTES: usize = 32 << 20;
const MOST_HANDLES: usize = 32;

/// A tile, which the first worker to want it decodes while any others wait.
type SharedTile = Arc<OnceLock<Result<Canvas>>>;

/// What counts against the budget.
struct Caches {
    handles: LruCache<u32, Arc<OpenSlide>>,
    /// Each with its bytes.
    tiles: LruCache<TileKey, (SharedTile, usize)>,
    tile_bytes: usize,
}

impl Caches {
    fn bytes(&self) -> usize {
        self.tile_bytes + self.handles.len() * HANDLE_BYTES
    }

    fn evict_down_to(&mut self, budget: usize) {
        while self.bytes() > budget
            && let Some((_, (_, bytes))) = self.tiles.pop_lru()
        {
            self.tile_bytes -= bytes;
        }
    }

    fn forget(&mut self, key: TileKey) {
        self.tile_bytes -= self.tiles.pop(&key).map_or(0, |(_, bytes)| bytes);
    }
}

/// How many of a slide's regions went each way.
#[derive(Default)]
struct Served {
    direct: AtomicU64,
    openslide: AtomicU64,
}

pub(super) struct RegionReader {
    fetcher: Fetcher<TileStore>,
    options: ReadOptions,
    caches: Mutex<Caches>,
    served: Vec<Served>,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl RegionReader {
    pub(super) fn new(slides: Vec<Arc<Info>>, options: ReadOptions, limits: FetchLimits) -> Self {
        let any_direct = options.direct && slides.iter().any(|info| info.tiles.iter().any(Option::is_some));
        let for_handles = if any_direct { options.budget / 2 } else { options.budget };
        let most_handles =
            NonZero::new(MOST_HANDLES.min(for_handles / HANDLE_BYTES)).unwrap_or(NonZero::<usize>::MIN);
        let caches =
            Caches { handles: LruCache::new(most_handles), tiles: LruCache::unbounded(), tile_bytes: 0 };
        Self {
            served: slides.iter().map(|_| Served::default()).collect(),
            fetcher: Fetcher::new(TileStore::new(slides), limits),
            options,
            caches: Mutex::new(caches),
            hits: 0.into(),
            misses: 0.into(),
        }
    }

    pub(super) fn info(&self, slide: u32) -> &Info {
        &self.fetcher.store().slides[slide as usize]
    }

    pub(super) fn regions_ahead(&self) -> usize {
        // A patch that is not aligned with the tiles lies on four.
        self.fetcher.reads_ahead() / 4
    }

    pub(super) fn fetch(&self, region: &Region) -> Requests<TileStore> {
        let pieces =
            self.options.locate(self.info(region.slide), region).into_iter().flat_map(Located::pieces);
        let keys = pieces.map(|piece| key_of(region, &piece));
        self.fetcher.request(keys.filter(|key| !lock(&self.caches).tiles.contains(key)))
    }

    /// Reads into `scratch.image`.
    pub(super) fn read(
        &self,
        region: &Region,
        requests: &Requests<TileStore>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let info = self.info(region.slide);
        let served = &self.served[region.slide as usize];
        let background = self.options.background.unwrap_or(info.background);
        if let Some(located) = self.options.locate(info, region) {
            match self.read_direct(region, located, pixel(background), requests, scratch) {
                Ok(()) => {
                    served.direct.fetch_add(1, Relaxed);
                    return Ok(());
                }
                // OpenSlide decides what is bad data. It must not stand in for a machine in trouble,
                // because it does not snap.
                Err(error) if error.is_skippable() => {}
                Err(error) => return Err(error.at(&info.path)),
            }
        }
        served.openslide.fetch_add(1, Relaxed);
        let bytes = self.read_openslide(region).map_err(|e| e.at(&info.path))?;
        let pixels = scratch.image.reshape(region.width.into(), region.height.into());
        for (to, &from) in pixels.iter_mut().zip(bytes.as_chunks().0) {
            *to = over(background, from);
        }
        Ok(())
    }

    fn read_direct(
        &self,
        region: &Region,
        located: Located,
        background: Pixel,
        requests: &Requests<TileStore>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Located { tiles, area, scanned } = located;
        let Scratch { stream, spare, image, .. } = scratch;
        let pixels = image.reshape(area.width, area.height);
        if scanned != area {
            pixels.fill(background);
        }
        let whole_tile = Rect::sized(tiles.width, tiles.height);
        for piece in located.pieces() {
            let key = key_of(region, &piece);
            let TilePart { tile, wanted, x, y } = piece;
            let mut decode = |wanted, out: &mut Canvas| {
                let bytes = self.fetcher.take(key, requests)?;
                tiles.decode(tile, &bytes, wanted, self.options.jpeg, stream, out)
            };
            if let Some(shared) = self.shared_tile(key, region, tiles) {
                let decoded = shared.get_or_init(|| {
                    let mut whole = Canvas::default();
                    decode(None, &mut whole).map(|_| whole)
                });
                let whole = decoded.as_ref().map_err(|error| {
                    lock(&self.caches).forget(key);
                    error.duplicate()
                })?;
                image.paste(x, y, whole, wanted);
            } else if wanted == whole_tile && Rect::sized(area.width, area.height) == whole_tile {
                decode(None, image)?;
            } else {
                let held = decode(Some(wanted), spare)?;
                image.paste(x, y, spare, Rect { x: wanted.x - held.x, y: wanted.y - held.y, ..wanted });
            }
        }
        Ok(())
    }

    /// The tile's place in the cache, if it has one or deserves one. A cropped decode is cheaper
    /// than a whole one, so only a tile that neighbours will need may push out another.
    fn shared_tile(&self, key: TileKey, region: &Region, tiles: &Tiles) -> Option<SharedTile> {
        const OVERHEAD: usize = 256;
        let bytes = tiles.width * tiles.height * size_of::<Pixel>() + OVERHEAD;
        let mut caches = lock(&self.caches);
        if let Some((tile, _)) = caches.tiles.get(&key) {
            self.hits.fetch_add(1, Relaxed);
            return Some(tile.clone());
        }
        self.misses.fetch_add(1, Relaxed);
        let room = self.options.budget.checked_sub(bytes)?;
        if region.shares_tiles {
            caches.evict_down_to(room);
        }
        if caches.bytes() > room {
            return None;
        }
        let tile = SharedTile::default();
        caches.tiles.put(key, (tile.clone(), bytes));
        caches.tile_bytes += bytes;
        Some(tile)
    }

    /// A handle's first error sticks to it, and it may be another worker's. So only a failure on a
    /// fresh handle of our own counts against the region.
    fn read_openslide(&self, region: &Region) -> Result<Vec<u8>> {
        let Region { slide, x, y, level, width, height, .. } = *region;
        let request = SlideRegion {
            address: Address { x, y },
            level: level.into(),
            size: Size { w: width.into(), h: height.into() },
        };
        let pooled = lock(&self.caches).handles.get(&slide).cloned();
        if let Some(handle) = pooled {
            if let Ok(bytes) = handle.read_region(&request) {
                return Ok(bytes);
            }
            lock(&self.caches).handles.pop(&slide);
        }
        let handle = open_handle(&self.info(slide).path)?;
        let bytes = handle.read_region(&request).map_err(|e| {
            failure(
                &self.info(slide).path,
                format!("the patch at ({x}, {y}) of level {level} cannot be read: {e}"),
            )
        })?;
        let mut caches = lock(&self.caches);
        let closed = caches.handles.push(slide, Arc::new(handle));
        caches.evict_down_to(self.options.budget);
        drop(caches);
        drop(closed);
        Ok(bytes)
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        stats.cache_hits = self.hits.load(Relaxed);
        stats.cache_misses = self.misses.load(Relaxed);
        stats.cache_bytes = lock(&self.caches).bytes();
        let of_slide = |(info, served): (&Arc<Info>, &Served)| SlideStats {
            path: info.path.clone(),
            direct: served.direct.load(Relaxed),
            openslide: served.openslide.load(Relaxed),
        };
        stats.slides = self.fetcher.store().slides.iter().zip(&self.served).map(of_slide).collect();
    }
}

fn key_of(region: &Region, piece: &TilePart) -> TileKey {
    TileKey { slide: region.slide, level: region.level, tile: piece.tile }
}

/// Lays one of OpenSlide's pixels, whose colours are premultiplied, over the background.
fn over(background: [u8; 3], [b, g, r, alpha]: [u8; 4]) -> Pixel {
    let showing = |c: usize| ((u32::from(background[c]) * u32::from(255 - alpha) + 127) / 255) as u8;
    pixel(array::from_fn(|c| [r, g, b][c].saturating_add(showing(c))))
}
