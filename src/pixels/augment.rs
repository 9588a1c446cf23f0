//! Random changes to an image, after its geometry and before its normalisation.

use std::array;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::canvas::{Canvas, pixel};
use super::geometry::random_box;
use super::{Picture, colour, warp};
use crate::error::{Error, Result, bad_data, require};
use crate::order::Fingerprint;
use crate::random::Rng;

type Closure = dyn Fn(&mut Picture, &mut Rng) -> anyhow::Result<()> + Send + Sync;

/// One change to an image. It comes after the geometry, so it works on the batch's size.
///
/// Each range is drawn from uniformly, for each image. A reader applies the augmentations that you
/// give it in either phase; in evaluation an image gets the same draws every time.
///
/// ```
/// use tch_feed::pixels::Augment;
///
/// let colour = Augment::one_of([Augment::brightness(0.6..=1.4), Augment::hue(-0.1..=0.1)]).with_probability(0.8);
/// let invert = Augment::custom(|picture, _rng| {
///     picture.pixels_mut().as_flattened_mut().iter_mut().for_each(|value| *value = 255 - *value);
///     Ok(())
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Augment {
    change: Change,
    probability: f64,
}

#[derive(Clone)]
enum Change {
    HorizontalFlip,
    VerticalFlip,
    QuarterTurns,
    Ranged(Ranged, RangeInclusive<f64>),
    Erase([u8; 3]),
    Stain(f64),
    OneOf(Vec<Augment>),
    Custom(Arc<Closure>),
}

#[derive(Clone, Copy)]
enum Ranged {
    Rotate,
    Brightness,
    Contrast,
    Saturation,
    Hue,
}

impl Augment {
    fn new(change: Change) -> Self {
        Self { change, probability: 1.0 }
    }

    /// Mirrors left and right, with the given probability.
    pub fn horizontal_flip(probability: f64) -> Self {
        Self { change: Change::HorizontalFlip, probability }
    }

    /// Mirrors top and bottom, with the given probability.
    pub fn vertical_flip(probability: f64) -> Self {
        Self { change: Change::VerticalFlip, probability }
    }

    /// Turns a square image by 0, 1, 2 or 3 right angles.
    pub fn quarter_turns() -> Self {
        Self::new(Change::QuarterTurns)
    }

    /// Turns anticlockwise on the same canvas, with nearest pixels and black corners.
    pub fn rotate(degrees: RangeInclusive<f64>) -> Self {
        Self::new(Change::Ranged(Ranged::Rotate, degrees))
    }

    /// Blends with black: a factor of 0 gives black, 1 the image, and more a brighter one.
    pub fn brightness(factor: RangeInclusive<f64>) -> Self {
        Self::new(Change::Ranged(Ranged::Brightness, factor))
    }

    /// Blends with the image's mean grey. A factor of 1 changes nothing.
    pub fn contrast(factor: RangeInclusive<f64>) -> Self {
        Self::new(Change::Ranged(Ranged::Contrast, factor))
    }

    /// Blends with the grey image. A factor of 1 changes nothing.
    pub fn saturation(factor: RangeInclusive<f64>) -> Self {
        Self::new(Change::Ranged(Ranged::Saturation, factor))
    }

    /// Shifts hues by a share of the colour circle, from -0.5 to 0.5.
    pub fn hue(shift: RangeInclusive<f64>) -> Self {
        Self::new(Change::Ranged(Ranged::Hue, shift))
    }

    /// Paints over a box of 2% to 33% of the area, in proportions from 0.3 to 3.3. torchvision
    /// erases to the mean colour, which for ImageNet is `[124, 116, 104]`.
    pub fn erase(probability: f64, colour: [u8; 3]) -> Self {
        Self { change: Change::Erase(colour), probability }
    }

    /// Stain jitter in HED space: scales the amounts of haematoxylin, eosin and DAB each by
    /// `1 ± strength`, and shifts each by `± strength`. 0.05 is light and 0.2 strong.
    pub fn stain(strength: f64) -> Self {
        Self::new(Change::Stain(strength))
    }

    /// Applies exactly one of the choices, drawn uniformly.
    pub fn one_of(choices: impl IntoIterator<Item = Augment>) -> Self {
        Self::new(Change::OneOf(choices.into_iter().collect()))
    }

