//! A slide at low resolution: its thumbnail, and patches or scores drawn over it.

use std::array;

use rayon::prelude::*;

use super::pool::{Options, Pool};
use super::resolve::extent;
use super::{PatchSet, Slide, slide};
use crate::error::{Result, require};
use crate::pixels::canvas::{Canvas, Rect, rgb};
use crate::pixels::scratch::Scratch;
use crate::pixels::{Picture, check_size};

/// A level is read in squares of this side, so that one with no pyramid above it fits in memory.
const BLOCK: usize = 1024;

impl Slide {
    /// The whole slide, with a longer side of at most `longest` pixels. It is averaged from the best
    /// level on all cores, in bounded memory.
    pub fn thumbnail(&self, longest: usize) -> Result<Picture> {
        check_size("thumbnail's size", longest)?;
        let (info, side) = (&*self.info, |level: &super::Level| level.width.max(level.height));
        let number = info.levels.iter().rposition(|level| side(level) >= longest).unwrap_or(0);
        let level = info.levels[number];
        let [width, height] =
            [level.width, level.height].map(|len| (len * longest / side(&level)).clamp(1, len));
        let pool =
            Pool::new(vec![self.info.clone()], Options { snap: true, budget: 0, ..Options::default() });

        // Each task makes whole rows of the thumbnail, from the level's rows that fall into them.
        let (mut picture, band) =
            (Picture::from_fn(width, height, |_, _| [0; 3]), (BLOCK * height / level.height).max(1));
        let average = |(task, out): (usize, &mut [[u8; 3]])| {
            let [top, bottom] = [task * band, task * band + out.len() / width]
                .map(|row| (row * level.height).div_ceil(height));
            let mut sums = vec![[0u64; 4]; out.len()];
            for (y, x) in (top..bottom)
                .step_by(BLOCK)
                .flat_map(|y| (0..level.width).step_by(BLOCK).map(move |x| (y, x)))
            {
                let corner = [x, y].map(|start| (start as f64 * level.downsample).round() as usize);
                let region = slide::region(
                    info,
                    0,
                    corner,
                    number,
                    [BLOCK.min(level.width - x), BLOCK.min(bottom - y)],
                )?;
                let columns: Vec<_> =
                    (x..x + usize::from(region.width)).map(|x| x * width / level.width).collect();
                Scratch::with(|Scratch { file, spare, decoded, .. }| {
                    pool.read(&region, file, spare, decoded)?;
                    add(
                        decoded,
                        &columns,
                        |row| ((y + row) * height / level.height - task * band) * width,
                        &mut sums,
                    );
                    Result::<()>::Ok(())
                })?;
            }
            out.iter_mut().zip(sums).for_each(|(to, sum)| {
                *to = array::from_fn(|c| ((sum[c] + sum[3] / 2) / sum[3].max(1)) as u8)
            });
            Ok(())
        };
        let tasks = picture.pixels_mut().par_chunks_mut(band * width).enumerate();
        tasks.map(average).collect::<Vec<Result<()>>>().into_iter().collect::<Result<()>>()?;
        Ok(picture)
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

impl PatchSet {
    /// The outlines of one slide's patches over its [`thumbnail`](Slide::thumbnail). The patches
    /// need sizes of their own, as a grid's have.
    pub fn preview(&self, slide: usize, longest: usize) -> Result<Picture> {
        let (mut picture, boxes) = self.boxes(slide, longest)?;
        let width = picture.width();
        for (_, area) in boxes {
            let is_edge = |&(x, y): &(usize, usize)| {
                x == area.x || y == area.y || x + 1 == area.x + area.width || y + 1 == area.y + area.height
            };
            cells(area).filter(is_edge).for_each(|(x, y)| picture.pixels_mut()[y * width + x] = [0, 130, 40]);
        }
        Ok(picture)
    }

    /// As [`preview`](Self::preview), with each patch tinted by its score: blue at 0, through yellow,
    /// to red at 1. There is one score for each patch of the set, NaN draws nothing, and
    /// overlapping scores are averaged.
    pub fn heat_map(&self, slide: usize, scores: &[f32], longest: usize) -> Result<Picture> {
        require!(scores.len() == self.len(), "there are {} scores for {} patches", scores.len(), self.len());
        let outside = scores.iter().find(|score| **score < 0.0 || **score > 1.0);
        require!(outside.is_none(), "scores must be from 0 to 1, but one is {}", outside.unwrap_or(&0.0));
        let (mut picture, boxes) = self.boxes(slide, longest)?;
        let mut sums = vec![[0.0; 2]; picture.pixels().len()];
        for (id, area) in boxes.into_iter().filter(|(id, _)| !scores[*id].is_nan()) {
            for (x, y) in cells(area) {
                let [sum, count] = &mut sums[y * picture.width() + x];
                (*sum, *count) = (*sum + scores[id], *count + 1.0);
            }
        }
        for (pixel, [sum, count]) in picture.pixels_mut().iter_mut().zip(sums).filter(|(_, sum)| sum[1] > 0.0)
        {
            let (middle, away) = ([255.0, 240.0, 120.0], 2.0 * sum / count - 1.0);
            let end = if away < 0.0 { [30.0, 80.0, 220.0] } else { [220.0, 20.0, 20.0] };
            *pixel = array::from_fn(|c| {
                (0.4 * f32::from(pixel[c]) + 0.6 * (middle[c] + (end[c] - middle[c]) * away.abs())) as u8
            });
        }
        Ok(picture)
    }

    /// The thumbnail, and the id and area in it of each of the slide's patches.
    fn boxes(&self, number: usize, longest: usize) -> Result<(Picture, Vec<(usize, Rect)>)> {
        require!(
            number < self.slides.len(),
            "there is no slide {number}, but only {} slides",
            self.slides.len()
        );
        let slide = Slide::open(&self.slides[number])?;
        let (picture, base) = (slide.thumbnail(longest)?, slide.levels()[0]);
        let span = |start: usize, len: f64, whole: usize, shown: usize| {
            let [from, to] = [start as f64, start as f64 + len]
                .map(|edge| ((edge * shown as f64 / whole as f64).round() as usize).min(shown));
            (from, (to - from).max(1).min(shown - from))
        };
        let place = |(id, patch): (usize, super::Patch)| {
            let [across, down] = extent(&slide.info, &patch).map_err(|e| self.blame(id, e))?;
            let ((x, width), (y, height)) = (
                span(patch.x, across, base.width, picture.width()),
                span(patch.y, down, base.height, picture.height()),
            );
            Ok((id, Rect { x, y, width, height }))
        };
        let boxes = self
            .patches()
            .enumerate()
            .filter(|(_, patch)| patch.slide == number)
            .map(place)
            .collect::<Result<_>>()?;
        Ok((picture, boxes))
    }
}

fn cells(area: Rect) -> impl Iterator<Item = (usize, usize)> {
    (area.y..area.y + area.height).flat_map(move |y| (area.x..area.x + area.width).map(move |x| (x, y)))
}
