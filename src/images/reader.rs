//! The image reader's settings, and its place in the engine.

use super::pipeline::Pipeline;
use super::{ImageBatch, ImageSet};
use crate::error::Result;
use crate::loader::{Field, Indexed, Job, LoaderBuilder, NamedTensors};
use crate::order::{Fingerprint, Phase};
use crate::pixels::decode::Decoding;
use crate::pixels::{Augment, Augmentations, Filter, Geometry, IMAGENET, MeanStd, PixelFormat};
use crate::random::Rng;
use crate::stats::Stats;

/// Reads an [`ImageSet`]. Start from a recipe, change what you need, then call
/// [`loader`](Self::loader).
#[derive(Clone)]
#[must_use]
pub struct ImageReader {
    pub(crate) set: ImageSet,
    pub(crate) phase: Phase,
    /// The recipe's mean and std, for when neither the format nor the set has any.
    pub(crate) mean_std: MeanStd,
    pub(super) geometry: Geometry,
    pub(super) filter: Filter,
    pub(super) augmentations: Augmentations,
    pub(super) format: PixelFormat,
    pub(super) decoding: Decoding,
    pub(super) dct_downscale: bool,
}

impl ImageReader {
    /// A reader with the given geometry and no augmentation.
    pub fn new(set: ImageSet, phase: Phase, geometry: Geometry) -> Self {
        Self {
            set,
            phase,
            mean_std: IMAGENET,
            geometry,
            filter: Filter::default(),
            augmentations: Augmentations::default(),
            format: PixelFormat::default(),
            decoding: Decoding::default(),
            dct_downscale: false,
        }
    }

    /// The ImageNet training recipe: shuffle, a random resized crop to `size`, and a horizontal flip
    /// half of the time.
    pub fn train(set: ImageSet, size: usize) -> Self {
        Self::new(set, Phase::Train, Geometry::random_resized_crop(size))
            .augment(Augment::horizontal_flip(0.5))
    }

    /// The ImageNet evaluation recipe: the shorter side to `size * 8 / 7` (256 for 224), then the
    /// centre square of `size`.
    pub fn eval(set: ImageSet, size: usize) -> Self {
        Self::new(set, Phase::Eval, Geometry::center_crop(size, size.saturating_add(size / 7)))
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
        self.geometry = geometry;
        self
    }

    /// The resampling filter. The default is [`Filter::Bilinear`].
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter = filter;
        self
    }

    /// Adds an augmentation after those that are there, the recipe's included.
    pub fn augment(mut self, augment: Augment) -> Self {
        self.augmentations.0.push(augment);
        self
    }

    /// Replaces all augmentations, the recipe's included.
    pub fn augmentations(mut self, augments: impl IntoIterator<Item = Augment>) -> Self {
        self.augmentations.0 = augments.into_iter().collect();
        self
    }

    /// The type, normalisation, channel order and layout of the batches.
    pub fn format(mut self, format: PixelFormat) -> Self {
        self.format = format;
        self
    }

    /// Whether to turn an image upright by its EXIF tag. The default is no, as in torchvision.
    pub fn exif_orientation(mut self, apply: bool) -> Self {
        self.decoding.exif_orientation = apply;
        self
    }

    /// Lets the JPEG decoder shrink by 2, 4 or 8 where the output is at least that much smaller.
    /// It is much faster on large photos, but **changes pixels** by 1 to 2 levels on average, so
    /// the default is no.
    pub fn dct_downscale(mut self, allow: bool) -> Self {
        self.dct_downscale = allow;
        self
    }

    /// Refuses an image whose header claims more pixels, before decoding it. The default is 2^27,
    /// about 134 million. A side is never more than 65,535.
    pub fn max_pixels(mut self, pixels: usize) -> Self {
        self.decoding.max_pixels = pixels;
        self
    }

    /// Goes on to the settings that all readers share.
    pub fn loader(self) -> LoaderBuilder<ImageBatch> {
        LoaderBuilder::indexed(self.phase, |settings| Pipeline::new(self, settings).map(ImageSamples))
    }
}

struct ImageSamples(Pipeline);

impl Indexed for ImageSamples {
    type Batch = ImageBatch;

    fn len(&self) -> usize {
        self.0.set().len()
    }

    fn fields(&self) -> Vec<Field> {
        vec![self.0.field("images", &[]), Field::new::<i64>("labels", &[]), Field::new::<i64>("ids", &[])]
    }

    fn fill(&self, id: usize, rng: &mut Rng, job: &mut Job) -> Result<()> {
        job.set("labels", self.0.set().label(id));
        job.set("ids", id as i64);
        self.0.write(id, rng, job.cell("images"))
    }

    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        tensors.update("images", |images| self.0.packer.finish(images))
    }

    fn batch(&self, mut tensors: NamedTensors) -> ImageBatch {
        ImageBatch {
            images: tensors.take("images"),
            labels: tensors.take("labels"),
            ids: tensors.take("ids"),
            packing: self.0.packer.packing,
            classes: self.classes(),
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.set("reader", "images");
        self.0.fingerprint(fingerprint);
    }

    fn report(&self, stats: &mut Stats) {
        self.0.report(stats);
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.0.set().is_labelled().then(|| self.0.set().labels().collect())
    }

    fn classes(&self) -> Option<usize> {
        self.0.set().is_labelled().then(|| self.0.set().class_count())
    }
}