    /// Your own change, run on the workers. It must keep the size, and take any randomness from the
    /// generator that it is given.
    pub fn custom(
        change: impl Fn(&mut Picture, &mut Rng) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Change::Custom(Arc::new(change)))
    }

    /// Applies it only with this probability.
    pub fn with_probability(mut self, probability: f64) -> Self {
        self.probability = probability;
        self
    }

    fn check(&self, (width, height): (usize, usize)) -> Result<()> {
        require!((0.0..=1.0).contains(&self.probability), "{self:?}: the probability must be from 0 to 1");
        match &self.change {
            Change::QuarterTurns => {
                require!(
                    width == height,
                    "quarter turns need a square, but the images are {width} x {height}"
                );
            }
            Change::Ranged(what, range) => {
                let (low, high) = match what {
                    Ranged::Rotate => (-360.0, 360.0),
                    Ranged::Hue => (-0.5, 0.5),
                    _ => (0.0, 255.0),
                };
                let within = low <= *range.start() && *range.end() <= high;
                require!(
                    within && !range.is_empty(),
                    "{self:?}: the range must rise, and lie within {low} to {high}"
                );
            }
            Change::Stain(strength) => {
                require!((0.0..=1.0).contains(strength), "{self:?}: the strength must be from 0 to 1");
            }
            Change::OneOf(choices) => {
                require!(!choices.is_empty(), "one_of needs at least one choice");
                choices.iter().try_for_each(|choice| choice.check((width, height)))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn apply(&self, image: &mut Canvas, spare: &mut Canvas, rng: &mut Rng) -> Result<()> {
        if !rng.chance(self.probability) {
            return Ok(());
        }
        let size = (image.width, image.height);
        match &self.change {
            Change::HorizontalFlip => warp::flip_horizontally(image),
            Change::VerticalFlip => warp::flip_vertically(image),
            Change::QuarterTurns => match rng.below(4) {
                0 => {}
                2 => image.pixels_mut().reverse(),
                turns => warp::rotate(image, 90.0 * turns as f64, spare),
            },
            Change::Ranged(what, range) => {
                let value = rng.uniform(*range.start(), *range.end());
                match what {
                    Ranged::Rotate => warp::rotate(image, value, spare),
                    Ranged::Brightness => colour::brightness(image.pixels_mut(), value as f32),
                    Ranged::Contrast => colour::contrast(image.pixels_mut(), value as f32),
                    Ranged::Saturation => colour::saturation(image.pixels_mut(), value as f32),
                    Ranged::Hue => colour::hue(image.pixels_mut(), value as f32),
                }
            }
            Change::Erase(colour) => {
                if let Some(area) = random_box(size, &(0.02..=0.33), &(0.3..=3.3), rng) {
                    image.rows_mut(area).for_each(|row| row.fill(pixel(*colour)));
                }
            }
            Change::Stain(strength) => {
                let mut around =
                    |centre: f64| array::from_fn(|_| rng.uniform(centre - strength, centre + strength));
                colour::stain(image.pixels_mut(), around(1.0), around(0.0));
            }
            Change::OneOf(choices) => choices[rng.below(choices.len())].apply(image, spare, rng)?,
            Change::Custom(change) => {
                let mut picture = Picture::of(image);
                change(&mut picture, rng).map_err(Error::callback)?;
                if (picture.width(), picture.height()) != size {
                    bad_data!(
                        "a custom augmentation turned {} x {} pixels into a {picture:?}",
                        size.0,
                        size.1
                    );
                }
                image.set_rgb(size.0, size.1, picture.pixels().as_flattened());
            }
        }
        Ok(())
    }
}

// Saved positions hold this text.
impl fmt::Debug for Augment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.change {
            Change::HorizontalFlip => write!(f, "horizontal_flip"),
            Change::VerticalFlip => write!(f, "vertical_flip"),
            Change::QuarterTurns => write!(f, "quarter_turns"),
            Change::Ranged(what, range) => {
                let name = ["rotate", "brightness", "contrast", "saturation", "hue"][*what as usize];
                write!(f, "{name}({}..={})", range.start(), range.end())
            }
            Change::Erase([r, g, b]) => write!(f, "erase({r} {g} {b})"),
            Change::Stain(strength) => write!(f, "stain({strength})"),
            Change::OneOf(choices) => write!(f, "one_of({})", listed(choices)),
            Change::Custom(_) => write!(f, "custom"),
        }?;
        if self.probability == 1.0 { Ok(()) } else { write!(f, " p={}", self.probability) }
    }
}

fn listed(augments: &[Augment]) -> String {
    augments.iter().map(|augment| format!("{augment:?}")).collect::<Vec<_>>().join(", ")
}

/// A reader's augmentations, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Augmentations(pub Vec<Augment>);

impl Augmentations {
    pub(crate) fn check(&self, size: (usize, usize)) -> Result<()> {
        self.0.iter().try_for_each(|augment| augment.check(size))
    }

    pub(crate) fn apply(&self, image: &mut Canvas, spare: &mut Canvas, rng: &mut Rng) -> Result<()> {
        self.0.iter().try_for_each(|augment| augment.apply(image, spare, rng))
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        if !self.0.is_empty() {
            fingerprint.set("augmentation", listed(&self.0));
        }
    }
}
