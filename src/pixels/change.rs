//! An augmentation with its random numbers drawn.

use super::canvas::{Canvas, Rect, pixel};
use super::{colour, warp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    FlipHorizontally,
    FlipVertically,
    HalfTurn,
    Rotate { degrees: f64 },
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    Hue(f32),
    Paint(Rect, [u8; 3]),
    Stain { gain: [f64; 3], shift: [f64; 3] },
}

impl Change {
    pub(super) fn render(self, image: &mut Canvas, spare: &mut Canvas) {
        match self {
            Self::FlipHorizontally => warp::flip_horizontally(image),
            Self::FlipVertically => warp::flip_vertically(image),
            Self::HalfTurn => image.pixels_mut().reverse(),
            Self::Rotate { degrees } => warp::rotate(image, degrees, spare),
            Self::Brightness(factor) => colour::brightness(image.pixels_mut(), factor),
            Self::Contrast(factor) => colour::contrast(image.pixels_mut(), factor),
            Self::Saturation(factor) => colour::saturation(image.pixels_mut(), factor),
            Self::Hue(turns) => colour::hue(image.pixels_mut(), turns),
            Self::Paint(area, colour) => image.rows_mut(area).for_each(|row| row.fill(pixel(colour))),
            Self::Stain { gain, shift } => colour::stain(image.pixels_mut(), gain, shift),
        }
    }
}
