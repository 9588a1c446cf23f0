//! The episode reader's settings.

use crate::images::ImageReader;
use crate::order::Phase;
use crate::pixels::{Augment, Filter, Geometry, PixelFormat};
use crate::set::ImageSet;

const MINI_IMAGENET_MEAN: [f64; 3] = [120.157_199_37, 114.719_305_99, 102.781_867_57];

/// Draws episodes from an image set. The defaults are 5 ways, 5 shots, 15 queries a class,
/// 600 episodes an epoch and 4 episodes a batch.
///
/// Training draws new episodes in each epoch. Evaluation draws the same ones every time.
///
/// See the [example of the module](crate::episodes).
#[derive(Clone)]
#[must_use]
pub struct EpisodeReader {
    pub(super) images: ImageReader,
    pub(super) shape: Shape,
    pub(super) rotations: bool,
    pub(super) on_device: bool,
    pub(super) skip_small_classes: bool,
    pub(super) allows_training_classes: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub ways: usize,
    pub shots: usize,
    pub queries: usize,
    pub episodes: usize,
    pub shuffle_queries: bool,
}

impl EpisodeReader {
    /// Takes the set, the phase and everything about pixels from an image reader.
    pub fn new(images: ImageReader) -> Self {
        let shape = Shape { ways: 5, shots: 5, queries: 15, episodes: 600, shuffle_queries: false };
        Self {
            images,
            shape,
            rotations: false,
            on_device: false,
            skip_small_classes: false,
            allows_training_classes: false,
        }
    }

    /// Training episodes of images stretched to a square of `size`, with no augmentation.
    pub fn train(set: ImageSet, size: usize) -> Self {
        Self::new(ImageReader::new(set, Phase::Train, Geometry::stretch(size, size)))
    }

    /// Evaluation episodes of images stretched to a square of `size`.
    pub fn eval(set: ImageSet, size: usize) -> Self {
        Self::new(ImageReader::new(set, Phase::Eval, Geometry::stretch(size, size)))
    }

    /// The miniImageNet recipe: 84 by 84 with [`Filter::TfNearest`], and values from 0 to 255, less
    /// the data set's mean colour if `subtract_mean` is set.
    pub fn mini_imagenet(set: ImageSet, phase: Phase, subtract_mean: bool) -> Self {
        let mut images = ImageReader::new(set, phase, Geometry::stretch(84, 84)).filter(Filter::TfNearest);
        images.mean_std =
            (MINI_IMAGENET_MEAN.map(|mean| if subtract_mean { mean / 255.0 } else { 0.0 }), [1.0 / 255.0; 3]);
        Self::new(images)
    }

    /// Whether to evaluate on a split that shares classes with the training split beside it. The default is to refuse
    /// that, since few-shot scores are of classes that the model has not seen.
    pub fn allow_training_classes(mut self, allow: bool) -> Self {
        self.allows_training_classes = allow;
        self
    }

    /// Changes any setting of the image reader, as in `.images(|images| images.drop_bands(true))`.
    pub fn images(mut self, configure: impl FnOnce(ImageReader) -> ImageReader) -> Self {
        self.images = configure(self.images);
        self
    }

    /// The classes in an episode.
    pub fn ways(mut self, classes: usize) -> Self {
        self.shape.ways = classes;
        self
    }

    /// The support images of each class.
    pub fn shots(mut self, images: usize) -> Self {
        self.shape.shots = images;
        self
    }

    /// The query images of each class.
    pub fn queries(mut self, images: usize) -> Self {
        self.shape.queries = images;
        self
    }

    /// The episodes in an epoch, over all ranks.
    pub fn episodes(mut self, episodes: usize) -> Self {
        self.shape.episodes = episodes;
        self
    }

    /// Whether each episode's queries come in a random order, so that their place does not give
    /// their label away. The default is no.
    pub fn shuffle_queries(mut self, shuffle: bool) -> Self {
        self.shape.shuffle_queries = shuffle;
        self
    }

    /// Whether each class turned by one, two and three right angles makes three more classes, as is usual for
    /// prototypical networks on Omniglot. Images must be square. The default is no.
    pub fn rotations(mut self, add: bool) -> Self {
        self.rotations = add;
        self
    }

    /// Whether `build` decodes the whole set and keeps it on the device as bytes, so that an episode
    /// is one gather. It never changes the batches, and rules out augmentation and random crops.
    /// The default is no.
    pub fn on_device(mut self, keep: bool) -> Self {
        self.on_device = keep;
        self
    }

    /// Whether a class with too few images for an episode is left out with a warning. The default
    /// is to refuse it.
    pub fn skip_small_classes(mut self, skip: bool) -> Self {
        self.skip_small_classes = skip;
        self
    }

    /// As [`ImageReader::augment`]. Each image gets its own draws.
    pub fn augment(self, augment: Augment) -> Self {
        self.images(|images| images.augment(augment))
    }

    /// As [`ImageReader::format`].
    pub fn format(self, format: PixelFormat) -> Self {
        self.images(|images| images.format(format))
    }
}
