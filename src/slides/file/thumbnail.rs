//! A slide at low resolution.

use std::array;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::direct::Tiles;
use super::info::Info;
use super::level::Level;
use super::region::{ReadOptions, Region};
use super::region_reader::RegionReader;
use super::slide::Slide;
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::parallel;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::wide::vectorised;
use crate::pixels::canvas::{Canvas, Rect, pixel};
use crate::pixels::{Filter, Picture, check_size};
use crate::storage::{FetchLimits, Requests};

/// A level is read in blocks of this side, so that memory is bounded even for a slide with no coarse level.
const BLOCK: usize = 1024;
/// A block that cannot be read is halved down to this side.
const SMALLEST_BLOCK: usize = 64;
/// The most pixels along a side that are summed into one, so that 32 bits hold the sum.
const WIDEST_CELL: usize = 2048;
const MOST_FAILED_READS: usize = 10_000;
/// The colour of an area that no level can give. It is saturated and so counts as tissue, which means that the
/// patches there are tried, and named if they fail.
const UNREADABLE: [u8; 3] = [255, 0, 255];

impl Slide {
    /// The whole slide, with a longer side of at most `longest` pixels. It is averaged from the best
    /// level on all cores, in bounded memory. Where that is damaged a finer one serves, with a warning, and what
    /// is damaged in all of them is magenta.
    pub fn thumbnail(&self, longest: usize) -> Result<Picture> {
        thumbnail(&self.info, longest, parallel::cores())
    }
}

pub(crate) fn thumbnail(info: &Arc<Info>, longest: usize, threads: usize) -> Result<Picture> {
    check_size("thumbnail's size", longest)?;
    let longer_side = |level: &Level| level.width.max(level.height);
    let number = info.levels.iter().rposition(|level| longer_side(level) >= longest).unwrap_or(0);
    let level = info.levels[number];
    let size_for = |longest: usize| {
        [level.width, level.height].map(|len| (len * longest / longer_side(&level)).clamp(1, len))
    };
    let [width, height] = size_for(longest.max(longer_side(&level).div_ceil(WIDEST_CELL)));
    let snap = info.tiles[number].as_ref().is_some_and(Tiles::snap_in_thumbnails);
    let options = ReadOptions { snap, budget: 0, ..ReadOptions::default() };
    let reader = RegionReader::new(vec![info.clone()], options, FetchLimits::OFF);
    let shrinking =
        Shrinking { reader, number, level, width, height, failed_reads: 0.into(), good_reads: 0.into() };
    let mut picture = Picture::from_fn(width, height, |_, _| [0; 3]);
    let rows_in_band = (BLOCK * height / level.height).max(1);
    let bands = picture.pixels_mut().chunks_mut(rows_in_band * width).enumerate();
    let outcomes = parallel::map(threads, bands, |(band, out)| shrinking.average(band * rows_in_band, out));
    outcomes.into_iter().collect::<Result<()>>()?;
    if shrinking.good_reads.into_inner() == 0 {
        return Err(Error::data("none of the slide's tiles can be read").at(&info.path));
    }
    if shrinking.failed_reads.into_inner() > 0 {
        warning!(
            "{}: level {number} has damaged tiles, which its thumbnail does without",
            info.path.display()
        );
    }
    if [width, height] == size_for(longest) {
        return Ok(picture);
    }
    Scratch::with(|scratch| {
        scratch.image.set_rgb(width, height, picture.pixels().as_flattened());
        scratch.stretch(size_for(longest).into(), Filter::Bilinear);
        Ok(Picture::of(&scratch.image))
    })
}

/// The work of averaging the level with this `number` down to `width` by `height` pixels.
struct Shrinking {
    reader: RegionReader,
    number: usize,
    level: Level,
    width: usize,
    height: usize,
    failed_reads: AtomicUsize,
    good_reads: AtomicUsize,
}

