//! What an augmentation is, and its text.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::affine::Affine;
use super::timm::TimmPolicy;
use super::torchvision::Policy;
use crate::pixels::canvas::resize::Filter;
use crate::pixels::picture::Picture;
use crate::random::Rng;

pub(super) type Closure = dyn Fn(&mut Picture, &mut Rng) -> anyhow::Result<()> + Send + Sync;

/// One change to an image. It comes after the geometry, so it works on the batch's size.
///
/// Each range is drawn from uniformly, for each image. A reader applies the augmentations that you
/// give it in either phase; in evaluation an image gets the same draws every time.
///
/// ```
/// use tch_feed::pixels::{Augment, Filter};
///
/// let policy = Augment::rand_augment(2, 9).with_filter(Filter::Bilinear);
/// let colour = Augment::one_of([Augment::brightness(0.6..=1.4), Augment::hue(-0.1..=0.1)]).with_probability(0.8);
/// let no_blue = Augment::custom_color(|picture, _rng| {
///     picture.pixels_mut().iter_mut().for_each(|pixel| pixel[2] = 0);
///     Ok(())
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Augment {
    pub(super) operation: Operation,
    pub(super) probability: f64,
    pub(super) filter: Option<Filter>,
    pub(super) fill: Option<[u8; 3]>,
}

#[derive(Clone)]
pub(super) enum Operation {
    Plain(Plain),
    Ranged(Ranged, RangeInclusive<f64>),
    Affine(Affine),
    Posterize(u8),
    Solarize(u8),
    /// With no kernel it spans a tenth of the image.
    Blur {
        kernel: Option<usize>,
        sigma: RangeInclusive<f64>,
    },
    /// With no colour it is noise.
    Erase(Option<[u8; 3]>),
    Stain(f64),
    Policy(Policy),
    Timm(TimmPolicy),
    Group(Grouping, Vec<Augment>),
    Custom {
        closure: Arc<Closure>,
        may_move: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Plain {
    HorizontalFlip,
    VerticalFlip,
    QuarterTurns,
    Grey,
    Invert,
    Autocontrast,
    Equalize,
}

#[derive(Clone, Copy)]
pub(super) enum Ranged {
    Rotate,
    Brightness,
    Contrast,
    Saturation,
    Hue,
    Sharpness,
}

#[derive(Clone, Copy)]
pub(super) enum Grouping {
    OneOf,
    Sequence,
    RandomOrder,
}

// Saved positions hold this text.
impl fmt::Debug for Augment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operation {
            Operation::Plain(what) => {
                let names = [
                    "horizontal_flip",
                    "vertical_flip",
                    "quarter_turns",
                    "grey",
                    "invert",
                    "autocontrast",
                    "equalize",
                ];
                f.write_str(names[*what as usize])
            }
            Operation::Ranged(what, range) => {
                let names = ["rotate", "brightness", "contrast", "saturation", "hue", "sharpness"];
                write!(f, "{}({}..={})", names[*what as usize], range.start(), range.end())
            }
            Operation::Affine(affine) => write!(f, "affine({})", affine.describe()),
            Operation::Posterize(bits) => write!(f, "posterize({bits})"),
            Operation::Solarize(threshold) => write!(f, "solarize({threshold})"),
            Operation::Blur { kernel, sigma } => {
                let kernel = kernel.map_or("tenth".into(), |kernel| kernel.to_string());
                write!(f, "gaussian_blur({kernel} {}..={})", sigma.start(), sigma.end())
            }
            Operation::Erase(Some([r, g, b])) => write!(f, "erase({r} {g} {b})"),
            Operation::Erase(None) => write!(f, "erase_with_noise"),
            Operation::Stain(strength) => write!(f, "stain({strength})"),
            Operation::Policy(Policy::Rand { operations, magnitude }) => {
                write!(f, "rand_augment({operations} {magnitude})")
            }
            Operation::Policy(Policy::TrivialWide) => write!(f, "trivial_augment_wide"),
            Operation::Timm(policy) => write!(f, "timm({policy})"),
            Operation::Group(how, members) => {
                write!(f, "{}({})", ["one_of", "sequence", "random_order"][*how as usize], listed(members))
            }
            Operation::Custom { .. } => write!(f, "custom"),
        }?;
        if let Some(filter) = self.filter {
            write!(f, " {filter}")?;
        }
        if let Some([r, g, b]) = self.fill {
            write!(f, " fill={r},{g},{b}")?;
        }
        if self.probability == 1.0 { Ok(()) } else { write!(f, " p={}", self.probability) }
    }
}

pub(super) fn listed(augments: &[Augment]) -> String {
    augments.iter().map(|augment| format!("{augment:?}")).collect::<Vec<_>>().join(", ")
}
