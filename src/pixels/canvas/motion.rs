//! Changes that move pixels. Masks and boxes follow these, and no others.

use super::resize::Filter;
use super::warp::Warp;
use super::{Canvas, Pixel};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Motion {
    FlipHorizontally,
    FlipVertically,
    HalfTurn,
    Warp(Warp, Warping),
}

/// How a warp samples, and what it leaves where there is no source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Warping {
    pub filter: Filter,
    pub fill: Pixel,
}

impl Motion {
    /// Anticlockwise, for a square.
    pub(crate) fn quarter_turns(turns: usize, size: (usize, usize)) -> Option<Self> {
        let on_black = Warping { filter: Filter::Nearest, fill: 0 };
        match turns {
            0 => None,
            2 => Some(Self::HalfTurn),
            _ => Some(Self::Warp(Warp::rotation(90.0 * turns as f64, size), on_black)),
        }
    }

    /// Where a point of an image of this size goes.
    pub(crate) fn destination(self, [x, y]: [f64; 2], (width, height): (usize, usize)) -> [f64; 2] {
        match self {
            Self::FlipHorizontally => [width as f64 - x, y],
            Self::FlipVertically => [x, height as f64 - y],
            Self::HalfTurn => [width as f64 - x, height as f64 - y],
            Self::Warp(warp, _) => warp.destination([x, y]),
        }
    }

    pub(crate) fn render(self, image: &mut Canvas, spare: &mut Canvas) {
        let width = image.width;
        match self {
            Self::FlipHorizontally => image.pixels_mut().chunks_exact_mut(width).for_each(<[_]>::reverse),
            Self::FlipVertically => {
                let mut rows = image.pixels_mut().chunks_exact_mut(width);
                while let (Some(top), Some(bottom)) = (rows.next(), rows.next_back()) {
                    top.swap_with_slice(bottom);
                }
            }
            Self::HalfTurn => image.pixels_mut().reverse(),
            Self::Warp(warp, Warping { filter, fill }) => {
                std::mem::swap(image, spare);
                warp.render(spare, filter, fill, image);
            }
        }
    }
}
