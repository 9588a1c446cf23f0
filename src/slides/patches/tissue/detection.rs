//! Telling tissue from glass in a thumbnail.

use super::bitmap::Bitmap;
use super::map::TissueMap;
use super::pen::is_pen;
use crate::pixels::Picture;

/// Otsu's method always finds two classes, even on bare glass or a slide that is all tissue. So
/// its threshold on saturation is held to where glass really ends and pale tissue begins.
const THRESHOLDS: (u8, u8) = (16, 40);
/// The width, in pixels of the thumbnail, of the pale rim that is removed with a pen's stroke.
const PEN_RIM: usize = 2;
/// Breaks of up to twice so many pixels in the wall around a hole are closed, so that fat counts as enclosed.
const WALL_BREAK: usize = 3;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TissueDetector {
    pub threshold: Option<u8>,
    /// The area of the largest hole that is filled, as a number of patches.
    pub largest_hole: f64,
    pub removes_pen: bool,
}

impl TissueDetector {
    /// `patch_area` is in pixels of the thumbnail.
    pub(crate) fn run(self, thumbnail: &Picture, patch_area: f64) -> TissueMap {
        let width = thumbnail.width();
        let table: Vec<u8> = (0..=u16::MAX).map(|extremes| saturation(extremes.to_be_bytes())).collect();
        let look_up =
            |&[r, g, b]: &[u8; 3]| table[usize::from(u16::from_be_bytes([r.max(g).max(b), r.min(g).min(b)]))];
        let mut saturations: Vec<u8> = thumbnail.pixels().iter().map(look_up).collect();
        let pen = self.removes_pen.then(|| {
            let strokes =
                Bitmap { width, cells: thumbnail.pixels().iter().map(|&colour| is_pen(colour)).collect() };
            // Shrinking first removes specks, which are dark nuclei and red blood cells rather than pen.
            strokes.shrunk(1).grown(1 + PEN_RIM).cells
        });
        let under_pen = || pen.iter().flatten().enumerate().filter(|(_, is_pen)| **is_pen).map(|(at, _)| at);
        under_pen().for_each(|at| saturations[at] = 0);
        let threshold =
            self.threshold.unwrap_or_else(|| otsu(&saturations).clamp(THRESHOLDS.0, THRESHOLDS.1));
        let mut tissue =
            Bitmap { width, cells: saturations.iter().map(|&value| value > threshold).collect() };
        if self.largest_hole > 0.0 {
            tissue = tissue.grown(WALL_BREAK).filled(self.largest_hole * patch_area).shrunk(WALL_BREAK);
            under_pen().for_each(|at| tissue.cells[at] = false);
        }
        TissueMap::new(&tissue)
    }
}

/// A colour's saturation, from its highest and its lowest channel.
fn saturation(extremes: [u8; 2]) -> u8 {
    let [top, low] = extremes.map(u32::from);
    // Near black, such as an unscanned margin, noise alone is highly saturated.
    if top < 24 { 0 } else { (top.saturating_sub(low) * 255 / top) as u8 }
}

/// Otsu's threshold: the highest value of the lower class, in the split with the greatest variance between classes.
fn otsu(values: &[u8]) -> u8 {
    let mut counts = [0u32; 256];
    values.iter().for_each(|&value| counts[usize::from(value)] += 1);
    let histogram = counts.map(f64::from);
    let count = values.len() as f64;
    let sum = (0..=255).zip(histogram).map(|(value, frequency)| f64::from(value) * frequency).sum::<f64>();
    let mut below = 0.0;
    let mut sum_below = 0.0;
    let mut best = (0, 0.0);
    for (value, frequency) in (0..=255).zip(histogram) {
        below += frequency;
        sum_below += frequency * f64::from(value);
        let between = (sum * below - sum_below * count).powi(2) / (below * (count - below)).max(1.0);
        if between > best.1 {
            best = (value, between);
        }
    }
    best.0
}
