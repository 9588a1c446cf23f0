//! Augmentations that change colours.

use std::array;

use super::wide::{larger, level, smaller, vectorised};
use super::{Canvas, Pixel, Rect, luma, pixel, rgb};
use crate::pixels::format::IMAGENET;
use crate::random::Rng;

/// Pillow's blend, which truncates.
pub(crate) fn plain_blend(base: u8, value: u8, factor: f32) -> u8 {
    (f32::from(base) + factor * (f32::from(value) - f32::from(base))) as u8
}

#[inline(always)]
pub(crate) fn blend(base: f32, value: f32, factor: f32) -> u32 {
    level(base + factor * (value - base))
}

#[inline(always)]
fn floats(pixel: Pixel) -> [f32; 3] {
    let channel = |shift: u32| (pixel >> shift & 255) as i32 as f32;
    [channel(0), channel(8), channel(16)]
}

pub(crate) fn mean_grey(pixels: &[Pixel]) -> u8 {
    let sum: u64 = vectorised(
        #[inline(always)]
        || pixels.iter().map(|&p| u64::from(luma(p))).sum(),
    );
    (sum as f64 / pixels.len() as f64 + 0.5) as u8
}

pub(crate) fn saturation(pixels: &mut [Pixel], factor: f32) {
    vectorised(
        #[inline(always)]
        || {
            for p in pixels {
                let grey = f32::from(luma(*p));
                let [r, g, b] = floats(*p);
                *p = blend(grey, r, factor) | blend(grey, g, factor) << 8 | blend(grey, b, factor) << 16;
            }
        },
    );
}

/// Moves each hue round the HSV circle by `turns`, from -0.5 to 0.5.
pub(crate) fn hue(pixels: &mut [Pixel], turns: f32) {
    vectorised(
        #[inline(always)]
        || {
            for p in pixels {
                let [r, g, b] = floats(*p);
                let top = larger(larger(r, g), b);
                let chroma = top - smaller(smaller(r, g), b);
                let sector = if top == r {
                    0.0
                } else if top == g {
                    2.0
                } else {
                    4.0
                };
                let rise = if top == r {
                    g - b
                } else if top == g {
                    b - r
                } else {
                    r - g
                };
                let hue = sector + rise / larger(chroma, 1.0) + 6.0 * turns;
                *p = channel_at(11.0 + hue, top, chroma)
                    | channel_at(9.0 + hue, top, chroma) << 8
                    | channel_at(7.0 + hue, top, chroma) << 16;
            }
        },
    );
}

/// A channel's level, so many sixths round the circle.
#[inline(always)]
fn channel_at(sixths: f32, top: f32, chroma: f32) -> u32 {
    let sixths = sixths - 6.0 * (sixths / 6.0).trunc();
    let fall = smaller(larger(smaller(sixths, 4.0 - sixths), 0.0), 1.0);
    level(top - chroma * fall + 0.5)
}

/// Fills an area with what ImageNet's normalisation turns into standard normal noise.
pub(crate) fn noise(image: &mut Canvas, area: Rect, seed: u64) {
    /// Of the sum of eight random bytes, which is close to normal.
    const MEAN: f64 = 1020.0;
    const DEVIATION: f64 = 209.0;
    let (mean, std) = IMAGENET;
    let mut rng = Rng::new(seed);
    for p in image.rows_mut(area).flatten() {
        *p = pixel(array::from_fn(|channel| {
            let sum: u32 = rng.bits().to_le_bytes().into_iter().map(u32::from).sum();
            let normal = (f64::from(sum) - MEAN) * (1.0 / DEVIATION);
            (255.0 * (mean[channel] + std[channel] * normal) + 0.5) as u8
        }));
    }
}

/// The optical densities in red, green and blue of haematoxylin, eosin and DAB (Ruifrok and
/// Johnston, 2001).
const STAINS: [[f64; 3]; 3] = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]];

