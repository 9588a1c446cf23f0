//! The augmentations that users choose from.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::affine::Affine;
use super::change::Change;
use super::timm::TimmPolicy;
use super::torchvision::Policy;
use super::transform::{Augment, Grouping, Transform};
use crate::error::Result;
use crate::pixels::canvas::motion::Motion;
use crate::pixels::canvas::resize::Filter;
use crate::pixels::canvas::tone::Tone;
use crate::pixels::picture::Picture;
use crate::random::Rng;

impl Augment {
    fn new(transform: Transform) -> Self {
        Self { transform, probability: 1.0, filter: None, fill: None }
    }

    fn fixed(text: impl Into<String>, change: Change) -> Self {
        Self::new(Transform::Fixed(text.into(), change))
    }

    fn blend(name: &'static str, change: fn(f32) -> Change, range: RangeInclusive<f64>) -> Self {
        Self::new(Transform::Ranged { name, change, range, limits: [0.0, 255.0] })
    }

    /// Mirrors left and right, with the given probability.
    pub fn horizontal_flip(probability: f64) -> Self {
        Self::fixed("horizontal_flip", Change::Motion(Motion::FlipHorizontally)).with_probability(probability)
    }

    /// Mirrors top and bottom, with the given probability.
    pub fn vertical_flip(probability: f64) -> Self {
        Self::fixed("vertical_flip", Change::Motion(Motion::FlipVertically)).with_probability(probability)
    }

    /// Turns a square image by 0, 1, 2 or 3 right angles.
    pub fn quarter_turns() -> Self {
        Self::new(Transform::QuarterTurns)
    }

    /// Turns anticlockwise on the same canvas, by default with nearest pixels and black corners.
    pub fn rotate(degrees: RangeInclusive<f64>) -> Self {
        Self::new(Transform::Rotate(degrees))
    }

    /// torchvision's `RandomAffine`, by default with nearest pixels on black.
    pub fn affine(affine: Affine) -> Self {
        Self::new(Transform::Affine(affine))
    }

    /// Blends with black: a factor of 0 gives black, 1 the image, and more a brighter one.
    pub fn brightness(factor: RangeInclusive<f64>) -> Self {
        Self::blend("brightness", Change::brightness, factor)
    }

    /// Blends with the image's mean grey. A factor of 1 changes nothing.
    pub fn contrast(factor: RangeInclusive<f64>) -> Self {
        Self::blend("contrast", Change::Contrast, factor)
    }

    /// Blends with the grey image. A factor of 1 changes nothing.
    pub fn saturation(factor: RangeInclusive<f64>) -> Self {
        Self::blend("saturation", Change::Saturation, factor)
    }

    /// Shifts hues by a share of the colour circle, from -0.5 to 0.5.
    pub fn hue(shift: RangeInclusive<f64>) -> Self {
        Self::new(Transform::Ranged { name: "hue", change: Change::Hue, range: shift, limits: [-0.5, 0.5] })
    }

    /// torchvision's `ColorJitter`: the four changes in a random order. Each factor is within its
    /// strength of 1, the hue's shift is within its strength of 0, and a strength of 0 leaves one out.
    pub fn color_jitter(brightness: f64, contrast: f64, saturation: f64, hue: f64) -> Self {
        let around_one = |strength: f64| (1.0 - strength).max(0.0)..=1.0 + strength;
        let all = [
            (brightness, Self::brightness(around_one(brightness))),
            (contrast, Self::contrast(around_one(contrast))),
            (saturation, Self::saturation(around_one(saturation))),
            (hue, Self::hue(-hue..=hue)),
        ];
        let used = all.into_iter().filter(|(strength, _)| *strength != 0.0).map(|(_, augment)| augment);
        Self::new(Transform::Group(Grouping::RandomOrder, used.collect()))
    }

    /// Blends with a smoothed image. A factor of 1 changes nothing, and more sharpens.
    pub fn sharpness(factor: RangeInclusive<f64>) -> Self {
        Self::blend("sharpness", Change::Sharpness, factor)
    }

    /// torchvision's `GaussianBlur`, with an odd `kernel` of at most 255 pixels.
    pub fn gaussian_blur(kernel: usize, sigma: RangeInclusive<f64>) -> Self {
        Self::new(Transform::Blur { kernel: Some(kernel), sigma })
    }

    /// Gives all three channels the grey level.
    pub fn grey() -> Self {
        Self::fixed("grey", Change::Saturation(0.0))
    }

    /// Takes each value from 255.
    pub fn invert() -> Self {
        Self::fixed("invert", Change::Tone(Tone::Invert))
    }

    /// Inverts the values from `threshold` up.
    pub fn solarize(threshold: u8) -> Self {
        let tone = Tone::Solarize { threshold: threshold.into() };
        Self::fixed(format!("solarize({threshold})"), Change::Tone(tone))
    }

