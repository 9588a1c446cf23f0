//! A slide at low resolution.

use std::array;

use super::region::{ReadOptions, Region};
use super::region_reader::RegionReader;
use super::{Level, Slide};
use crate::error::Result;
use crate::parallel;
use crate::pixels::canvas::{Canvas, rgb};
use crate::pixels::scratch::Scratch;
use crate::pixels::{Picture, check_size};
use crate::storage::{FetchLimits, Requests};

/// A level is read in squares of this side, so that one with no pyramid above it fits in memory.
const BLOCK: usize = 1024;

impl Slide {
    /// The whole slide, with a longer side of at most `longest` pixels. It is averaged from the best
    /// level on all cores, in bounded memory.
    pub fn thumbnail(&self, longest: usize) -> Result<Picture> {
        check_size("thumbnail's size", longest)?;
        let longer_side = |level: &Level| level.width.max(level.height);
        let number = self.levels().iter().rposition(|level| longer_side(level) >= longest).unwrap_or(0);
        let level = self.levels()[number];
        let [width, height] =
            [level.width, level.height].map(|len| (len * longest / longer_side(&level)).clamp(1, len));
        let options = ReadOptions { snap: true, budget: 0, ..ReadOptions::default() };
        let reader = RegionReader::new(vec![self.info.clone()], options, FetchLimits::OFF);
        let shrinking = Shrinking { reader, number, level, width, height };

        let mut picture = Picture::from_fn(width, height, |_, _| [0; 3]);
        let rows_in_band = (BLOCK * height / level.height).max(1);
        let bands = picture.pixels_mut().chunks_mut(rows_in_band * width).enumerate();
        let outcomes = parallel::map(parallel::cores(), bands, |(band, out)| {
            shrinking.average(band * rows_in_band, out)
        });
        outcomes.into_iter().collect::<Result<()>>()?;
        Ok(picture)
    }
}

/// The level with this `number`, on its way to `width` by `height` pixels.
struct Shrinking {
    reader: RegionReader,
    number: usize,
    level: Level,
    width: usize,
    height: usize,
}

impl Shrinking {
    /// Makes whole rows of the thumbnail, from the level's rows that fall into them.
    fn average(&self, first_row: usize, out: &mut [[u8; 3]]) -> Result<()> {
        let Self { level, width, height, .. } = *self;
        let [top, bottom] =
            [first_row, first_row + out.len() / width].map(|row| (row * level.height).div_ceil(height));
        let mut sums = vec![[0u64; 4]; out.len()];
        for y in (top..bottom).step_by(BLOCK) {
            for x in (0..level.width).step_by(BLOCK) {
                let corner = [x, y].map(|start| (start as f64 * level.downsample).round() as usize);
                let size = [BLOCK.min(level.width - x), BLOCK.min(bottom - y)];
                let region = Region::new(self.reader.info(0), 0, corner, self.number, size)?;
                let columns: Vec<_> = (x..x + size[0]).map(|x| x * width / level.width).collect();
                let row_start = |row| ((y + row) * height / level.height - first_row) * width;
                Scratch::with(|scratch| {
                    self.reader.read(&region, &Requests::default(), scratch)?;
                    add(&scratch.image, &columns, row_start, &mut sums);
                    Result::<()>::Ok(())
                })?;
            }
        }
        for (to, [colour @ .., count]) in out.iter_mut().zip(sums) {
            *to = array::from_fn(|c| ((colour[c] + count / 2) / count.max(1)) as u8);
        }
        Ok(())
    }
}

/// Adds each pixel's red, green, blue and 1 to the cell that it falls into.
fn add(block: &Canvas, columns: &[usize], row_start: impl Fn(usize) -> usize, sums: &mut [[u64; 4]]) {
    for (y, row) in block.pixels().chunks_exact(block.width).enumerate() {
        let sums = &mut sums[row_start(y)..];
        for (&pixel, &column) in row.iter().zip(columns) {
            let [r, g, b] = rgb(pixel);
            sums[column].iter_mut().zip([r, g, b, 1]).for_each(|(sum, value)| *sum += u64::from(value));
        }
    }
}