/// Changes the amount of each stain to `gain * amount + shift`, in natural-log optical density.
pub(crate) fn stain(pixels: &mut [Pixel], gain: [f64; 3], shift: [f64; 3]) {
    let at = |row: usize, column: usize| STAINS[row % 3][column % 3];
    let cofactor =
        |s: usize, c: usize| at(s + 1, c + 1) * at(s + 2, c + 2) - at(s + 1, c + 2) * at(s + 2, c + 1);
    let determinant: f64 = (0..3).map(|c| at(0, c) * cofactor(0, c)).sum();
    // The change is linear in log intensity, so each output is a product of powers of the inputs.
    let tables: [[[f32; 256]; 3]; 3] = array::from_fn(|to| {
        let level = 255.0 * (-(0..3).map(|s| shift[s] * at(s, to)).sum::<f64>()).exp();
        array::from_fn(|from| {
            let power: f64 = (0..3).map(|s| cofactor(s, from) / determinant * gain[s] * at(s, to)).sum();
            array::from_fn(|value| {
                ((value.max(1) as f64 / 255.0).powf(power) * if from == 0 { level } else { 1.0 }) as f32
            })
        })
    });
    for p in pixels {
        let [r, g, b] = rgb(*p).map(usize::from);
        *p = pixel(tables.each_ref().map(|table| (table[0][r] * table[1][g] * table[2][b] + 0.5) as u8));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain_hue(pixels: &mut [Pixel], turns: f32) {
        for p in pixels {
            let [r, g, b] = rgb(*p).map(f32::from);
            let top = r.max(g).max(b);
            let chroma = top - r.min(g).min(b);
            let (sector, rise) = if top == r {
                (0.0, g - b)
            } else if top == g {
                (2.0, b - r)
            } else {
                (4.0, r - g)
            };
            let hue = sector + rise / chroma.max(1.0) + 6.0 * turns;
            *p = pixel([11.0, 9.0, 7.0].map(|offset: f32| {
                let k = offset + hue;
                let k = k - 6.0 * (k / 6.0) as i32 as f32;
                (top - chroma * k.min(4.0 - k).clamp(0.0, 1.0) + 0.5) as u8
            }));
        }
    }

    #[test]
    fn the_vectorised_loops_equal_the_plain_ones() {
        let mut rng = Rng::new(3);
        for _ in 0..100 {
            let mask = [0xFF_FFFF, 0xC0_C0C0, 0x03_0303][rng.below(3)];
            let pixels: Vec<Pixel> = (0..3001).map(|_| rng.bits() as u32 & mask).collect();
            let turns = rng.uniform(-0.5, 0.5) as f32;
            let mut fast = pixels.clone();
            let mut plain = pixels.clone();
            hue(&mut fast, turns);
            plain_hue(&mut plain, turns);
            assert!(fast == plain, "hue {turns}");

            let factor = rng.uniform(0.0, 3.0) as f32;
            saturation(&mut fast, factor);
            plain
                .iter_mut()
                .for_each(|p| *p = pixel(rgb(*p).map(|value| plain_blend(luma(*p), value, factor))));
            assert!(fast == plain, "saturation {factor}");
        }
    }

    #[test]
    fn stain_jitter_changes_the_amounts_that_a_pixel_was_mixed_from() {
        let mix = |amounts: [f64; 3]| -> [u8; 3] {
            array::from_fn(|c| {
                (255.0 * (-(0..3).map(|s| amounts[s] * STAINS[s][c]).sum::<f64>()).exp()).round() as u8
            })
        };
        let gain = [1.2, 0.8, 1.0];
        let shift = [0.05, -0.03, 0.02];
        for amounts in [[0.9, 0.1, 0.0], [0.1, 0.7, 0.05], [0.3, 0.3, 0.4]] {
            let mut pixels = [pixel(mix(amounts))];
            stain(&mut pixels, gain, shift);
            let expected = mix(array::from_fn(|s| gain[s] * amounts[s] + shift[s]));
            assert!(rgb(pixels[0]).iter().zip(expected).all(|(a, b)| a.abs_diff(b) <= 1), "{amounts:?}");
        }
    }
}
