//! A regular grid of patches, kept where there is tissue.

use std::sync::Arc;

use super::set::Entry;
use super::{Patch, PatchSet, Slide};
use crate::error::{Result, require};
use crate::logging::warning;
use crate::pixels::{Picture, check_size};

const THUMBNAIL: usize = 2048;
const MOST_PATCHES: f64 = (1u64 << 26) as f64;
/// Otsu's method always finds two classes, even on bare glass or a slide that is all tissue. So
/// its threshold on saturation is held to where glass really ends and pale tissue begins.
const THRESHOLDS: (u8, u8) = (16, 40);

/// How slides are tiled. By default patches lie edge to edge at level 0, and are kept if a quarter
/// of them is tissue.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Grid {
    size: usize,
    stride: usize,
    level: usize,
    mpp: Option<f64>,
    min_tissue: f64,
}

impl Grid {
    /// Squares of `size` pixels.
    pub fn new(size: usize) -> Self {
        Self { size, stride: size, level: 0, mpp: None, min_tissue: 0.25 }
    }

    /// Tiles this level, in place of any mpp.
    pub fn level(self, level: usize) -> Self {
        Self { level, mpp: None, ..self }
    }

    /// Tiles at this many microns per pixel, in place of any level.
    pub fn mpp(self, mpp: f64) -> Self {
        Self { mpp: Some(mpp), ..self }
    }

    /// The distance between patches, in their own pixels.
    pub fn stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets the stride so that neighbours share this many of their pixels.
    pub fn overlap(self, overlap: usize) -> Self {
        self.stride(self.size.saturating_sub(overlap))
    }

    /// The share of a patch that must be tissue, by Otsu's threshold on a thumbnail's saturation.
    /// 0 keeps every patch, and reads no pixel.
    pub fn min_tissue(self, min_tissue: f64) -> Self {
        Self { min_tissue, ..self }
    }

    fn lay(&self, number: usize, slide: &Slide, entries: &mut Vec<Entry>) -> Result<()> {
        let info = &slide.info;
        let (level, read) = match self.mpp {
            Some(mpp) => info.fit(self.size, info.downsample_for(mpp, slide.given_mpp)?),
            None => (self.level, self.size),
        };
        let extent = read as f64 * info.level(level)?.downsample;
        let step = extent * self.stride as f64 / self.size as f64;
        let template = Patch {
            resize: (read != self.size).then_some(self.size),
            ..Patch::new(number, 0, 0).level(level).size(read)
        };
        Entry::new(template)?;
        // A downsample is a mean of two ratios, so a patch that fits its level may overhang by a hair.
        let count = |len: usize| {
            ((len as f64 + info.levels[level].downsample / 2.0 - extent) / step + 1.0).floor().max(0.0)
        };
        let columns = count(info.bounds.width);
        let rows = count(info.bounds.height);
        require!(
            columns * rows <= MOST_PATCHES,
            "a grid of {columns} x {rows} patches is over the limit of {MOST_PATCHES} a slide"
        );
        let tissue = (self.min_tissue > 0.0)
            .then(|| slide.thumbnail(THUMBNAIL).map(|picture| Tissue::new(&picture)))
            .transpose()?;
        let base = info.levels[0];
        let before = entries.len();
        for (row, column) in
            (0..rows as usize).flat_map(|row| (0..columns as usize).map(move |column| (row, column)))
        {
            let x = info.bounds.x + (column as f64 * step).round() as usize;
            let y = info.bounds.y + (row as f64 * step).round() as usize;
            let span = |start: usize, whole: usize| {
                [start as f64, start as f64 + extent].map(|edge| edge / whole as f64)
            };
            if tissue.as_ref().is_none_or(|tissue| {
                tissue.share(span(x, base.width), span(y, base.height)) >= self.min_tissue
            }) {
                entries.push(Entry::new(Patch { x, y, ..template })?);
            }
        }
        if entries.len() == before {
            warning!("{}: none of the grid's {} patches is kept", info.path.display(), columns * rows);
        }
        Ok(())
    }
}

impl PatchSet {
    /// The grid's patches on each slide, row by row. Only whole patches inside the scanned area count.
    pub fn grid(slides: &[Slide], grid: &Grid) -> Result<Self> {
        check_size("patch size", grid.size)?;
        require!(
            grid.stride > 0,
            "the stride must be above 0, and an overlap below the size of {}",
            grid.size
        );
        require!(
            (0.0..=1.0).contains(&grid.min_tissue),
            "the share of tissue is {}, but must be from 0 to 1",
            grid.min_tissue
        );
        let mut entries = Vec::new();
        for (number, slide) in slides.iter().enumerate() {
            grid.lay(number, slide, &mut entries).map_err(|e| e.at(slide.path()))?;
        }
        let (paths, mpps) = slides.iter().map(|slide| (slide.path().to_owned(), slide.given_mpp)).unzip();
        Ok(Self { slides: paths, mpps, entries: Arc::new(entries), ..Self::default() })
    }
}

/// The count of tissue pixels above and left of each corner of a thumbnail's pixels.
struct Tissue {
    width: usize,
    height: usize,
    counts: Vec<u32>,
}

impl Tissue {
    fn new(picture: &Picture) -> Self {
        let saturation = |&[r, g, b]: &[u8; 3]| {
            let top = u32::from(r.max(g).max(b));
            let low = u32::from(r.min(g).min(b));
            // Near black, such as an unscanned margin, noise alone is highly saturated.
            if top < 24 { 0 } else { ((top - low) * 255 / top) as u8 }
        };
        let saturations: Vec<u8> = picture.pixels().iter().map(saturation).collect();
        let threshold = otsu(&saturations).clamp(THRESHOLDS.0, THRESHOLDS.1);
        let width = picture.width();
        let height = picture.height();
        let mut counts = vec![0; (width + 1) * (height + 1)];
        for (y, row) in saturations.chunks(width).enumerate() {
            let mut in_row = 0;
            for (x, &saturation) in row.iter().enumerate() {
                in_row += u32::from(saturation > threshold);
                counts[(y + 1) * (width + 1) + x + 1] = counts[y * (width + 1) + x + 1] + in_row;
            }
        }
        Self { width, height, counts }
    }

    /// The share of tissue between edges that are given as fractions of the slide's sides.
    fn share(&self, across: [f64; 2], down: [f64; 2]) -> f64 {
        let cells = |[from, to]: [f64; 2], len: usize| {
            let from = ((from * len as f64).round() as usize).min(len - 1);
            (from, ((to * len as f64).round() as usize).clamp(from + 1, len))
        };
        let (left, right) = cells(across, self.width);
        let (top, bottom) = cells(down, self.height);
        let at = |x: usize, y: usize| self.counts[y * (self.width + 1) + x];
        f64::from(at(right, bottom) + at(left, top) - at(left, bottom) - at(right, top))
            / ((right - left) * (bottom - top)) as f64
    }
}

/// The value up to which the lower of two classes reaches, when they differ most.
fn otsu(values: &[u8]) -> u8 {
    let mut histogram = [0.0; 256];
    values.iter().for_each(|&value| histogram[usize::from(value)] += 1.0);
    let count = values.len() as f64;
    let sum = values.iter().map(|&value| f64::from(value)).sum::<f64>();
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
