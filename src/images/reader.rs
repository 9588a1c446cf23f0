//! The image reader's settings.

use crate::error::{Result, require};
use crate::loader::Settings;
use crate::order::Phase;
use crate::pixels::decode::Decoding;
use crate::pixels::jpeg::JpegDecoder;
use crate::pixels::{Augment, Bands, Filter, Geometry, IMAGENET, MeanStd, PixelFormat, Recipe, Views};
use crate::render::pipeline::Pipeline;
use crate::set::ImageSet;
use crate::set::columns::DrawnOn;

/// Reads an [`ImageSet`]. Start from a recipe, change what you need, then call
/// [`loader`](Self::loader).
///
/// See the [example of the module](crate::images).
#[derive(Clone)]
#[must_use]
pub struct ImageReader {
    pub(crate) set: ImageSet,
    pub(crate) phase: Phase,
    /// The recipe's mean and std, for when neither the format nor the set has any.
    pub(crate) mean_std: MeanStd,
    pub(crate) recipe: Recipe,
    format: PixelFormat,
    pub(super) decoding: Decoding,
    pub(super) drawn_on: Option<DrawnOn>,
    pub(super) bands: Option<Bands>,
    pub(super) least_visible: f64,
    pub(super) tells_placements: bool,
}

impl ImageReader {
    /// A reader with the given geometry and no augmentation.
    pub fn new(set: ImageSet, phase: Phase, geometry: Geometry) -> Self {
        Self {
            set,
            phase,
            mean_std: IMAGENET,
            recipe: Recipe::new(geometry),
            format: PixelFormat::default(),
            decoding: Decoding::default(),
            drawn_on: None,
            bands: None,
            least_visible: 0.0,
            tells_placements: false,
        }
    }

    /// The ImageNet training recipe: shuffle, a random resized crop to `size`, and a horizontal flip
    /// half of the time. Images with larger [target images](super::TargetImages) are cropped without resizing, since
    /// that would blur what the model is to sharpen.
    pub fn train(set: ImageSet, size: usize) -> Self {
        Self::train_rectangle(set, size, size)
    }

    /// [`train`](Self::train) for batches of `width` by `height`.
    pub fn train_rectangle(set: ImageSet, width: usize, height: usize) -> Self {
        let crop =
            if set.target_factor() > 1 { Geometry::random_crop } else { Geometry::random_resized_rectangle };
        Self::new(set, Phase::Train, crop(width, height)).augment(Augment::horizontal_flip(0.5))
    }

    /// The ImageNet evaluation recipe: the shorter side to `size * 8 / 7` (256 for 224), then the
    /// centre square of `size`. Images with masks or boxes are kept whole, in a [letterbox](Geometry::letterbox)
    /// of grey, since a crop would leave some of their targets unscored.
    pub fn eval(set: ImageSet, size: usize) -> Self {
        let geometry = if set.columns.any_moves_with_pixels() {
            Geometry::letterbox(size, size, [114; 3])
        } else {
            Geometry::center_crop(size, size.saturating_add(size / 7))
        };
        Self::new(set, Phase::Eval, geometry)
    }

    /// PaddleHub's recipe: stretch with Lanczos, to values from 0 to 1 unless the set has a mean and
    /// std. Training applies one of a rotation, brightness, contrast or saturation from 0.5 to 1.5,
    /// and a flip.
    pub fn paddlehub(set: ImageSet, phase: Phase, width: usize, height: usize) -> Self {
        let reader = Self {
            mean_std: ([0.0; 3], [1.0; 3]),
            ..Self::new(set, phase, Geometry::stretch(width, height))
        };
        let [brightness, contrast, saturation] =
            [Augment::brightness, Augment::contrast, Augment::saturation].map(|op| op(0.5..=1.5));
        let one = Augment::one_of([
            Augment::rotate(0.0..=359.0),
            brightness,
            contrast,
            saturation,
            Augment::horizontal_flip(1.0),
        ]);
        reader.filter(Filter::Lanczos).augmentations((phase == Phase::Train).then_some(one))
    }

    /// Replaces the recipe's geometry.
    pub fn geometry(mut self, geometry: Geometry) -> Self {
        self.recipe.geometry = geometry;
        self
    }

    /// The resampling filter. The default is [`Filter::Bilinear`].
    pub fn filter(mut self, filter: Filter) -> Self {
        self.recipe.filter = filter;
        self
    }

