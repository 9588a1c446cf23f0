//! RandAugment with timm's operations and amounts.

use std::fmt;

use super::change::Change;
use crate::error::{Error, Result, require};
use crate::pixels::canvas::motion::{Motion, Warping};
use crate::pixels::canvas::pixel;
use crate::pixels::canvas::resize::Filter;
use crate::pixels::canvas::tone::Tone;
use crate::pixels::canvas::warp::Warp;
use crate::random::Rng;

const OPERATIONS: usize = 15;
const FULL_MAGNITUDE: f64 = 10.0;
/// A larger deviation stands for a uniform draw up to the magnitude.
const LARGEST_DEVIATION: f64 = 100.0;
const IMAGENET_MEAN_COLOUR: [u8; 3] = [124, 116, 104];

#[derive(Clone, Copy)]
pub(super) struct TimmPolicy {
    magnitude: f64,
    deviation: f64,
    largest_magnitude: f64,
    operations: usize,
    /// Of each operation that is picked.
    probability: f64,
    /// Whether every operation grows stronger with the magnitude.
    is_increasing: bool,
}

impl TimmPolicy {
    pub(super) fn parse(config: &str) -> Result<Self> {
        let mut policy = Self {
            magnitude: FULL_MAGNITUDE,
            deviation: 0.0,
            largest_magnitude: FULL_MAGNITUDE,
            operations: 2,
            probability: 0.5,
            is_increasing: false,
        };
        let mut parts = config.split('-');
        require!(parts.next() == Some("rand"), "{config:?} is no policy such as rand-m9-mstd0.5-inc1");
        for part in parts {
            let unknown = || {
                Error::settings(format!(
                    "{config:?}: {part:?} is none of m, mmax or n up to 100, p up to 1, mstd, inc0 and inc1"
                ))
            };
            let (key, number) = part.split_at(part.find(char::is_numeric).ok_or_else(unknown)?);
            match (key, number.parse::<f64>().map_err(|_| unknown())?) {
                ("m", value @ ..=100.0) => policy.magnitude = value,
                ("mstd", value) => policy.deviation = value,
                ("mmax", value @ 1.0..=100.0) => policy.largest_magnitude = value,
                ("n", value @ ..=100.0) if value.fract() == 0.0 => policy.operations = value as usize,
                ("p", value @ ..=1.0) => policy.probability = value,
                ("inc", 1.0) => policy.is_increasing = true,
                ("inc", 0.0) => policy.is_increasing = false,
                _ => return Err(unknown()),
            }
        }
        Ok(policy)
    }

    pub(super) fn draw(
        self,
        size: (usize, usize),
        filter: Option<Filter>,
        fill: Option<[u8; 3]>,
        rng: &mut Rng,
        drawn: &mut Vec<Change>,
    ) {
        for _ in 0..self.operations {
            if rng.chance(self.probability) {
                let filter = filter.unwrap_or([Filter::Bilinear, Filter::Bicubic][rng.below(2)]);
                let fill = pixel(fill.unwrap_or(IMAGENET_MEAN_COLOUR));
                drawn.push(self.draw_one(size, Warping { filter, fill }, rng));
            }
        }
    }

    /// The magnitude, as a share of the full one.
    fn draw_strength(self, rng: &mut Rng) -> f64 {
        let magnitude = if self.deviation > LARGEST_DEVIATION {
            rng.uniform(0.0, self.magnitude)
        } else {
            self.magnitude + self.deviation * rng.normal()
        };
        magnitude.clamp(0.0, self.largest_magnitude) / FULL_MAGNITUDE
    }

    fn draw_one(self, size: (usize, usize), warping: Warping, rng: &mut Rng) -> Change {
        let strength = self.draw_strength(rng);
        let signed = if rng.chance(0.5) { -strength } else { strength };
        let warped = |warp| Change::Motion(Motion::Warp(warp, warping));
        let mapped = |matrix| warped(Warp::of_matrix(matrix));
        let mut factor = strength * 1.8 + 0.1;
        let mut bits = (strength * 4.0) as u8;
        let mut threshold = (strength * 256.0).trunc().min(256.0);
        if self.is_increasing {
            factor = (1.0 + signed * 0.9).max(0.1);
            bits = 4u8.saturating_sub(bits);
            threshold = 256.0 - threshold;
        }
        match rng.below(OPERATIONS) {
            0 => Change::Tone(Tone::Autocontrast),
            1 => Change::Tone(Tone::Equalize),
            2 => Change::Tone(Tone::Invert),
            3 => Change::Tone(Tone::Posterize { bits: bits.min(8) }),
            4 => Change::Tone(Tone::Solarize { threshold }),
            5 => Change::Tone(Tone::SolarizeAdd((strength * 110.0).min(128.0) as u8)),
            6 => Change::Saturation(factor as f32),
            7 => Change::Contrast(factor as f32),
            8 => Change::brightness(factor as f32),
            9 => Change::Sharpness(factor as f32),
            10 => warped(Warp::rotation(signed * 30.0, size)),
            11 => mapped([1.0, signed * 0.3, 0.0, 0.0, 1.0, 0.0]),
            12 => mapped([1.0, 0.0, 0.0, signed * 0.3, 1.0, 0.0]),
            13 => mapped([1.0, 0.0, signed * 0.45 * size.0 as f64, 0.0, 1.0, 0.0]),
            _ => mapped([1.0, 0.0, 0.0, 0.0, 1.0, signed * 0.45 * size.1 as f64]),
        }
    }
}

impl fmt::Display for TimmPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { magnitude, deviation, largest_magnitude, operations, probability, .. } = self;
        let increasing = u8::from(self.is_increasing);
        write!(
            f,
            "rand-m{magnitude}-mstd{deviation}-mmax{largest_magnitude}-n{operations}-p{probability}-inc{increasing}"
        )
    }
}
