//! An image as its store hands it out.

use bytes::Bytes;

use super::canvas::{Canvas, Rect, pixel};

pub(crate) enum ImageData {
    /// The contents of an image file.
    Encoded(Bytes),
    Raw(RawImage),
}

impl ImageData {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Encoded(bytes) | Self::Raw(RawImage { bytes, .. }) => bytes.len(),
        }
    }
}

/// Pixels of 8 bits, row by row.
pub(crate) struct RawImage {
    pub bytes: Bytes,
    pub width: usize,
    pub height: usize,
    /// 1 for grey, 3 for RGB or 4 for RGBA.
    pub channels: usize,
    /// Whether each channel is an image of its own. Otherwise each pixel's channels lie together.
    pub is_planar: bool,
}

impl RawImage {
    fn copy_planes(&self, area: Rect, out: &mut Canvas) {
        for (y, to) in (area.y..).zip(out.reshape(area.width, area.height).chunks_exact_mut(area.width)) {
            let [red, green, blue] =
                [0, 1, 2].map(|plane| &self.bytes[(plane * self.height + y) * self.width + area.x..]);
            for (((to, &r), &g), &b) in to.iter_mut().zip(red).zip(green).zip(blue) {
                *to = pixel([r, g, b]);
            }
        }
    }

    pub(super) fn copy(&self, area: Rect, out: &mut Canvas) {
        if self.is_planar && self.channels > 1 {
            return self.copy_planes(area, out);
        }
        let rows = self.bytes.chunks_exact(self.width * self.channels).skip(area.y);
        for (to, from) in out.reshape(area.width, area.height).chunks_exact_mut(area.width).zip(rows) {
            let from = &from[area.x * self.channels..];
            let to = to.iter_mut();
            match self.channels {
                1 => to.zip(from).for_each(|(to, &grey)| *to = pixel([grey; 3])),
                3 => to.zip(from.as_chunks().0).for_each(|(to, &rgb)| *to = pixel(rgb)),
                _ => to.zip(from.as_chunks().0).for_each(|(to, &[r, g, b, _])| *to = pixel([r, g, b])),
            }
        }
    }
}
