//! Random changes to an image, after its geometry and before its normalisation.

use std::array;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::canvas::Canvas;
use super::change::Change;
use super::geometry::random_box;
use super::picture::Picture;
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
    operation: Operation,
    probability: f64,
}

#[derive(Clone)]
enum Operation {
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
    fn new(operation: Operation) -> Self {
        Self { operation, probability: 1.0 }
    }

    /// Mirrors left and right, with the given probability.
    pub fn horizontal_flip(probability: f64) -> Self {
        Self { operation: Operation::HorizontalFlip, probability }
    }

    /// Mirrors top and bottom, with the given probability.
    pub fn vertical_flip(probability: f64) -> Self {
        Self { operation: Operation::VerticalFlip, probability }
    }

    /// Turns a square image by 0, 1, 2 or 3 right angles.
    pub fn quarter_turns() -> Self {
        Self::new(Operation::QuarterTurns)
    }

    /// Turns anticlockwise on the same canvas, with nearest pixels and black corners.
    pub fn rotate(degrees: RangeInclusive<f64>) -> Self {
        Self::new(Operation::Ranged(Ranged::Rotate, degrees))
    }

    /// Blends with black: a factor of 0 gives black, 1 the image, and more a brighter one.
    pub fn brightness(factor: RangeInclusive<f64>) -> Self {
        Self::new(Operation::Ranged(Ranged::Brightness, factor))
    }

    /// Blends with the image's mean grey. A factor of 1 changes nothing.
    pub fn contrast(factor: RangeInclusive<f64>) -> Self {
        Self::new(Operation::Ranged(Ranged::Contrast, factor))
    }

    /// Blends with the grey image. A factor of 1 changes nothing.
    pub fn saturation(factor: RangeInclusive<f64>) -> Self {
        Self::new(Operation::Ranged(Ranged::Saturation, factor))
    }

    /// Shifts hues by a share of the colour circle, from -0.5 to 0.5.
    pub fn hue(shift: RangeInclusive<f64>) -> Self {
        Self::new(Operation::Ranged(Ranged::Hue, shift))
    }

    /// Paints over a box of 2% to 33% of the area, in proportions from 0.3 to 3.3. torchvision
    /// erases to the mean colour, which for ImageNet is `[124, 116, 104]`.
    pub fn erase(probability: f64, colour: [u8; 3]) -> Self {
        Self { operation: Operation::Erase(colour), probability }
    }

    /// Stain jitter in HED space: scales the amounts of haematoxylin, eosin and DAB each by
    /// `1 ± strength`, and shifts each by `± strength`. 0.05 is light and 0.2 strong.
    pub fn stain(strength: f64) -> Self {
        Self::new(Operation::Stain(strength))
    }

    /// Applies exactly one of the choices, drawn uniformly.
    pub fn one_of(choices: impl IntoIterator<Item = Augment>) -> Self {
        Self::new(Operation::OneOf(choices.into_iter().collect()))
    }

