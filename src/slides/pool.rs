//! Reads regions of any number of slides, with bounded descriptors and one memory budget.

use std::array;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use lru::LruCache;
use openslide_rs::{Address, OpenSlide, Region as SlideRegion, Size};

use super::direct::Tiles;
use super::info::{Info, failure, open_handle};
use crate::error::Result;
use crate::pixels::canvas::{Canvas, Pixel, Rect, pixel};
use crate::stats::{SlideStats, Stats};
use crate::storage;
use crate::sync::lock;

/// OpenSlide caches up to this much for each handle.
const HANDLE_BYTES: usize = 32 << 20;
const MOST_HANDLES: usize = 32;
const MOST_FILES: usize = 64;
/// OpenSlide paints a larger region in parts, whose offsets it rounds.
const OPENSLIDE_PART: usize = 4096;

/// `x` and `y` are at level 0, and the size is at `level`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub slide: u32,
    pub x: u32,
    pub y: u32,
    pub level: u16,
    pub width: u16,
    pub height: u16,
    /// Whether the regions just before or after it need some of the same tiles.
    pub shares_tiles: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub direct: bool,
    pub snap: bool,
    pub background: Option<[u8; 3]>,
    pub budget: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { direct: true, snap: false, background: None, budget: 256 << 20 }
    }
}

impl Options {
    /// The region's tiles and its area among them, if the direct path gives OpenSlide's bytes for it.
    pub(super) fn locate<'a>(&self, info: &'a Info, region: &Region) -> Option<(&'a Tiles, Rect)> {
        let (level, width, height) =
            (usize::from(region.level), usize::from(region.width), usize::from(region.height));
        let tiles = info.tiles[level].as_ref().filter(|_| self.direct)?;
        let [x, y] = [region.x, region.y].map(|start| f64::from(start) / info.levels[level].downsample);
        let exact =
            x.fract() == 0.0 && y.fract() == 0.0 && (level == 0 || width.max(height) <= OPENSLIDE_PART);
        (exact || self.snap)
            .then_some((tiles, Rect { x: x.round() as usize, y: y.round() as usize, width, height }))
    }
}

/// A tile, which the first worker to want it decodes while any others wait.
type Tile = Arc<OnceLock<Option<Canvas>>>;

struct Open {
    files: LruCache<u32, Arc<File>>,
    handles: LruCache<u32, Arc<OpenSlide>>,
    /// By slide, level and index, each with its bytes.
    tiles: LruCache<(u32, u16, usize), (Tile, usize)>,
    tile_bytes: usize,
}

impl Open {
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
}

