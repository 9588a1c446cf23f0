//! The slide reader's settings.

use super::colour::StainNormalizer;
use super::file::{ReadOptions, Tolerance};
use super::patches::PatchSet;
use crate::error::Result;
use crate::order::{ANY_SIZE, Digest, Fingerprint, Phase};
use crate::pixels::jpeg::JpegDecoder;
use crate::pixels::{Augment, Filter, Geometry, IMAGENET, Packing, PixelFormat, Recipe, Views};

/// Reads a [`PatchSet`].
///
/// The loader's `cache_bytes` is the one budget for decoded tiles and for OpenSlide's handles, which
/// count as 32 MiB each. One handle is always allowed.
///
/// See the [example of the module](crate::slides).
#[derive(Clone)]
#[must_use]
pub struct SlideReader {
    pub(super) set: PatchSet,
    pub(super) phase: Phase,
    pub(super) size: usize,
    pub(super) level: Option<usize>,
    pub(super) allows_outside: bool,
    pub(super) mpp: Option<f64>,
    pub(super) tolerance: Tolerance,
    pub(super) resize: Option<usize>,
    pub(super) per_slide: Option<usize>,
    pub(super) scales: Vec<f64>,
    pub(super) applies_icc: bool,
    pub(super) normalizer: Option<StainNormalizer>,
    pub(super) options: ReadOptions,
    /// What follows the reading of a patch. Its geometry is set once the size of the patches is known.
    pub(super) recipe: Recipe,
    format: PixelFormat,
}

impl SlideReader {
    /// Shuffles and drops the short last batch, with no augmentation. `size` is for patches that
    /// have none of their own; to change theirs, see [`resize`](Self::resize).
    pub fn train(set: PatchSet, size: usize) -> Self {
        Self::new(set, Phase::Train, size)
    }

    /// [`train`](Self::train) or [`eval`](Self::eval), by the phase.
    pub fn new(set: PatchSet, phase: Phase, size: usize) -> Self {
        Self {
            set,
            phase,
            size,
            level: None,
            allows_outside: false,
            mpp: None,
            tolerance: Tolerance::DEFAULT,
            resize: None,
            per_slide: None,
            scales: Vec::new(),
            applies_icc: false,
            normalizer: None,
            options: ReadOptions::default(),
            recipe: Recipe::new(Geometry::stretch(size, size)),
            format: PixelFormat::default(),
        }
    }

    /// Keeps the order and every patch.
    pub fn eval(set: PatchSet, size: usize) -> Self {
        Self::new(set, Phase::Eval, size)
    }

    /// The level for patches that have none of their own. The default is 0. Slides whose magnifications differ by over a
    /// fifth are refused unless a level or an mpp is given, here or to their grid.
    pub fn level(mut self, level: usize) -> Self {
        self.level = Some(level);
        self
    }

    /// Reads every patch at this many microns per pixel, whatever its level: from its slide's best
    /// level, then resized unless that level is within 1%.
    pub fn mpp(mut self, mpp: f64) -> Self {
        self.mpp = Some(mpp);
        self
    }

    /// The share by which a level's scale may differ from the [`mpp`](Self::mpp) and still be read as it is. More
    /// spares resizing, as from 0.504 or 0.486 to 0.5, and leaves the scale that far off. The default is 0.01.
    pub fn mpp_tolerance(mut self, share: f64) -> Self {
        self.tolerance = Tolerance(share);
        self
    }

    /// Makes an epoch of so many patches from each slide, at fresh positions in training. Each is one of the
    /// slide's patches, whose id and label it keeps, moved by up to half its side. It stays in the scanned area, in a
    /// grid's tissue and in its annotated class. Labels that differ within a slide must come from annotations.
    pub fn random_positions(mut self, per_slide: usize) -> Self {
        self.per_slide = Some(per_slide);
        self
    }

    /// Reads each patch at several scales about its centre, such as `[1.0, 4.0, 16.0]` times its side, all at one size
    /// and with the same augmentation. They come as one group of [`views`](super::PatchBatch::views). Past the
    /// slide's edge is background.
    pub fn concentric(mut self, scales: impl IntoIterator<Item = f64>) -> Self {
        self.scales = scales.into_iter().collect();
        self
    }

    /// Whether to convert from the ICC profile in a slide's TIFF tags to sRGB, before any resizing. A slide with none
    /// stays as it is, with a warning. The default is no.
    pub fn icc(mut self, apply: bool) -> Self {
        self.applies_icc = apply;
        self
    }

    /// Normalises each patch's stain, after any resizing and before augmentation.
    pub fn normalize_stain(mut self, normalizer: StainNormalizer) -> Self {
        self.normalizer = Some(normalizer);
        self
    }

