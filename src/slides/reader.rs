//! The slide reader's settings.

use super::PatchSet;
use super::region::ReadOptions;
use crate::error::Result;
use crate::order::{ANY_SIZE, Digest, Fingerprint, Phase};
use crate::pixels::jpeg::JpegDecoder;
use crate::pixels::views::ViewGroups;
use crate::pixels::{Augment, Augmentations, Filter, IMAGENET, Packing, PixelFormat, Views};

/// Reads a [`PatchSet`].
///
/// The loader's `cache_bytes` is the one budget for decoded tiles and for OpenSlide's handles, which
/// count as 32 MiB each. One handle is always allowed.
#[derive(Clone)]
#[must_use]
pub struct SlideReader {
    pub(super) set: PatchSet,
    pub(super) phase: Phase,
    pub(super) size: usize,
    pub(super) level: usize,
    pub(super) mpp: Option<f64>,
    pub(super) resize: Option<usize>,
    pub(super) options: ReadOptions,
    pub(super) filter: Filter,
    pub(super) augmentations: Augmentations,
    pub(super) groups: ViewGroups,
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
            level: 0,
            mpp: None,
            resize: None,
            options: ReadOptions::default(),
            filter: Filter::default(),
            augmentations: Augmentations::default(),
            groups: ViewGroups::default(),
            format: PixelFormat::default(),
        }
    }

    /// Keeps the order and every patch.
    pub fn eval(set: PatchSet, size: usize) -> Self {
        Self::new(set, Phase::Eval, size)
    }

    /// The level for patches that have none of their own. The default is 0.
    pub fn level(mut self, level: usize) -> Self {
        self.level = level;
        self
    }

    /// Reads every patch at this many microns per pixel, whatever its level: from its slide's best
    /// level, then resized unless that level is within 1%.
    pub fn mpp(mut self, mpp: f64) -> Self {
        self.mpp = Some(mpp);
        self
    }

    /// Resizes every patch to a square of this side after reading it.
    pub fn resize(mut self, size: usize) -> Self {
        self.resize = Some(size);
        self
    }

    /// The filter for any resizing. The default is [`Filter::Bilinear`].
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter = filter;
        self
    }

    /// Adds an augmentation after those that are there. See [`Augment::stain`].
    pub fn augment(mut self, augment: Augment) -> Self {
        self.augmentations.0.push(augment);
        self
    }

    /// As [`ImageReader::views`](crate::images::ImageReader::views). The views are taken from the patch, at the
    /// size that it would else be delivered in.
    pub fn views(mut self, groups: impl IntoIterator<Item = Views>) -> Self {
        self.groups.0 = groups.into_iter().collect();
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

    /// Whether tiles may be decoded directly, which is several times faster than OpenSlide. The
    /// default is yes. It never changes the batches.
    pub fn direct(mut self, allow: bool) -> Self {
        self.options.direct = allow;
        self
    }

    /// Above level 0, moves each patch to the nearest whole pixel of its level, where OpenSlide would
    /// interpolate. That is faster and sharper but **changes pixels**, so the default is no. It needs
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
                self.size, self.level, self.filter
            )
        };
        fingerprint.set_sized("geometry", geometry(&resize.to_string()), geometry(ANY_SIZE));
        self.groups.fingerprint(fingerprint);
        background.inspect(|[r, g, b]| fingerprint.set("background", format!("{r} {g} {b}")));
        self.augmentations.fingerprint(fingerprint);
        packing.fingerprint(fingerprint);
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
        let digest = digest.number(self.set.mpps[patch.slide].map_or(0, f64::to_bits));
        numbers.into_iter().fold(digest, |digest, number| digest.number(number as u64))
    }
}
