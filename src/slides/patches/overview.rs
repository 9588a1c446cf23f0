//! Patches or scores drawn over a slide's thumbnail.

use std::array;

use super::set::{PatchSet, extent};
use crate::error::{Result, require};
use crate::parallel;
use crate::pixels::Picture;
use crate::pixels::canvas::Rect;
use crate::slides::file::thumbnail;

impl PatchSet {
    /// The outlines of one slide's patches over its [`thumbnail`](crate::slides::Slide::thumbnail). The patches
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
                *sum += scores[id];
                *count += 1.0;
            }
        }
        for (pixel, [sum, count]) in picture.pixels_mut().iter_mut().zip(sums).filter(|(_, sum)| sum[1] > 0.0)
        {
            let middle = [255.0, 240.0, 120.0];
            let away = 2.0 * sum / count - 1.0;
            let end = if away < 0.0 { [30.0, 80.0, 220.0] } else { [220.0, 20.0, 20.0] };
            *pixel = array::from_fn(|c| {
                (0.4 * f32::from(pixel[c]) + 0.6 * (middle[c] + (end[c] - middle[c]) * away.abs())) as u8
            });
        }
        Ok(picture)
    }

    /// The thumbnail, and the id and area in it of each of the slide's patches.
    fn boxes(&self, number: usize, longest: usize) -> Result<(Picture, Vec<(usize, Rect)>)> {
        self.require_slide(number)?;
        let info = self.info(number)?;
        let picture = thumbnail(&info, longest, parallel::cores())?;
        let base = info.levels[0];
        let span = |start: usize, len: f64, whole: usize, shown: usize| {
            let [from, to] = [start as f64, start as f64 + len]
                .map(|edge| ((edge * shown as f64 / whole as f64).round() as usize).min(shown));
            (from, (to - from).max(1).min(shown - from))
        };
        let mut boxes = Vec::new();
        for (id, patch) in self.patches().enumerate().filter(|(_, patch)| patch.slide == number) {
            let [across, down] = extent(&info, &patch).map_err(|e| self.blame(id, e))?;
            let (x, width) = span(patch.x, across, base.width, picture.width());
            let (y, height) = span(patch.y, down, base.height, picture.height());
            boxes.push((id, Rect { x, y, width, height }));
        }
        Ok((picture, boxes))
    }
}

fn cells(area: Rect) -> impl Iterator<Item = (usize, usize)> {
    (area.y..area.y + area.height).flat_map(move |y| (area.x..area.x + area.width).map(move |x| (x, y)))
}
