//! Several views of one image.

use super::augment::{Augment, Changes};
use super::canvas::crop::Crop;
use super::canvas::motion::Motion;
use super::canvas::resize::one_pass::OnePass;
use super::canvas::resize::{Filter, Resizer};
use super::canvas::rows::RowSource;
use super::canvas::scratch::Scratch;
use super::canvas::{Canvas, Decoded, Pixel};
use super::geometry::Geometry;
use crate::error::{Result, require};
use crate::random::{Purpose, Rng};

const MOST_VIEWS: usize = 256;

/// A group of views of each image, which share a geometry and come as one tensor. Each has its own draws.
///
/// ```
/// # use tch_feed::images::{ImageReader, ImageSet};
/// use tch_feed::pixels::{Augment, Geometry, Views};
/// # let set = ImageSet::from_bytes([-1; 5], |_| Ok(b"P5 1 1 255 x"))?;
///
/// let weak_and_strong = Views::new(2, Geometry::random_resized_crop(32)).augment_one(1, Augment::rand_augment(2, 9));
/// let loader = ImageReader::train(set, 32).views([weak_and_strong]).loader().build()?;
/// assert_eq!(loader.epoch(0).next().unwrap()?.views[0].size(), [5, 2, 3, 32, 32]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Views {
    pub(crate) count: usize,
    pub(crate) geometry: Geometry,
    /// Each with the one view that it is for, if not for all.
    augmentations: Vec<(Option<usize>, Augment)>,
}

impl Views {
    /// So many views, with no augmentation of their own.
    pub fn new(count: usize, geometry: Geometry) -> Self {
        Self { count, geometry, augmentations: Vec::new() }
    }

    /// SimCLR's pair: a random resized crop, a flip, and [`Augment::simclr`].
    pub fn simclr(size: usize) -> [Self; 1] {
        [Self::new(2, Geometry::random_resized_crop(size))
            .augment(Augment::horizontal_flip(0.5))
            .augment(Augment::simclr())]
    }

    /// DINO's multi-crop: two global views of 40% to 100% of the area, and local ones of 5% to 40%, with its
    /// flips, jitter, blurs and solarisation. It uses 224, 8 and 96, with [`Filter::Bicubic`].
    pub fn dino(global_size: usize, local_count: usize, local_size: usize) -> [Self; 2] {
        let blur = |probability| Augment::gaussian_blur(17, 0.1..=2.0).with_probability(probability);
        let group = |count, size, area| {
            Self::new(count, Geometry::random_resized_crop_with(size, area, 0.75..=4.0 / 3.0))
                .augment(Augment::horizontal_flip(0.5))
                .augment(Augment::color_jitter(0.4, 0.4, 0.2, 0.1).with_probability(0.8))
                .augment(Augment::grey().with_probability(0.2))
        };
        let global = group(2, global_size, 0.4..=1.0)
            .augment_one(0, blur(1.0))
            .augment_one(1, blur(0.1))
            .augment_one(1, Augment::solarize(128).with_probability(0.2));
        [global, group(local_count, local_size, 0.05..=0.4).augment(blur(0.5))]
    }

    /// Adds an augmentation to each view.
    pub fn augment(mut self, augment: Augment) -> Self {
        self.augmentations.push((None, augment));
        self
    }

    /// Adds an augmentation to one view, counted from 0.
    pub fn augment_one(mut self, view: usize, augment: Augment) -> Self {
        self.augmentations.push((Some(view), augment));
        self
    }

    /// `shared` is the reader's own augmentations.
    pub(super) fn check(&self, shared: &[Augment]) -> Result<()> {
        let Self { count, geometry, augmentations } = self;
        require!(
            (1..=MOST_VIEWS).contains(count),
            "a group has {count} views, but must have from 1 to {MOST_VIEWS}"
        );
        geometry.check()?;
        shared.iter().try_for_each(|augment| augment.check(geometry.size()))?;
        for (only, augment) in augmentations {
            require!(
                *only < Some(*count),
                "{augment:?} is for a view past the last of {count}, which count from 0"
            );
            augment.check(geometry.size())?;
        }
        Ok(())
    }

    /// Saved positions hold this text. `geometry` is that of the group's geometry, with or without its sizes.
    pub(super) fn describe(&self, geometry: String) -> String {
        let mut text = format!("[ {} x {geometry}", self.count);
        for (only, augment) in &self.augmentations {
            text += &format!(" {}:{augment:?}", only.map_or("all".into(), |view| view.to_string()));
        }
        text + " ]"
    }

    fn augmentations_of(&self, view: usize) -> impl DoubleEndedIterator<Item = &Augment> {
        self.augmentations
            .iter()
            .filter(move |(only, _)| only.is_none_or(|only| only == view))
            .map(|(_, augment)| augment)
    }
}

/// What becomes of one view.
#[derive(Debug)]
pub(crate) struct View<'a> {
    pub crop: Crop,
    pub changes: Changes<'a>,
}

/// Leaves each view's pixels in `scratch.crops`.
pub(crate) fn crop_all(views: &[View], source: Decoded, scratch: &mut Scratch) {
    let Scratch { crops, spare, resizer, .. } = scratch;
    crops.resize_with(crops.len().max(views.len()), Canvas::default);
    for (view, out) in views.iter().zip(crops) {
        view.crop.render(source, resizer, spare, out);
    }
}

/// A view on its way into the batch.
pub(crate) enum Outgoing<'a> {
    Finished(&'a [Pixel]),
    /// Decoded rows, which are resized as they are written.
    InOnePass {
        pass: &'a OnePass,
        rows: &'a mut dyn RowSource,
        resizer: &'a mut Resizer,
    },
}

impl Outgoing<'_> {
    pub(crate) fn into_pixels(self) -> Vec<Pixel> {
        match self {
            Self::Finished(pixels) => pixels.to_vec(),
            Self::InOnePass { pass, rows, resizer } => {
                let mut image = Canvas::default();
                pass.render(rows, resizer, &mut image);
                image.pixels().to_vec()
            }
        }
    }
}

/// Takes a view's number among all groups, and its pixels.
pub(crate) type Deliver<'a> = &'a mut dyn FnMut(usize, Outgoing);

/// Changes and delivers what [`crop_all`] left. Gives the last view's motions.
pub(crate) fn change_all(views: &[View], scratch: &mut Scratch, deliver: Deliver) -> Result<Vec<Motion>> {
    let mut motions = Vec::new();
    for (number, view) in views.iter().enumerate() {
        std::mem::swap(&mut scratch.image, &mut scratch.crops[number]);
        motions = view.changes.render(scratch)?;
        deliver(number, Outgoing::Finished(scratch.image.pixels()));
        std::mem::swap(&mut scratch.image, &mut scratch.crops[number]);
    }
    Ok(motions)
}

/// Draws each view of each group. `shared` is the reader's own augmentations, which come first in every view.
pub(super) fn draw_all<'a>(
    groups: &'a [Views],
    shared: &'a [Augment],
    size: (usize, usize),
    filter: Filter,
    mut rng: Rng,
) -> Result<Vec<View<'a>>> {
    let key = rng.bits();
    let mut views = Vec::new();
    for (number, group) in groups.iter().enumerate() {
        for view in 0..group.count {
            let mut rng = Rng::keyed(Purpose::View, &[key, number as u64, view as u64]);
            let crop = group.geometry.draw(size, filter, &mut rng)?;
            let augments = shared.iter().chain(group.augmentations_of(view));
            views.push(View { crop, changes: Changes::of(augments, group.geometry.size(), rng) });
        }
    }
    Ok(views)
}
