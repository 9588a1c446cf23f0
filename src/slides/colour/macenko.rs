//! Macenko's stain normalisation: a patch is unmixed into its own two stains, and mixed again from the target's.

use std::array;
use std::sync::LazyLock;

use crate::pixels::canvas::{Pixel, pixel, rgb};

/// The level of light through bare glass.
const LIGHT: f64 = 240.0;
/// A pixel with a lower optical density in any channel says nothing of the stains.
const LEAST_DENSITY: f64 = 0.15;
/// With less tissue, the 99th percentile of a stain's amount would be that of glass.
const LEAST_STAINED: f64 = 0.02;

type Vector = [f64; 3];

static DENSITIES: LazyLock<[f64; 256]> =
    LazyLock::new(|| array::from_fn(|level| -((level + 1) as f64 / LIGHT).ln()));

fn densities(pixel: Pixel) -> Vector {
    rgb(pixel).map(|level| DENSITIES[usize::from(level)])
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn is_stained(densities: &Vector) -> bool {
    densities.iter().all(|&density| density >= LEAST_DENSITY)
}

pub(super) fn is_blank(pixels: &[Pixel]) -> bool {
    let stained = pixels.iter().filter(|&&pixel| is_stained(&densities(pixel))).count();
    stained < 16 || (stained as f64) < LEAST_STAINED * pixels.len() as f64
}

/// Haematoxylin, and then eosin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stains {
    /// The optical density of each in red, green and blue.
    pub colours: [Vector; 2],
    /// The 99th percentile of its amount.
    pub strengths: [f64; 2],
}

impl Stains {
    /// Those that the method is commonly published with.
    pub(super) const USUAL: Self =
        Self { colours: [[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]], strengths: [1.9705, 1.0308] };

    /// `None` unless the pixels, which are not blank, show two stains.
    pub(super) fn estimate(pixels: &[Pixel]) -> Option<Self> {
        /// Of the angle between the two, and of either's strength.
        const LEAST: f64 = 0.05;
        let stained: Vec<Vector> = pixels.iter().map(|&pixel| densities(pixel)).filter(is_stained).collect();
        let [main, second] = principal_axes(&stained);
        let mut angles: Vec<f64> =
            stained.iter().map(|&point| dot(point, main).atan2(dot(point, second))).collect();
        let ends = [0.01, 0.99].map(|share| percentile(&mut angles, share));
        let mut colours: [Vector; 2] =
            ends.map(|angle| array::from_fn(|c| second[c] * angle.cos() + main[c] * angle.sin()));
        // Haematoxylin takes more of the red.
        colours.sort_by(|a, b| b[0].total_cmp(&a[0]));
        let strengths = unmixing(colours).map(|weights| {
            percentile(
                &mut pixels.iter().map(|&pixel| dot(weights, densities(pixel))).collect::<Vec<_>>(),
                0.99,
            )
        });
        let are_two = (ends[1] - ends[0]).sin() > LEAST && strengths.iter().all(|&strength| strength > LEAST);
        are_two.then_some(Self { colours, strengths })
    }

    pub(super) fn change_into(&self, target: &Self, pixels: &mut [Pixel]) {
        let weights = unmixing(self.colours);
        let exponent = |to: usize, from: usize| -> f64 {
            (0..2)
                .map(|s| target.colours[s][to] * target.strengths[s] / self.strengths[s] * weights[s][from])
                .sum()
        };
        // The change is linear in density, so each output is a product of powers of the inputs.
        let powers: [[[f64; 256]; 3]; 3] = array::from_fn(|to| {
            array::from_fn(|from| DENSITIES.map(|density| (-exponent(to, from) * density).exp()))
        });
        for each in pixels {
            let [r, g, b] = rgb(*each).map(usize::from);
            *each = pixel(powers.each_ref().map(|of| (LIGHT * of[0][r] * of[1][g] * of[2][b]) as u8));
        }
    }
}

/// For each stain, the weights that give its amount from a density, by least squares.
fn unmixing([a, b]: [Vector; 2]) -> [Vector; 2] {
    let between = dot(a, b);
    let determinant = dot(a, a) * dot(b, b) - between * between;
    [(a, b), (b, a)].map(|(own, other)| {
        array::from_fn(|c| (own[c] * dot(other, other) - other[c] * between) / determinant)
    })
}

/// Between the two nearest values, as NumPy's.
fn percentile(values: &mut [f64], share: f64) -> f64 {
    let position = share * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
    low + (high - low) * position.fract()
}

/// The two directions of most variance, by Jacobi's rotations. The first points towards more density.
fn principal_axes(points: &[Vector]) -> [Vector; 2] {
    let mean: Vector =
        array::from_fn(|c| points.iter().map(|point| point[c]).sum::<f64>() / points.len() as f64);
    let mut scatter = [[0.0; 3]; 3];
    for point in points {
        let centred: Vector = array::from_fn(|c| point[c] - mean[c]);
        scatter = array::from_fn(|i| array::from_fn(|j| scatter[i][j] + centred[i] * centred[j]));
    }
    let spread = |a: Vector, b: Vector| dot(a, scatter.map(|row| dot(row, b)));
    let mut axes = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    for (i, j) in [(0, 1), (0, 2), (1, 2)].repeat(8) {
        let [a, b] = [axes[i], axes[j]];
        let (sin, cos) = ((2.0 * spread(a, b)).atan2(spread(a, a) - spread(b, b)) / 2.0).sin_cos();
        axes[i] = array::from_fn(|c| cos * a[c] + sin * b[c]);
        axes[j] = array::from_fn(|c| cos * b[c] - sin * a[c]);
    }
    // Each rotation leaves the greater variance with the earlier axis.
    let sign = dot(axes[0], mean).signum();
    [axes[0].map(|value| sign * value), axes[1]]
}