    /// Your own change, run on the workers. It must keep the size, and take any randomness from the
    /// generator that it is given.
    pub fn custom(
        change: impl Fn(&mut Picture, &mut Rng) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Operation::Custom(Arc::new(change)))
    }

    /// Applies it only with this probability.
    pub fn with_probability(mut self, probability: f64) -> Self {
        self.probability = probability;
        self
    }

    fn check(&self, (width, height): (usize, usize)) -> Result<()> {
        require!((0.0..=1.0).contains(&self.probability), "{self:?}: the probability must be from 0 to 1");
        match &self.operation {
            Operation::QuarterTurns => {
                require!(
                    width == height,
                    "quarter turns need a square, but the images are {width} x {height}"
                );
            }
            Operation::Ranged(what, range) => {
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
            Operation::Stain(strength) => {
                require!((0.0..=1.0).contains(strength), "{self:?}: the strength must be from 0 to 1");
            }
            Operation::OneOf(choices) => {
                require!(!choices.is_empty(), "one_of needs at least one choice");
                choices.iter().try_for_each(|choice| choice.check((width, height)))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// What it does to one image of this size, if anything.
    fn draw(&self, size: (usize, usize), rng: &mut Rng) -> Option<Drawn<'_>> {
        if !rng.chance(self.probability) {
            return None;
        }
        let change = match &self.operation {
            Operation::HorizontalFlip => Change::FlipHorizontally,
            Operation::VerticalFlip => Change::FlipVertically,
            Operation::QuarterTurns => match rng.below(4) {
                0 => return None,
                2 => Change::HalfTurn,
                turns => Change::Rotate { degrees: 90.0 * turns as f64 },
            },
            Operation::Ranged(what, range) => {
                let value = rng.uniform(*range.start(), *range.end());
                match what {
                    Ranged::Rotate => Change::Rotate { degrees: value },
                    Ranged::Brightness => Change::Brightness(value as f32),
                    Ranged::Contrast => Change::Contrast(value as f32),
                    Ranged::Saturation => Change::Saturation(value as f32),
                    Ranged::Hue => Change::Hue(value as f32),
                }
            }
            Operation::Erase(colour) => {
                Change::Paint(random_box(size, &(0.02..=0.33), &(0.3..=3.3), rng)?, *colour)
            }
            Operation::Stain(strength) => {
                let mut around =
                    |centre: f64| array::from_fn(|_| rng.uniform(centre - strength, centre + strength));
                Change::Stain { gain: around(1.0), shift: around(0.0) }
            }
            Operation::OneOf(choices) => return choices[rng.below(choices.len())].draw(size, rng),
            Operation::Custom(closure) => return Some(Drawn::Custom(&**closure)),
        };
        Some(Drawn::Change(change))
    }
}

enum Drawn<'a> {
    Change(Change),
    Custom(&'a Closure),
}

// Saved positions hold this text.
impl fmt::Debug for Augment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operation {
            Operation::HorizontalFlip => write!(f, "horizontal_flip"),
            Operation::VerticalFlip => write!(f, "vertical_flip"),
            Operation::QuarterTurns => write!(f, "quarter_turns"),
            Operation::Ranged(what, range) => {
                let name = ["rotate", "brightness", "contrast", "saturation", "hue"][*what as usize];
                write!(f, "{name}({}..={})", range.start(), range.end())
            }
            Operation::Erase([r, g, b]) => write!(f, "erase({r} {g} {b})"),
            Operation::Stain(strength) => write!(f, "stain({strength})"),
            Operation::OneOf(choices) => write!(f, "one_of({})", listed(choices)),
            Operation::Custom(_) => write!(f, "custom"),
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

    pub(crate) fn draw(&self, size: (usize, usize), rng: Rng) -> Changes<'_> {
        Changes::draw(&self.0, size, rng)
    }

    pub(crate) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        if !self.0.is_empty() {
            fingerprint.set("augmentation", listed(&self.0));
        }
    }
}

/// What the augmentations do to one image.
pub(crate) struct Changes<'a> {
    drawn: Vec<Change>,
    then: Option<Custom<'a>>,
}

/// A user's closure draws while it renders, so whatever follows it can only be drawn afterwards.
struct Custom<'a> {
    closure: &'a Closure,
    rng: Rng,
    later: &'a [Augment],
}

impl<'a> Changes<'a> {
    fn draw(augments: &'a [Augment], size: (usize, usize), mut rng: Rng) -> Self {
        let mut drawn = Vec::new();
        for (position, augment) in augments.iter().enumerate() {
            match augment.draw(size, &mut rng) {
                Some(Drawn::Change(change)) => drawn.push(change),
                Some(Drawn::Custom(closure)) => {
                    let later = &augments[position + 1..];
                    return Self { drawn, then: Some(Custom { closure, rng, later }) };
                }
                None => {}
            }
        }
        Self { drawn, then: None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.drawn.is_empty() && self.then.is_none()
    }

    pub(crate) fn render(&self, image: &mut Canvas, spare: &mut Canvas) -> Result<()> {
        for change in &self.drawn {
            change.render(image, spare);
        }
        self.then.as_ref().map_or(Ok(()), |custom| custom.render(image, spare))
    }
}

impl Custom<'_> {
    fn render(&self, image: &mut Canvas, spare: &mut Canvas) -> Result<()> {
        let &mut Canvas { width, height, .. } = image;
        let mut rng = self.rng.clone();
        let mut picture = Picture::of(image);
        (self.closure)(&mut picture, &mut rng).map_err(Error::callback)?;
        if picture.width() != width || picture.height() != height {
            bad_data!("a custom augmentation turned {width} x {height} pixels into a {picture:?}");
        }
        image.set_rgb(width, height, picture.pixels().as_flattened());
        Changes::draw(self.later, (width, height), rng).render(image, spare)
    }
}

impl fmt::Debug for Changes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.drawn).entries(self.then.iter().map(|_| "custom")).finish()
    }
}
