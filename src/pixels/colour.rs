//! Augmentations that change colours.

use std::array;

use super::canvas::{Pixel, luma, pixel, rgb};

/// Pillow's blend, which truncates.
fn blend(base: u8, value: u8, factor: f32) -> u8 {
    (f32::from(base) + factor * (f32::from(value) - f32::from(base))) as u8
}

fn blend_with_grey(pixels: &mut [Pixel], grey: u8, factor: f32) {
    let table: [u8; 256] = array::from_fn(|value| blend(grey, value as u8, factor));
    pixels.iter_mut().for_each(|p| *p = pixel(rgb(*p).map(|value| table[usize::from(value)])));
}

pub(super) fn brightness(pixels: &mut [Pixel], factor: f32) {
    blend_with_grey(pixels, 0, factor);
}

pub(super) fn contrast(pixels: &mut [Pixel], factor: f32) {
    let sum: u64 = pixels.iter().map(|&p| u64::from(luma(p))).sum();
    blend_with_grey(pixels, (sum as f64 / pixels.len() as f64 + 0.5) as u8, factor);
}

pub(super) fn saturation(pixels: &mut [Pixel], factor: f32) {
    pixels.iter_mut().for_each(|p| *p = pixel(rgb(*p).map(|value| blend(luma(*p), value, factor))));
}

/// Moves each hue round the HSV circle by `turns`, from -0.5 to 0.5.
pub(super) fn hue(pixels: &mut [Pixel], turns: f32) {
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

/// The optical densities in red, green and blue of haematoxylin, eosin and DAB (Ruifrok and
/// Johnston, 2001).
const STAINS: [[f64; 3]; 3] = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]];

/// Changes the amount of each stain to `gain * amount + shift`, in natural-log optical density.
pub(super) fn stain(pixels: &mut [Pixel], gain: [f64; 3], shift: [f64; 3]) {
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
