//! Reinhard's colour transfer: a patch gets the target's mean and spread in CIELAB.

use std::array;
use std::sync::LazyLock;

use crate::pixels::canvas::{Pixel, pixel, rgb};

type Vector = [f32; 3];

const TO_XYZ: [Vector; 3] =
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]];
const FROM_XYZ: [Vector; 3] =
    [[3.240481, -1.537152, -0.498536], [-0.969255, 1.87599, 0.041556], [0.055647, -0.204041, 1.057311]];
const WHITE: Vector = [0.95047, 1.0, 1.08883];
/// Where CIELAB's cube root gives way to a line, and that line.
const KNEE: f32 = 0.008856;
const SLOPE: f32 = 7.787;
const OFFSET: f32 = 16.0 / 116.0;
/// In CIELAB's units. A flatter channel is noise, which must not be stretched.
const LEAST_SPREAD: f64 = 0.5;

/// The light of each level of sRGB.
static LINEAR: LazyLock<[f32; 256]> = LazyLock::new(|| {
    array::from_fn(|level| {
        let value = level as f32 / 255.0;
        if value > 0.04045 { ((value + 0.055) / 1.055).powf(2.4) } else { value / 12.92 }
    })
});

fn times(matrix: [Vector; 3], vector: Vector) -> Vector {
    matrix.map(|row| row[0] * vector[0] + row[1] * vector[1] + row[2] * vector[2])
}

fn to_lab(pixel: Pixel) -> Vector {
    let xyz = times(TO_XYZ, rgb(pixel).map(|level| LINEAR[usize::from(level)]));
    let compressed = |share: f32| if share > KNEE { share.cbrt() } else { SLOPE * share + OFFSET };
    let [x, y, z] = array::from_fn(|c| compressed(xyz[c] / WHITE[c]));
    [116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z)]
}

fn from_lab([lightness, a, b]: Vector) -> Pixel {
    let y = (lightness + 16.0) / 116.0;
    let compressed = [y + a / 500.0, y, (y - b / 200.0).max(0.0)];
    let share = |root: f32| if root.powi(3) > KNEE { root.powi(3) } else { (root - OFFSET) / SLOPE };
    let light = times(FROM_XYZ, array::from_fn(|c| share(compressed[c]) * WHITE[c]));
    pixel(light.map(|light| LINEAR[1..].partition_point(|&step| step <= light) as u8))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Moments {
    pub means: [f64; 3],
    pub spreads: [f64; 3],
}

impl Moments {
    pub(super) fn of_pixels(pixels: &[Pixel]) -> Self {
        Self::of(&pixels.iter().map(|&pixel| to_lab(pixel)).collect::<Vec<_>>())
    }

    fn of(colours: &[Vector]) -> Self {
        let mean =
            |term: &dyn Fn(&Vector) -> f64| colours.iter().map(term).sum::<f64>() / colours.len() as f64;
        let means: [f64; 3] = array::from_fn(|c| mean(&|colour| colour[c].into()));
        let spreads = array::from_fn(|c| mean(&|colour| (f64::from(colour[c]) - means[c]).powi(2)).sqrt());
        Self { means, spreads }
    }

    pub(super) fn impose_on(&self, pixels: &mut [Pixel]) {
        let colours: Vec<Vector> = pixels.iter().map(|&pixel| to_lab(pixel)).collect();
        let own = Self::of(&colours);
        let gains: Vector = array::from_fn(|c| (self.spreads[c] / own.spreads[c].max(LEAST_SPREAD)) as f32);
        for (to, colour) in pixels.iter_mut().zip(colours) {
            *to = from_lab(array::from_fn(|c| {
                (colour[c] - own.means[c] as f32) * gains[c] + self.means[c] as f32
            }));
        }
    }
}