    /// Keeps so many of the highest bits of each value, from 0 to 8.
    pub fn posterize(bits: u8) -> Self {
        Self::fixed(format!("posterize({bits})"), Change::Tone(Tone::Posterize { bits }))
    }

    /// Stretches each channel to reach from 0 to 255.
    pub fn autocontrast() -> Self {
        Self::fixed("autocontrast", Change::Tone(Tone::Autocontrast))
    }

    /// Flattens each channel's histogram.
    pub fn equalize() -> Self {
        Self::fixed("equalize", Change::Tone(Tone::Equalize))
    }

    /// Paints over a box of 2% to 33% of the area, in proportions from 0.3 to 3.3. torchvision
    /// erases to the mean colour, which for ImageNet is `[124, 116, 104]`.
    pub fn erase(probability: f64, colour: [u8; 3]) -> Self {
        Self::new(Transform::Erase(Some(colour))).with_probability(probability)
    }

    /// As [`erase`](Self::erase), with noise that is standard normal under ImageNet's mean and std, apart
    /// from being clipped to black and white. It is timm's `pixel` mode.
    pub fn erase_with_noise(probability: f64) -> Self {
        Self::new(Transform::Erase(None)).with_probability(probability)
    }

    /// Stain jitter in HED space: scales the amounts of haematoxylin, eosin and DAB each by
    /// `1 ± strength`, and shifts each by `± strength`. 0.05 is light and 0.2 strong.
    pub fn stain(strength: f64) -> Self {
        Self::new(Transform::Stain(strength))
    }

    /// torchvision's `RandAugment`: so many of its 14 operations, at a magnitude from 0 to 30. Its
    /// defaults are 2 and 9, with nearest pixels on black.
    pub fn rand_augment(operations: usize, magnitude: usize) -> Self {
        Self::new(Transform::Policy(Policy::Rand { operations, magnitude }))
    }

    /// torchvision's `TrivialAugmentWide`: one of 14 operations, at any magnitude.
    pub fn trivial_augment_wide() -> Self {
        Self::new(Transform::Policy(Policy::TrivialWide))
    }

    /// timm's RandAugment, from its `--aa` text, such as `rand-m9-mstd0.5-inc1`. The keys are `m`, `n`, `p`,
    /// `mstd`, `mmax` and `inc`. By default each warp is bilinear or bicubic at random, on ImageNet's mean colour.
    pub fn timm_rand_augment(config: &str) -> Result<Self> {
        Ok(Self::new(Transform::Timm(TimmPolicy::parse(config)?)))
    }

    /// SimCLR's changes of colour: jitter 80% of the time, grey 20%, and half of the time a blur whose kernel is a
    /// tenth of the side.
    pub fn simclr() -> Self {
        Self::sequence([
            Self::color_jitter(0.8, 0.8, 0.8, 0.2).with_probability(0.8),
            Self::grey().with_probability(0.2),
            Self::new(Transform::Blur { kernel: None, sigma: 0.1..=2.0 }).with_probability(0.5),
        ])
    }

    /// Applies exactly one of the choices, drawn uniformly.
    pub fn one_of(choices: impl IntoIterator<Item = Augment>) -> Self {
        Self::new(Transform::Group(Grouping::OneOf, choices.into_iter().collect()))
    }

    /// Applies all of them in order, as one augmentation with one probability.
    pub fn sequence(steps: impl IntoIterator<Item = Augment>) -> Self {
        Self::new(Transform::Group(Grouping::Sequence, steps.into_iter().collect()))
    }

    /// Your own change, run on the workers. It must keep the size, and take any randomness from the
    /// generator that it is given. Masks and boxes cannot follow it, so a reader that has them refuses it.
    pub fn custom(
        change: impl Fn(&mut Picture, &mut Rng) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Transform::Custom { closure: Arc::new(change), may_move: true })
    }

    /// As [`custom`](Self::custom), for a change that moves nothing, so that masks and boxes stay true.
    pub fn custom_color(
        change: impl Fn(&mut Picture, &mut Rng) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Transform::Custom { closure: Arc::new(change), may_move: false })
    }

    /// Applies it only with this probability.
    pub fn with_probability(mut self, probability: f64) -> Self {
        self.probability = probability;
        self
    }

    /// For a rotation, an affine map or a policy: `Nearest`, `Bilinear` or `Bicubic`.
    pub fn with_filter(mut self, filter: Filter) -> Self {
        self.filter = Some(filter);
        self
    }

    /// For a rotation, an affine map or a policy: the colour of what it uncovers.
    pub fn with_fill(mut self, colour: [u8; 3]) -> Self {
        self.fill = Some(colour);
        self
    }
}