impl Shrinking {
    /// Makes whole rows of the thumbnail, from the level's rows that fall into them.
    fn average(&self, first_row: usize, out: &mut [[u8; 3]]) -> Result<()> {
        let Self { level, width, height, .. } = *self;
        let [top, bottom] =
            [first_row, first_row + out.len() / width].map(|row| (row * level.height).div_ceil(height));

        let mut blocks = Vec::new();
        for y in (top..bottom).step_by(BLOCK) {
            let block = |x| Rect { x, y, width: BLOCK.min(level.width - x), height: BLOCK.min(bottom - y) };
            blocks.extend((0..level.width).step_by(BLOCK).map(block));
        }
        Scratch::with(|scratch| {
            // The sums borrow a scratch canvas, because allocating them afresh would take longer than adding does.
            let mut memory = std::mem::take(&mut scratch.decoded);
            let (sums, _) = memory.reshape(4, out.len()).as_chunks_mut();
            sums.fill([0; 4]);
            while let Some(block) = blocks.pop() {
                if !self.read(block, self.number, scratch)? {
                    if block.width.max(block.height) > SMALLEST_BLOCK {
                        blocks.extend(halves(block));
                        continue;
                    }
                    self.read_from_below(block, scratch)?;
                }
                let columns: Vec<_> =
                    (block.x..block.x + block.width).map(|x| x * width / level.width).collect();
                let row_start = |row| ((block.y + row) * height / level.height - first_row) * width;
                add(&scratch.image, &columns, row_start, sums);
            }
            divide(sums, out);
            scratch.decoded = memory;
            Ok(())
        })
    }

    /// Reads the area of a block from the level `from` into `scratch.image`. Returns false if it is damaged there.
    fn read(&self, block: Rect, from: usize, scratch: &mut Scratch) -> Result<bool> {
        let info = self.reader.info(0);
        let corner = [block.x, block.y].map(|start| (start as f64 * self.level.downsample).round() as usize);
        let ratio = self.level.downsample / info.levels[from].downsample;
        let size = [block.width, block.height].map(|len| (len as f64 * ratio).round() as usize);
        // At a much finer level, the block may be larger than one read allows.
        let Ok(region) = Region::new(info, 0, corner, from, size) else { return Ok(false) };
        match self.reader.read(&region, &Requests::default(), scratch) {
            Ok(()) => {
                self.good_reads.fetch_add(1, Relaxed);
                scratch.stretch((block.width, block.height), Filter::Bilinear);
                Ok(true)
            }
            Err(error) if !error.is_skippable() => Err(error),
            Err(_) if self.failed_reads.fetch_add(1, Relaxed) < MOST_FAILED_READS => Ok(false),
            Err(error) => Err(error.context("too many tiles are damaged to make a thumbnail")),
        }
    }

    /// Takes a damaged block from the nearest finer level at which it can be read.
    fn read_from_below(&self, block: Rect, scratch: &mut Scratch) -> Result<()> {
        for from in (0..self.number).rev() {
            if self.read(block, from, scratch)? {
                return Ok(());
            }
        }
        scratch.image.reshape(block.width, block.height).fill(pixel(UNREADABLE));
        Ok(())
    }
}

fn halves(block: Rect) -> [Rect; 2] {
    let Rect { x, y, width, height } = block;
    if width > height {
        [Rect { width: width / 2, ..block }, Rect { x: x + width / 2, width: width.div_ceil(2), ..block }]
    } else {
        [
            Rect { height: height / 2, ..block },
            Rect { y: y + height / 2, height: height.div_ceil(2), ..block },
        ]
    }
}

/// Adds each pixel's red, green, blue and 1 to the cell that it falls into.
fn add(block: &Canvas, columns: &[usize], row_start: impl Fn(usize) -> usize, sums: &mut [[u32; 4]]) {
    for (y, row) in block.pixels().chunks_exact(block.width).enumerate() {
        let sums = &mut sums[row_start(y)..];
        vectorised(
            #[inline(always)]
            || {
                for (&pixel, &column) in row.iter().zip(columns) {
                    let terms = (pixel & 0xFF_FFFF | 1 << 24).to_le_bytes();
                    let cell = &mut sums[column];
                    *cell = array::from_fn(|c| cell[c] + u32::from(terms[c]));
                }
            },
        );
    }
}

fn divide(sums: &[[u32; 4]], out: &mut [[u8; 3]]) {
    for (to, &[r, g, b, count]) in out.iter_mut().zip(sums) {
        // The extra half keeps a whole quotient whole, whichever way the reciprocal was rounded.
        let rounding = f64::from(count / 2) + 0.5;
        let reciprocal = 1.0 / f64::from(count.max(1));
        *to = [r, g, b].map(|sum| ((f64::from(sum) + rounding) * reciprocal) as u8);
    }
}
