//! The ranges of a random affine map.

use std::ops::RangeInclusive;

use crate::pixels::canvas::warp::Warp;
use crate::random::Rng;

/// The ranges for [`Augment::affine`](crate::pixels::Augment::affine), with torchvision's meanings. It works
/// about the centre, and a new one changes nothing.
///
/// ```
/// use tch_feed::pixels::{Affine, Augment, Filter};
///
/// let ranges = Affine::new().rotate_clockwise(-10.0..=10.0).translate(-0.1..=0.1, -0.1..=0.1).scale(0.8..=1.2);
/// let augment = Augment::affine(ranges).with_filter(Filter::Bilinear).with_fill([114; 3]);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Affine {
    degrees: RangeInclusive<f64>,
    shift: [RangeInclusive<f64>; 2],
    scale: RangeInclusive<f64>,
    shear: [RangeInclusive<f64>; 2],
}

impl Default for Affine {
    fn default() -> Self {
        const NONE: RangeInclusive<f64> = 0.0..=0.0;
        Self { degrees: NONE, shift: [NONE; 2], scale: 1.0..=1.0, shear: [NONE; 2] }
    }
}

impl Affine {
    /// The map that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// In degrees, as in torchvision's `affine`. [`Augment::rotate`](super::Augment::rotate) turns the other way.
    pub fn rotate_clockwise(mut self, degrees: RangeInclusive<f64>) -> Self {
        self.degrees = degrees;
        self
    }

    /// Shares of the width to the right, and of the height downwards. Shifts are rounded to whole pixels.
    pub fn translate(mut self, x: RangeInclusive<f64>, y: RangeInclusive<f64>) -> Self {
        self.shift = [x, y];
        self
    }

    /// The factor by which the image grows.
    pub fn scale(mut self, factor: RangeInclusive<f64>) -> Self {
        self.scale = factor;
        self
    }

    /// Degrees of shear along each axis, within 80 of 0.
    pub fn shear(mut self, x: RangeInclusive<f64>, y: RangeInclusive<f64>) -> Self {
        self.shear = [x, y];
        self
    }

    /// Each range, with the lowest and highest that it may reach.
    pub(super) fn limits(&self) -> [(&RangeInclusive<f64>, [f64; 2]); 6] {
        [
            (&self.degrees, [-360.0, 360.0]),
            (&self.shift[0], [-1.0, 1.0]),
            (&self.shift[1], [-1.0, 1.0]),
            (&self.scale, [0.01, 100.0]),
            (&self.shear[0], [-80.0, 80.0]),
            (&self.shear[1], [-80.0, 80.0]),
        ]
    }

    pub(super) fn describe(&self) -> String {
        self.limits().map(|(range, _)| format!("{}..={}", range.start(), range.end())).join(" ")
    }

    pub(super) fn draw(&self, (width, height): (usize, usize), rng: &mut Rng) -> Warp {
        let mut draw = |range: &RangeInclusive<f64>| rng.uniform(*range.start(), *range.end());
        let angle = draw(&self.degrees).to_radians();
        let shift_x = (draw(&self.shift[0]) * width as f64).round_ties_even();
        let shift_y = (draw(&self.shift[1]) * height as f64).round_ties_even();
        let scale = draw(&self.scale);
        let slant = draw(&self.shear[0]).to_radians().tan();
        let tilt = draw(&self.shear[1]).to_radians();

        // Where the two axes end up. Their determinant is 1, so the inverse only rearranges them.
        let x_axis = [(angle - tilt).cos() / tilt.cos(), (angle - tilt).sin() / tilt.cos()];
        let y_axis = [-x_axis[0] * slant - angle.sin(), -x_axis[1] * slant + angle.cos()];
        let [a, b, d, e] = [y_axis[1], -y_axis[0], -x_axis[1], x_axis[0]].map(|entry| entry / scale);
        let middle_x = width as f64 / 2.0;
        let middle_y = height as f64 / 2.0;
        let c = middle_x - a * (middle_x + shift_x) - b * (middle_y + shift_y);
        let f = middle_y - d * (middle_x + shift_x) - e * (middle_y + shift_y);
        Warp::of_matrix([a, b, c, d, e, f])
    }
}
