//! RandAugment and TrivialAugmentWide, with torchvision's operations and amounts.

use super::change::Change;
use crate::pixels::canvas::motion::{Motion, Warping};
use crate::pixels::canvas::tone::Tone;
use crate::pixels::canvas::warp::Warp;
use crate::random::Rng;

pub(super) const LARGEST_MAGNITUDE: usize = 30;
const OPERATIONS: usize = 14;

#[derive(Clone, Copy)]
pub(super) enum Policy {
    Rand { operations: usize, magnitude: usize },
    TrivialWide,
}

/// The amounts at the largest magnitude.
struct Reach {
    shear: f64,
    /// In pixels, for x and y.
    shift: [f64; 2],
    degrees: f64,
    enhancement: f64,
    bits_lost: f64,
}

impl Policy {
    pub(super) fn draw(self, size: (usize, usize), warping: Warping, rng: &mut Rng, drawn: &mut Vec<Change>) {
        match self {
            Self::Rand { operations, magnitude } => {
                let shift = [size.0, size.1].map(|side| 150.0 / 331.0 * side as f64);
                let reach = Reach { shear: 0.3, shift, degrees: 30.0, enhancement: 0.9, bits_lost: 4.0 };
                drawn.extend((0..operations).filter_map(|_| reach.draw(magnitude, size, warping, rng)));
            }
            Self::TrivialWide => {
                let reach = Reach {
                    shear: 0.99,
                    shift: [32.0; 2],
                    degrees: 135.0,
                    enhancement: 0.99,
                    bits_lost: 6.0,
                };
                drawn.extend(reach.draw(rng.below(LARGEST_MAGNITUDE + 1), size, warping, rng));
            }
        }
    }
}

/// An entry of `torch.linspace`, whose rounding decides whole pixels and thresholds.
fn between(first: f64, last: f64, magnitude: usize) -> f64 {
    let step = (last as f32 - first as f32) / LARGEST_MAGNITUDE as f32;
    if magnitude < LARGEST_MAGNITUDE / 2 {
        step.mul_add(magnitude as f32, first as f32).into()
    } else {
        (-step).mul_add((LARGEST_MAGNITUDE - magnitude) as f32, last as f32).into()
    }
}

impl Reach {
    fn draw(
        &self,
        magnitude: usize,
        size: (usize, usize),
        warping: Warping,
        rng: &mut Rng,
    ) -> Option<Change> {
        let operation = rng.below(OPERATIONS);
        let sign = if rng.chance(0.5) { -1.0 } else { 1.0 };
        let signed = |most: f64| sign * between(0.0, most, magnitude);
        let warped = |warp| Change::Motion(Motion::Warp(warp, warping));
        let mapped = |matrix| warped(Warp::of_matrix(matrix));
        let factor = (1.0 + signed(self.enhancement)) as f32;
        let bits = 8.0 - magnitude as f64 / (LARGEST_MAGNITUDE as f64 / self.bits_lost);
        Some(match operation {
            0 => return None,
            1 => mapped([1.0, signed(self.shear), 0.0, 0.0, 1.0, 0.0]),
            2 => mapped([1.0, 0.0, 0.0, signed(self.shear), 1.0, 0.0]),
            3 => mapped([1.0, 0.0, signed(self.shift[0]).trunc(), 0.0, 1.0, 0.0]),
            4 => mapped([1.0, 0.0, 0.0, 0.0, 1.0, signed(self.shift[1]).trunc()]),
            5 => warped(Warp::rotation(signed(self.degrees), size)),
            6 => Change::brightness(factor),
            7 => Change::Saturation(factor),
            8 => Change::Contrast(factor),
            9 => Change::Sharpness(factor),
            10 => Change::Tone(Tone::Posterize { bits: bits.round_ties_even() as u8 }),
            11 => Change::Tone(Tone::Solarize { threshold: 255.0 * between(1.0, 0.0, magnitude) }),
            12 => Change::Tone(Tone::Autocontrast),
            _ => Change::Tone(Tone::Equalize),
        })
    }
}
