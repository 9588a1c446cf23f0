//! An augmentation with its random numbers drawn.

use crate::pixels::canvas::colour;
use crate::pixels::canvas::motion::Motion;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::sharpen::sharpen;
use crate::pixels::canvas::tone::{Curves, Tone};
use crate::pixels::canvas::{Rect, pixel};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    Motion(Motion),
    Tone(Tone),
    Contrast(f32),
    Saturation(f32),
    Hue(f32),
    Sharpness(f32),
    Blur { kernel: usize, sigma: f64 },
    Paint(Rect, [u8; 3]),
    Noise { area: Rect, seed: u64 },
    Stain { gain: [f64; 3], shift: [f64; 3] },
}

impl Change {
    pub(super) fn brightness(factor: f32) -> Self {
        Self::Tone(Tone::Blend { grey: 0, factor })
    }

    pub(super) fn motion(&self) -> Option<Motion> {
        if let Self::Motion(motion) = self { Some(*motion) } else { None }
    }
}

/// Changes `scratch.image`.
pub(super) fn render(changes: &[Change], scratch: &mut Scratch) {
    let Scratch { image, spare, resizer, .. } = scratch;
    let mut curves = Curves::default();
    for &change in changes {
        if !matches!(change, Change::Tone(_)) {
            curves.apply(image.pixels_mut());
        }
        match change {
            Change::Motion(motion) => motion.render(image, spare),
            Change::Tone(tone) => curves.add(tone, image.pixels()),
            Change::Contrast(factor) => {
                let grey = colour::mean_grey(image.pixels());
                curves.add(Tone::Blend { grey, factor }, image.pixels());
            }
            Change::Saturation(factor) => colour::saturation(image.pixels_mut(), factor),
            Change::Hue(turns) => colour::hue(image.pixels_mut(), turns),
            Change::Sharpness(factor) => sharpen(image, factor, spare),
            Change::Blur { kernel, sigma } => resizer.blur(image, kernel, sigma),
            Change::Paint(area, colour) => image.rows_mut(area).for_each(|row| row.fill(pixel(colour))),
            Change::Noise { area, seed } => colour::noise(image, area, seed),
            Change::Stain { gain, shift } => colour::stain(image.pixels_mut(), gain, shift),
        }
    }
    curves.apply(image.pixels_mut());
}
