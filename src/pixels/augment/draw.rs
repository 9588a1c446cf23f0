//! From augmentations to what they do to one image. The order of the draws is part of every released stream.

use std::ops::RangeInclusive;
use std::{array, fmt};

use super::change::{self, Change};
use super::transform::{Augment, Closure, Grouping, Transform};
use crate::error::{Error, Result, bad_data};
use crate::pixels::canvas::motion::{Motion, Warping};
use crate::pixels::canvas::resize::Filter;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::warp::Warp;
use crate::pixels::canvas::{Canvas, pixel};
use crate::pixels::geometry::random_box;
use crate::pixels::picture::Picture;
use crate::random::Rng;

/// What the augmentations do to one image.
pub(crate) struct Changes<'a> {
    drawn: Vec<Change>,
    then: Option<Custom<'a>>,
}

/// A user's closure draws while it renders, so whatever follows it can only be drawn afterwards.
struct Custom<'a> {
    closure: &'a Closure,
    rng: Rng,
    later: Pending<'a>,
}

/// Augmentations that are still to be drawn, with the next one last.
type Pending<'a> = Vec<&'a Augment>;

impl<'a> Changes<'a> {
    pub(crate) fn of(
        augments: impl DoubleEndedIterator<Item = &'a Augment>,
        size: (usize, usize),
        rng: Rng,
    ) -> Self {
        Self::draw(augments.rev().collect(), size, rng)
    }

    fn draw(mut pending: Pending<'a>, size: (usize, usize), mut rng: Rng) -> Self {
        let mut drawn = Vec::new();
        while let Some(augment) = pending.pop() {
            if !rng.chance(augment.probability) {
                continue;
            }
            let warping = Warping {
                filter: augment.filter.unwrap_or(Filter::Nearest),
                fill: augment.fill.map_or(0, pixel),
            };
            let warped = |warp| Change::Motion(Motion::Warp(warp, warping));
            let mut within = |range: &RangeInclusive<f64>| rng.uniform(*range.start(), *range.end());
            match &augment.transform {
                Transform::Fixed(_, change) => drawn.push(*change),
                Transform::Ranged { change, range, .. } => drawn.push(change(within(range) as f32)),
                Transform::QuarterTurns => {
                    drawn.extend(Motion::quarter_turns(rng.below(4), size).map(Change::Motion))
                }
                Transform::Rotate(degrees) => drawn.push(warped(Warp::rotation(within(degrees), size))),
                Transform::Affine(affine) => drawn.push(warped(affine.draw(size, &mut rng))),
                Transform::Blur { kernel, sigma } => {
                    let kernel = kernel.unwrap_or((size.0.min(size.1) / 10) | 1);
                    drawn.push(Change::Blur { kernel, sigma: within(sigma) });
                }
                Transform::Erase(colour) => {
                    let Some(area) = random_box(size, &(0.02..=0.33), &(0.3..=3.3), &mut rng) else {
                        continue;
                    };
                    drawn.push(match *colour {
                        Some(colour) => Change::Paint(area, colour),
                        None => Change::Noise { area, seed: rng.bits() },
                    });
                }
                Transform::Stain(strength) => {
                    let mut around =
                        |centre: f64| array::from_fn(|_| rng.uniform(centre - strength, centre + strength));
                    drawn.push(Change::Stain { gain: around(1.0), shift: around(0.0) });
                }
                Transform::Policy(policy) => policy.draw(size, warping, &mut rng, &mut drawn),
                Transform::Timm(policy) => {
                    policy.draw(size, augment.filter, augment.fill, &mut rng, &mut drawn)
                }
                Transform::Group(Grouping::OneOf, choices) => {
                    pending.push(&choices[rng.below(choices.len())])
                }
                Transform::Group(Grouping::Sequence, steps) => pending.extend(steps.iter().rev()),
                Transform::Group(Grouping::RandomOrder, steps) => {
                    let first = pending.len();
                    pending.extend(steps);
                    rng.shuffle(&mut pending[first..]);
                }
                Transform::Custom { closure, .. } => {
                    return Self { drawn, then: Some(Custom { closure: &**closure, rng, later: pending }) };
                }
            }
        }
        Self { drawn, then: None }
    }

    pub(crate) fn begin_with(&mut self, motion: Motion) {
        self.drawn.insert(0, Change::Motion(motion));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.drawn.is_empty() && self.then.is_none()
    }

    /// Whether they flip the image horizontally, if they do nothing else.
    pub(crate) fn as_flip(&self) -> Option<bool> {
        let is_flip = |change: &Change| *change == Change::Motion(Motion::FlipHorizontally);
        (self.then.is_none() && self.drawn.iter().all(is_flip)).then_some(self.drawn.len() % 2 == 1)
    }

    /// The changes that move pixels, up to any closure.
    pub(crate) fn motions(&self) -> Vec<Motion> {
        self.drawn.iter().filter_map(Change::motion).collect()
    }

    /// Changes `scratch.image`, and gives the changes that moved its pixels.
    pub(crate) fn render(&self, scratch: &mut Scratch) -> Result<Vec<Motion>> {
        change::render(&self.drawn, scratch);
        let mut motions = self.motions();
        if let Some(custom) = &self.then {
            motions.extend(custom.run(&mut scratch.image)?.render(scratch)?);
        }
        Ok(motions)
    }
}

impl<'a> Custom<'a> {
    /// Runs the closure, and draws what follows it.
    fn run(&self, image: &mut Canvas) -> Result<Changes<'a>> {
        let &mut Canvas { width, height, .. } = image;
        let mut rng = self.rng.clone();
        let mut picture = Picture::of(image);
        (self.closure)(&mut picture, &mut rng).map_err(Error::callback)?;
        if picture.width() != width || picture.height() != height {
            bad_data!("a custom augmentation turned {width} x {height} pixels into a {picture:?}");
        }
        image.set_rgb(width, height, picture.pixels().as_flattened());
        Ok(Changes::draw(self.later.clone(), (width, height), rng))
    }
}

impl fmt::Debug for Changes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.drawn).entries(self.then.iter().map(|_| "custom")).finish()
    }
}
