//! An area of a slide, and the tiles that it lies on.

use std::ops::Range;

use super::direct::Tiles;
use super::info::Info;
use crate::error::{Result, require};
use crate::pixels::canvas::Rect;
use crate::pixels::check_size;
use crate::pixels::jpeg::JpegDecoder;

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

impl Region {
    /// A region that is within the limits, and on a level that exists.
    pub(super) fn new(
        info: &Info,
        slide: u32,
        [x, y]: [usize; 2],
        level: usize,
        [width, height]: [usize; 2],
    ) -> Result<Self> {
        info.level(level)?;
        check_size("size to read from the slide", width)?;
        check_size("size to read from the slide", height)?;
        require!(x.max(y) <= u32::MAX as usize, "the position ({x}, {y}) is over the limit of {}", u32::MAX);
        Ok(Self {
            slide,
            x: x as u32,
            y: y as u32,
            level: level as u16,
            width: width as u16,
            height: height as u16,
            shares_tiles: false,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct ReadOptions {
    pub direct: bool,
    pub snap: bool,
    pub jpeg: JpegDecoder,
    pub background: Option<[u8; 3]>,
    pub budget: usize,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { direct: true, snap: false, jpeg: JpegDecoder::default(), background: None, budget: 256 << 20 }
    }
}

impl ReadOptions {
    /// The region among its level's tiles, if the direct path gives OpenSlide's bytes for it.
    pub(super) fn locate<'a>(&self, info: &'a Info, region: &Region) -> Option<Located<'a>> {
        let [number, width, height] = [region.level, region.width, region.height].map(usize::from);
        let tiles = info.tiles[number].as_ref().filter(|_| self.direct)?;
        let level = info.levels[number];
        let [x, y] = [region.x, region.y].map(|start| f64::from(start) / level.downsample);
        let is_on_pixels = x.fract() == 0.0 && y.fract() == 0.0;
        let is_exact = is_on_pixels && (number == 0 || width.max(height) <= OPENSLIDE_PART);
        if !is_exact && !self.snap {
            return None;
        }
        let area = Rect { x: x.round() as usize, y: y.round() as usize, width, height };
        let scanned = Rect {
            width: width.min(level.width.saturating_sub(area.x)),
            height: height.min(level.height.saturating_sub(area.y)),
            ..area
        };
        Some(Located { tiles, area, scanned })
    }
}

/// A region in the pixels of its level.
#[derive(Clone, Copy)]
pub(super) struct Located<'a> {
    pub tiles: &'a Tiles,
    pub area: Rect,
    /// The part of the area that lies on the slide, which may be empty.
    pub scanned: Rect,
}

/// What one tile gives to a region.
pub(super) struct TilePart {
    pub tile: usize,
    /// The area of the tile.
    pub wanted: Rect,
    /// Where that goes in the region.
    pub x: usize,
    pub y: usize,
}

impl Located<'_> {
    /// The columns and the rows of its tiles.
    fn spans(&self) -> [Range<usize>; 2] {
        let Rect { x, y, width, height } = self.scanned;
        let span = |start: usize, len: usize, side: usize| {
            if len == 0 { 0..0 } else { start / side..(start + len).div_ceil(side) }
        };
        [span(x, width, self.tiles.width), span(y, height, self.tiles.height)]
    }

    pub(super) fn shares_a_tile_with(&self, other: &Self) -> bool {
        let overlap = |(a, b): (Range<usize>, Range<usize>)| a.start < b.end && b.start < a.end;
        std::ptr::eq(self.tiles, other.tiles) && self.spans().into_iter().zip(other.spans()).all(overlap)
    }

    /// Last tile first: on a grid that one is new, and another worker may be decoding the rest.
    pub(super) fn pieces(self) -> impl Iterator<Item = TilePart> {
        let [columns, rows] = self.spans();
        rows.rev().flat_map(move |row| columns.clone().rev().map(move |column| self.piece(column, row)))
    }

    fn piece(&self, column: usize, row: usize) -> TilePart {
        let Self { tiles, scanned, .. } = self;
        let left = column * tiles.width;
        let top = row * tiles.height;
        let x = scanned.x.max(left);
        let y = scanned.y.max(top);
        let width = (scanned.x + scanned.width).min(left + tiles.width) - x;
        let height = (scanned.y + scanned.height).min(top + tiles.height) - y;
        TilePart {
            tile: row * tiles.across + column,
            wanted: Rect { x: x - left, y: y - top, width, height },
            x: x - scanned.x,
            y: y - scanned.y,
        }
    }
}