    /// Adds an augmentation after those that are there, the recipe's included.
    pub fn augment(mut self, augment: Augment) -> Self {
        self.recipe.augmentations.push(augment);
        self
    }

    /// Replaces all augmentations, the recipe's included.
    pub fn augmentations(mut self, augments: impl IntoIterator<Item = Augment>) -> Self {
        self.recipe.augmentations = augments.into_iter().collect();
        self
    }

    /// Gives each sample several [views](super::ImageBatch::views), from one decode. Each takes its group's
    /// geometry in place of the reader's, then the reader's augmentations, and then its group's.
    pub fn views(mut self, groups: impl IntoIterator<Item = Views>) -> Self {
        self.recipe.groups = groups.into_iter().collect();
        self
    }

    /// The type, normalisation, channel order and layout of the batches.
    pub fn format(mut self, format: PixelFormat) -> Self {
        self.format = format;
        self
    }

    /// Whether to turn an image upright by its EXIF tag. The default is yes. No gives torchvision's pixels, in which only a
    /// TIFF is turned.
    pub fn exif_orientation(mut self, apply: bool) -> Self {
        self.decoding.exif_orientation = apply;
        self
    }

    /// Which picture the masks and boxes of a photo with an EXIF orientation were drawn on. By default it is the upright
    /// one, and a photo is refused if its mask or its boxes' stated size has the stored one's width and height.
    pub fn targets_drawn_on(mut self, picture: DrawnOn) -> Self {
        self.drawn_on = Some(picture);
        self
    }

    /// Delivers `[n, bands, H, W]` floats as they were measured, in place of red, green and blue. The format gives only
    /// their type and layout. Augmentations may only move pixels, and no cache is used.
    pub fn bands(mut self, bands: Bands) -> Self {
        self.bands = Some(bands);
        self
    }

    /// Drops a box, with its mask, keypoints and other columns, if crops and warps leave less than this share of it. The
    /// default is 0, which keeps whatever is left.
    pub fn min_visible(mut self, share: f64) -> Self {
        self.least_visible = share;
        self
    }

    /// Whether batches tell [where each image lies](super::ImageBatch::placements) in them. Those with masks, boxes or target
    /// images always do.
    pub fn placements(mut self, tell: bool) -> Self {
        self.tells_placements = tell;
        self
    }

    /// Whether to read just the colours of a TIFF that has further bands, and just the first of several pages. The
    /// default is to refuse such a file.
    pub fn drop_bands(mut self, drop: bool) -> Self {
        self.decoding.drops_bands = drop;
        self
    }

    /// Lets the JPEG decoder shrink by 2, 4 or 8 where the output is at least that much smaller.
    /// It is much faster on large photos, but **changes pixels** by 1 to 2 levels on average, so
    /// the default is no.
    pub fn dct_downscale(mut self, allow: bool) -> Self {
        self.recipe.dct_downscale = allow;
        self
    }

    /// Whether baseline JPEG goes through this crate's own decoder, which gives libjpeg-turbo's pixels
    /// sooner. The default is yes. It never changes the batches.
    pub fn own_jpeg_decoder(mut self, allow: bool) -> Self {
        self.decoding.jpeg = JpegDecoder::own_if(allow);
        self
    }

    /// Refuses an image whose header claims more pixels, before decoding it. The default is 2^27,
    /// about 134 million. A side is never more than 65,535.
    pub fn max_pixels(mut self, pixels: usize) -> Self {
        self.decoding.max_pixels = pixels;
        self
    }

    /// Checks the settings. With `in_blocks`, all of a block is wanted at about the same time.
    pub(crate) fn into_pipeline(self, in_blocks: bool, settings: &Settings) -> Result<Pipeline> {
        let Self { set, recipe, decoding, format, mean_std, bands, .. } = self;
        require!(bands.is_none(), "only a loader of images reads bands");
        require!(
            !decoding.reads_bands || !format.is_for_colours(),
            "the format's mean, std and order are for colours; give those of bands to Bands"
        );
        recipe.check()?;
        set.check_use(recipe.has_views(), settings)?;
        let decoding = set.decoding(decoding)?;
        let packing = format.resolve(set.mean_std.unwrap_or(mean_std))?;
        Pipeline::new(set, in_blocks, recipe, decoding, packing, settings)
    }
}
