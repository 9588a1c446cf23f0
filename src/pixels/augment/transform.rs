//! What an augmentation is, and its text.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::affine::Affine;
use super::change::Change;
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
    pub(super) transform: Transform,
    pub(super) probability: f64,
    pub(super) filter: Option<Filter>,
    pub(super) fill: Option<[u8; 3]>,
}

#[derive(Clone)]
pub(super) enum Transform {
    /// A change that draws no number, after its text in a fingerprint.
    Fixed(String, Change),
    /// A change by one number from the range, which must lie within the limits.
    Ranged {
        name: &'static str,
        change: fn(f32) -> Change,
        range: RangeInclusive<f64>,
        limits: [f64; 2],
    },
    QuarterTurns,
    Rotate(RangeInclusive<f64>),
    Affine(Affine),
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
pub(super) enum Grouping {
    OneOf,
    Sequence,
    RandomOrder,
}

// Saved positions hold this text.
impl fmt::Debug for Augment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.transform {
            Transform::Fixed(text, _) => f.write_str(text),
            Transform::Ranged { name, range, .. } => write!(f, "{name}({}..={})", range.start(), range.end()),
            Transform::QuarterTurns => write!(f, "quarter_turns"),
            Transform::Rotate(range) => write!(f, "rotate({}..={})", range.start(), range.end()),
            Transform::Affine(affine) => write!(f, "affine({})", affine.describe()),
            Transform::Blur { kernel, sigma } => {
                let kernel = kernel.map_or("tenth".into(), |kernel| kernel.to_string());
                write!(f, "gaussian_blur({kernel} {}..={})", sigma.start(), sigma.end())
            }
            Transform::Erase(Some([r, g, b])) => write!(f, "erase({r} {g} {b})"),
            Transform::Erase(None) => write!(f, "erase_with_noise"),
            Transform::Stain(strength) => write!(f, "stain({strength})"),
            Transform::Policy(Policy::Rand { operations, magnitude }) => {
                write!(f, "rand_augment({operations} {magnitude})")
            }
            Transform::Policy(Policy::TrivialWide) => write!(f, "trivial_augment_wide"),
            Transform::Timm(policy) => write!(f, "timm({policy})"),
            Transform::Group(how, members) => {
                write!(f, "{}({})", ["one_of", "sequence", "random_order"][*how as usize], listed(members))
            }
            Transform::Custom { .. } => write!(f, "custom"),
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

pub(crate) fn listed(augments: &[Augment]) -> String {
    augments.iter().map(|augment| format!("{augment:?}")).collect::<Vec<_>>().join(", ")
}
