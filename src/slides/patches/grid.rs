//! A regular grid of patches, kept where there is tissue.

use super::set::{PackedPatch, Patch, PatchSet, SlideDetails};
use super::tissue::{TissueDetector, TissueMap};
use crate::error::{Result, require};
use crate::logging::warning;
use crate::order::Digest;
use crate::parallel;
use crate::pixels::canvas::Rect;
use crate::pixels::check_size;
use crate::slides::file::{Info, Slide, Tolerance, check_mpp, thumbnail};
use crate::sync::Turns;
use std::sync::Arc;

/// The longer side of the thumbnail in which tissue is found. Changing it would change every grid.
const THUMBNAIL: usize = 2048;
const MOST_PATCHES: f64 = (1u64 << 26) as f64;

/// How slides are tiled. By default patches lie edge to edge at level 0, and are kept if a quarter
/// of them is tissue.
///
/// See the [example of the module](crate::slides).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Grid {
    pub(crate) size: usize,
    pub(crate) stride: usize,
    is_stride_given: bool,
    /// Whether it covers all tissue to the edges of the slide, counting from its corner.
    covers: bool,
    level: Option<usize>,
    pub(crate) mpp: Option<f64>,
    pub(crate) tolerance: Tolerance,
    min_tissue: f64,
    detection: TissueDetector,
}

