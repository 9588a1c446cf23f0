//! A patch's surroundings, which may reach past the slide's corner.

use super::file::{Info, Region, Tolerance};
use crate::error::{Result, require};
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::{Pixel, Rect};
use crate::pixels::check_size;

const MOST_SCALES: usize = 16;

pub(super) fn check_scales(scales: &[f64]) -> Result<()> {
    require!(scales.len() <= MOST_SCALES, "{} scales are over the limit of {MOST_SCALES}", scales.len());
    require!(
        scales.iter().all(|scale| (1.0..=1024.0).contains(scale)),
        "the scales are {scales:?}, but each must be from 1 to 1024"
    );
    Ok(())
}

/// A region, with the pixels of background to its left and above it.
#[derive(Clone, Copy)]
pub(super) struct Surroundings {
    pub region: Region,
    margin: [usize; 2],
}

impl Surroundings {
    /// `scale` times the patch's side about its centre, from the best level for `output`.
    pub(super) fn of(
        patch: Region,
        scale: f64,
        info: &Info,
        output: (usize, usize),
        tolerance: Tolerance,
    ) -> Result<Self> {
        if scale == 1.0 {
            return Ok(Self { region: patch, margin: [0; 2] });
        }
        let extent = patch.extent(info).map(|len| len * scale);
        let centre = patch.centre(info);
        let (level, width) = info.fit(output.0, extent[0] / output.0 as f64, tolerance);
        let height = (width as f64 * extent[1] / extent[0]).round() as usize;
        check_size("size to read from the slide for a scale", width.max(height))?;
        let downsample = info.levels[level].downsample;
        let start =
            [centre[0] - width as f64 * downsample / 2.0, centre[1] - height as f64 * downsample / 2.0];
        let margin = start.map(|start| (-start / downsample).round() as usize);
        let corner = start.map(|start| start.round() as usize);
        let region = Region::new(info, patch.slide, corner, level, [width - margin[0], height - margin[1]])?;
        Ok(Self { region: Region { shares_tiles: true, ..region }, margin })
    }

    /// Adds the margin to the region's pixels in `scratch.image`.
    pub(super) fn pad(&self, background: Pixel, scratch: &mut Scratch) {
        let [left, top] = self.margin;
        if left + top > 0 {
            let Scratch { image, spare, .. } = scratch;
            std::mem::swap(image, spare);
            image.reshape(left + spare.width, top + spare.height).fill(background);
            image.paste(left, top, spare, Rect::sized(spare.width, spare.height));
        }
    }
}