    /// Resizes every patch to a square of this side after reading it.
    pub fn resize(mut self, size: usize) -> Self {
        self.resize = Some(size);
        self
    }

    /// The filter for any resizing. The default is [`Filter::Bilinear`].
    pub fn filter(mut self, filter: Filter) -> Self {
        self.recipe.filter = filter;
        self
    }

    /// Adds an augmentation after those that are there. See [`Augment::stain`].
    pub fn augment(mut self, augment: Augment) -> Self {
        self.recipe.augmentations.push(augment);
        self
    }

    /// As [`ImageReader::views`](crate::images::ImageReader::views). The views are taken from the patch, at the
    /// size that it would else be delivered in.
    pub fn views(mut self, groups: impl IntoIterator<Item = Views>) -> Self {
        self.recipe.groups = groups.into_iter().collect();
        self
    }

    /// The type, normalisation, channel order and layout of the batches.
    pub fn format(mut self, format: PixelFormat) -> Self {
        self.format = format;
        self
    }

    /// The colour of what was not scanned. The default is the slide's own, or else white.
    pub fn background(mut self, colour: [u8; 3]) -> Self {
        self.options.background = Some(colour);
        self
    }

    /// Whether patches may lie wholly outside their slide, and are then background. The default is to refuse them,
    /// since their coordinates are more likely of another slide or level.
    pub fn allow_outside(mut self, allow: bool) -> Self {
        self.allows_outside = allow;
        self
    }

    /// Whether tiles may be decoded directly, which is several times faster than OpenSlide. The
    /// default is yes. It never changes the batches.
    pub fn direct(mut self, allow: bool) -> Self {
        self.options.direct = allow;
        self
    }

    /// Above level 0, moves each patch to the nearest whole pixel of its level, where OpenSlide would
    /// interpolate. That is a little faster and sharper but **changes pixels**, so the default is no. It needs
    /// the direct path.
    pub fn snap_to_level(mut self, snap: bool) -> Self {
        self.options.snap = snap;
        self
    }

    /// As [`ImageReader::own_jpeg_decoder`](crate::images::ImageReader::own_jpeg_decoder), for the direct
    /// path. It never changes the batches.
    pub fn own_jpeg_decoder(mut self, allow: bool) -> Self {
        self.options.jpeg = JpegDecoder::own_if(allow);
        self
    }

    /// What decides a patch's pixels, apart from where it is.
    pub(super) fn describe(&self, packing: &Packing, fingerprint: &mut Fingerprint) {
        let mpp = self.mpp.unwrap_or(0.0);
        let resize = self.resize.unwrap_or(0);
        let ReadOptions { snap, background, .. } = self.options;
        let geometry = |resize: &str| {
            format!(
                "size {} level {} mpp {mpp} resize {resize} snap {snap} {}",
                self.size,
                self.level.unwrap_or(0),
                self.recipe.filter
            )
        };
        fingerprint.set_sized("geometry", geometry(&resize.to_string()), geometry(ANY_SIZE));
        self.recipe.fingerprint_views(fingerprint);
        if self.tolerance != Tolerance::DEFAULT {
            fingerprint.set("mpp tolerance", self.tolerance.0);
        }
        self.per_slide.inspect(|count| fingerprint.set("random positions", count));
        if !self.scales.is_empty() {
            fingerprint.set("scales", self.scales.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
        }
        if self.applies_icc {
            fingerprint.set("colour", "icc");
        }
        self.normalizer.inspect(|normalizer| fingerprint.set("stain", normalizer.describe()));
        background.inspect(|[r, g, b]| fingerprint.set("background", format!("{r} {g} {b}")));
        self.recipe.fingerprint_augmentations(fingerprint);
        packing.fingerprint(fingerprint);
    }

    /// Whether the user chose the level or the mpp at which this slide is read.
    pub(super) fn is_scale_meant(&self, slide: usize) -> bool {
        self.level.is_some() || self.mpp.is_some() || self.set.details[slide].is_scale_meant
    }

    pub(super) fn packing(&self) -> Result<Packing> {
        self.format.resolve(IMAGENET)
    }

    /// Takes in where a patch is.
    pub(super) fn digest(&self, digest: Digest, id: usize) -> Digest {
        let patch = self.set.entries[id].patch();
        let [width, height] = patch.size.unwrap_or_default();
        let numbers = [
            patch.x,
            patch.y,
            patch.level.map_or(0, |level| level + 1),
            width,
            height,
            patch.resize.unwrap_or(0),
        ];
        let digest = digest.number(self.set.details[patch.slide].mpp.map_or(0, f64::to_bits));
        numbers.into_iter().fold(digest, |digest, number| digest.number(number as u64))
    }
}