impl Grid {
    /// Squares of `size` pixels.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            stride: size,
            is_stride_given: false,
            covers: false,
            level: None,
            mpp: None,
            tolerance: Tolerance::DEFAULT,
            min_tissue: 0.25,
            detection: TissueDetector::default(),
        }
    }

    /// Tiles this level, in place of any mpp.
    pub fn level(self, level: usize) -> Self {
        Self { level: Some(level), mpp: None, ..self }
    }

    /// Tiles at this many microns per pixel, in place of any level.
    pub fn mpp(self, mpp: f64) -> Self {
        Self { mpp: Some(mpp), ..self }
    }

    /// As [`SlideReader::mpp_tolerance`](crate::slides::SlideReader::mpp_tolerance).
    pub fn mpp_tolerance(self, share: f64) -> Self {
        Self { tolerance: Tolerance(share), ..self }
    }

    /// The distance between patches, in their own pixels.
    pub fn stride(self, stride: usize) -> Self {
        Self { stride, is_stride_given: true, ..self }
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

    /// Counts as tissue what has a saturation above this, of 255, in place of Otsu's threshold. Pale stains
    /// want about 8.
    pub fn tissue_threshold(mut self, saturation: u8) -> Self {
        self.detection.threshold = Some(saturation);
        self
    }

    /// Counts as tissue each gap that it encloses, such as fat, up to the area of so many patches. `f64::INFINITY`
    /// fills all. The default is 0.
    pub fn fill_holes(mut self, patches: f64) -> Self {
        self.detection.largest_hole = patches;
        self
    }

    /// Whether green, blue, red and black pen is no tissue, nor what lies under it. It goes by colour, and is made
    /// for H&E: pools of blood and blue stains may go too. The default is no.
    pub fn remove_pen(mut self, remove: bool) -> Self {
        self.detection.removes_pen = remove;
        self
    }

    /// The grid for segmenting a slide. Unless its stride was given, neighbours share a quarter.
    pub(crate) fn covering(self) -> Self {
        let stride = if self.is_stride_given { self.stride } else { self.size - self.size / 4 };
        Self { covers: true, stride, min_tissue: self.min_tissue.min(f64::MIN_POSITIVE), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_size("patch size", self.size)?;
        let Self { size, stride, min_tissue, .. } = *self;
        let hole = self.detection.largest_hole;
        require!(stride > 0, "the stride must be above 0, and an overlap below the size of {size}");
        require!(
            (0.0..=1.0).contains(&min_tissue),
            "the share of tissue is {min_tissue}, but must be from 0 to 1"
        );
        require!(hole >= 0.0, "the largest hole to fill is {hole}, but must be 0 or more");
        self.mpp.map_or(Ok(()), check_mpp)?;
        self.tolerance.check()
    }

    pub(crate) fn digest(&self) -> Digest {
        let Self { size, stride, level, mpp, tolerance, min_tissue, detection, .. } = *self;
        let TissueDetector { threshold, largest_hole, removes_pen } = detection;
        let wholes =
            [size, stride, level.unwrap_or(0), threshold.map_or(256, usize::from), removes_pen.into()];
        let reals = [mpp.unwrap_or(0.0), tolerance.0, min_tissue, largest_hole];
        Digest::of(wholes.map(|whole| whole as u64).into_iter().chain(reals.map(f64::to_bits)))
    }

    /// The level to read, and a patch's side there.
    fn level_and_side(&self, info: &Info, given_mpp: Option<f64>) -> Result<(usize, usize)> {
        Ok(match self.mpp {
            Some(mpp) => info.fit(self.size, info.downsample_for(mpp, given_mpp)?, self.tolerance),
            None => (self.level.unwrap_or(0), self.size),
        })
    }

    /// The pixels of level 0 to one of a patch as it is delivered.
    pub(crate) fn scale(&self, info: &Info, given_mpp: Option<f64>) -> Result<f64> {
        let (level, side) = self.level_and_side(info, given_mpp)?;
        Ok(side as f64 * info.level(level)?.downsample / self.size as f64)
    }

    /// The patches of one slide, which is at position `number` in its set. The `count` slides of the set share the cores.
    pub(super) fn lay(
        &self,
        slide: &Slide,
        number: usize,
        count: usize,
    ) -> Result<(SlideDetails, Vec<PackedPatch>)> {
        let info = &slide.info;
        let (level, read) = self.level_and_side(info, slide.given_mpp)?;
        let downsample = info.level(level)?.downsample;
        let extent = read as f64 * downsample;
        let step = extent * self.stride as f64 / self.size as f64;
        let template = Patch {
            resize: (read != self.size).then_some(self.size),
            ..Patch::new(number, 0, 0).level(level).size(read)
        };
        PackedPatch::new(template)?;
        // A level's downsample is the mean of those of its two axes, so a patch that fits the level may seem to reach
        // just past the slide. Half a pixel of slack keeps it.
        let fitting = |len: usize| ((len as f64 + downsample / 2.0 - extent) / step + 1.0).floor().max(0.0);
        let covering = |len: usize| ((len as f64 - extent) / step + 1.0).ceil().max(1.0);
        let base = info.levels[0];
        let area = if self.covers { Rect::sized(base.width, base.height) } else { info.bounds };
        let [columns, rows] =
            [area.width, area.height].map(|len| if self.covers { covering(len) } else { fitting(len) });
        require!(
            columns * rows <= MOST_PATCHES,
            "a grid of {columns} x {rows} patches is over the limit of {MOST_PATCHES} a slide"
        );

        let details = SlideDetails {
            mpp: slide.given_mpp,
            info: Some(info.clone()),
            tissue: self.find_tissue(slide, extent, parallel::cores().div_ceil(count))?.map(Arc::new),
            min_tissue: self.min_tissue,
            is_scale_meant: self.level.is_some() || self.mpp.is_some(),
            ..SlideDetails::default()
        };
        let mut entries = Vec::new();
        for row in 0..rows as usize {
            let y = area.y + (row as f64 * step).round() as usize;
            for column in 0..columns as usize {
                let x = area.x + (column as f64 * step).round() as usize;
                if details.has_tissue(info, [x, y], [extent; 2]) {
                    entries.push(PackedPatch::new(Patch { x, y, ..template })?);
                }
            }
        }
        if entries.is_empty() {
            warning!("{}: none of the grid's {} patches is kept", info.path.display(), columns * rows);
        }
        Ok((details, entries))
    }

    /// `extent` is a patch's side at level 0.
    fn find_tissue(&self, slide: &Slide, extent: f64, threads: usize) -> Result<Option<TissueMap>> {
        let base = slide.levels()[0];
        let TissueDetector { threshold, largest_hole, removes_pen } = self.detection;
        let tunes_detection = threshold.is_some() || largest_hole > 0.0 || removes_pen;
        let path = slide.path().display();
        if self.min_tissue == 0.0 {
            if tunes_detection || slide.tissue_mask.is_some() {
                warning!("{path}: a least share of tissue of 0 keeps every patch, whatever is tissue");
            }
            return Ok(None);
        }
        if let Some(mask) = &slide.tissue_mask {
            if tunes_detection {
                warning!("{path}: its mask is taken as it is, with no threshold, filling or removal of pen");
            }
            return TissueMap::load(mask, base).map(Some);
        }
        let detect = || {
            let picture = thumbnail(&slide.info, THUMBNAIL, threads)
                .map_err(|e| e.context("no tissue can be found without a thumbnail"))?;
            let patch_side = extent * picture.width() as f64 / base.width as f64;
            Ok(Some(self.detection.run(&picture, patch_side * patch_side)))
        };
        // Where storage is slow many slides are tiled at once, and each thumbnail takes memory, so their number is
        // limited. More may run through OpenSlide, whose reads mostly wait, than directly, which mostly computes.
        static TURNS: Turns = Turns::new();
        let computing = 2 * parallel::cores();
        let is_direct = slide.info.tiles[0].is_some();
        TURNS.take(if is_direct { computing } else { computing.max(parallel::MOST_WAITING) }, detect)
    }
}

impl PatchSet {
    /// The grid's patches on each slide, row by row. Only whole patches inside the scanned area count.
    pub fn grid(slides: &[Slide], grid: &Grid) -> Result<Self> {
        grid.check()?;
        let lay = |(number, slide): (usize, &Slide)| {
            grid.lay(slide, number, slides.len()).map_err(|e| e.at(slide.path()))
        };
        let laid = parallel::try_map(parallel::cores().min(slides.len()), slides.iter().enumerate(), lay)?;
        Ok(Self::of_slides(slides.iter().map(|slide| slide.path().into()).collect(), laid))
    }
}