pub(super) struct Pool {
    /// Each slide, with the counts of its regions that went the direct way and OpenSlide's.
    slides: Vec<(Arc<Info>, [AtomicU64; 2])>,
    options: Options,
    open: Mutex<Open>,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl Pool {
    pub(super) fn new(slides: Vec<Arc<Info>>, options: Options) -> Self {
        let any_direct = options.direct && slides.iter().any(|info| info.tiles.iter().any(Option::is_some));
        let handles = (options.budget / HANDLE_BYTES / if any_direct { 2 } else { 1 }).min(MOST_HANDLES);
        let at_least_one =
            |count: usize| std::num::NonZero::new(count).unwrap_or(std::num::NonZero::<usize>::MIN);
        let (files, handles) = (
            LruCache::new(at_least_one(MOST_FILES.min(storage::descriptor_share()))),
            LruCache::new(at_least_one(handles)),
        );
        let open = Mutex::new(Open { files, handles, tiles: LruCache::unbounded(), tile_bytes: 0 });
        Self {
            slides: slides.into_iter().map(|info| (info, Default::default())).collect(),
            options,
            open,
            hits: 0.into(),
            misses: 0.into(),
        }
    }

    pub(super) fn info(&self, slide: u32) -> &Info {
        &self.slides[slide as usize].0
    }

    /// `stream` and `spare` are scratch memory.
    pub(super) fn read(
        &self,
        region: &Region,
        stream: &mut Vec<u8>,
        spare: &mut Canvas,
        out: &mut Canvas,
    ) -> Result<()> {
        let (info, served) = &self.slides[region.slide as usize];
        let background = self.options.background.unwrap_or(info.background);
        let direct = self.read_direct(region, pixel(background), stream, spare, out).is_some();
        served[usize::from(!direct)].fetch_add(1, Relaxed);
        if !direct {
            let bytes = self.read_openslide(region).map_err(|e| e.at(&info.path))?;
            for (to, &[b, g, r, alpha]) in
                out.reshape(region.width.into(), region.height.into()).iter_mut().zip(bytes.as_chunks().0)
            {
                // The colours are premultiplied.
                let over = |c: usize| {
                    [r, g, b][c].saturating_add(
                        ((u32::from(background[c]) * u32::from(255 - alpha) + 127) / 255) as u8,
                    )
                };
                *to = pixel(array::from_fn(over));
            }
        }
        Ok(())
    }

    fn read_direct(
        &self,
        region: &Region,
        background: Pixel,
        stream: &mut Vec<u8>,
        spare: &mut Canvas,
        out: &mut Canvas,
    ) -> Option<()> {
        let info = self.info(region.slide);
        let ((tiles, area), level) =
            (self.options.locate(info, region)?, info.levels[usize::from(region.level)]);
        let (right, bottom) =
            ((area.x + area.width).min(level.width), (area.y + area.height).min(level.height));
        let pixels = out.reshape(area.width, area.height);
        if (right, bottom) != (area.x + area.width, area.y + area.height) {
            pixels.fill(background);
        }
        if right <= area.x || bottom <= area.y {
            return Some(());
        }
        let file = self.file(region.slide)?;
        // Last tile first: on a grid that one is new, and another worker may be decoding the rest.
        for row in (area.y / tiles.height..bottom.div_ceil(tiles.height)).rev() {
            for column in (area.x / tiles.width..right.div_ceil(tiles.width)).rev() {
                let (left, top, index) =
                    (column * tiles.width, row * tiles.height, row * tiles.across + column);
                let (x, y) = (area.x.max(left), area.y.max(top));
                let wanted = Rect {
                    x: x - left,
                    y: y - top,
                    width: right.min(left + tiles.width) - x,
                    height: bottom.min(top + tiles.height) - y,
                };
                if let Some(tile) = self.tile(region, index, tiles) {
                    let decode = || {
                        let mut whole = Canvas::default();
                        tiles.decode(&file, index, None, stream, &mut whole).map(|_| whole)
                    };
                    out.paste(x - area.x, y - area.y, tile.get_or_init(decode).as_ref()?, wanted);
                } else if wanted == Rect::sized(tiles.width, tiles.height)
                    && (area.width, area.height) == (tiles.width, tiles.height)
                {
                    tiles.decode(&file, index, None, stream, out)?;
                } else {
                    let held = tiles.decode(&file, index, Some(wanted), stream, spare)?;
                    out.paste(
                        x - area.x,
                        y - area.y,
                        spare,
                        Rect { x: wanted.x - held.x, y: wanted.y - held.y, ..wanted },
                    );
                }
            }
        }
        Some(())
    }

    /// The tile's place in the cache, if it has one or deserves one. A cropped decode is cheaper
    /// than a whole one, so only a tile that neighbours will need may push out another.
    fn tile(&self, region: &Region, index: usize, tiles: &Tiles) -> Option<Tile> {
        let (key, bytes) =
            ((region.slide, region.level, index), tiles.width * tiles.height * size_of::<Pixel>() + 256);
        let mut open = lock(&self.open);
        if let Some((tile, _)) = open.tiles.get(&key) {
            self.hits.fetch_add(1, Relaxed);
            return Some(tile.clone());
        }
        self.misses.fetch_add(1, Relaxed);
        let room = self.options.budget.checked_sub(bytes)?;
        if region.shares_tiles {
            open.evict_down_to(room);
        }
        (open.bytes() <= room).then(|| {
            open.tile_bytes += bytes;
            open.tiles.get_or_insert(key, || (Tile::default(), bytes)).0.clone()
        })
    }

    fn file(&self, slide: u32) -> Option<Arc<File>> {
        if let Some(file) = lock(&self.open).files.get(&slide) {
            return Some(file.clone());
        }
        let file = Arc::new(File::open(&self.info(slide).path).ok()?);
        lock(&self.open).files.put(slide, file.clone());
        Some(file)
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
        let pooled = lock(&self.open).handles.get(&slide).cloned();
        if let Some(handle) = pooled {
            if let Ok(bytes) = handle.read_region(&request) {
                return Ok(bytes);
            }
            lock(&self.open).handles.pop(&slide);
        }
        let handle = open_handle(&self.info(slide).path)?;
        let bytes = handle.read_region(&request).map_err(|e| {
            failure(
                &self.info(slide).path,
                format!("the patch at ({x}, {y}) of level {level} cannot be read: {e}"),
            )
        })?;
        let mut open = lock(&self.open);
        let closed = open.handles.push(slide, Arc::new(handle));
        open.evict_down_to(self.options.budget);
        drop(open);
        drop(closed);
        Ok(bytes)
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        (stats.cache_hits, stats.cache_misses, stats.cache_bytes) =
            (self.hits.load(Relaxed), self.misses.load(Relaxed), lock(&self.open).bytes());
        let served = |(info, [direct, openslide]): &(Arc<Info>, [AtomicU64; 2])| SlideStats {
            path: info.path.clone(),
            direct: direct.load(Relaxed),
            openslide: openslide.load(Relaxed),
        };
        stats.slides = self.slides.iter().map(served).collect();
    }
}
