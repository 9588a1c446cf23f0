//! An 8-bit RGB image in users' hands.

use std::fmt;
use std::path::Path;

use image::ImageEncoder;
use image::codecs::png::PngEncoder;

use super::canvas::{Canvas, rgb};
use crate::error::{Error, Result, require};
use crate::storage;

/// An 8-bit RGB image: a sample inside [`Augment::custom`](super::Augment::custom), a single patch
/// or a preview.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    width: usize,
    height: usize,
    pixels: Vec<[u8; 3]>,
}

impl Picture {
    /// A picture whose pixel in column `x` and row `y` is `colour(x, y)`.
    pub fn from_fn(width: usize, height: usize, mut colour: impl FnMut(usize, usize) -> [u8; 3]) -> Self {
        Self { width, height, pixels: (0..width * height).map(|i| colour(i % width, i / width)).collect() }
    }

    /// The width in pixels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The height in pixels.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The pixels, row by row. `as_flattened` gives them as bytes.
    pub fn pixels(&self) -> &[[u8; 3]] {
        &self.pixels
    }

    /// The pixels, row by row, to be changed.
    pub fn pixels_mut(&mut self) -> &mut [[u8; 3]] {
        &mut self.pixels
    }

    /// Writes a PNG file, atomically. The name must end in `.png`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if !storage::has_extension(path, &["png"]) {
            return Err(Error::settings("pictures are saved as PNG, so the name must end in .png").at(path));
        }
        storage::write(path, |out| {
            let (width, height, kind) =
                (self.width as u32, self.height as u32, image::ExtendedColorType::Rgb8);
            PngEncoder::new(out)
                .write_image(self.pixels.as_flattened(), width, height, kind)
                .map_err(std::io::Error::other)
        })
    }

    pub(crate) fn of(canvas: &Canvas) -> Self {
        Self {
            width: canvas.width,
            height: canvas.height,
            pixels: canvas.pixels().iter().map(|&p| rgb(p)).collect(),
        }
    }

    /// Lays equal pictures out in rows of `columns`, with a wider gap before the column `divide`.
    pub(crate) fn sheet(pictures: &[Picture], columns: usize, divide: Option<usize>) -> Result<Self> {
        const GAP: usize = 2;
        const MOST_PIXELS: usize = 1 << 28;
        require!(!pictures.is_empty(), "there is nothing to preview");
        let (across, down) = (pictures[0].width + GAP, pictures[0].height + GAP);
        let left = |column: usize| {
            GAP + column * across + if divide.is_some_and(|d| column >= d) { 4 * GAP } else { 0 }
        };
        let (width, height) = (left(columns), GAP + pictures.len().div_ceil(columns) * down);
        require!(
            width * height <= MOST_PIXELS,
            "a preview of {width} x {height} is over the limit of {MOST_PIXELS} pixels"
        );
        let mut sheet = Self::from_fn(width, height, |_, _| [96; 3]);
        for (i, picture) in pictures.iter().enumerate() {
            let corner = (GAP + i / columns * down) * width + left(i % columns);
            for (y, row) in picture.pixels.chunks(picture.width).enumerate() {
                sheet.pixels[corner + y * width..][..row.len()].copy_from_slice(row);
            }
        }
        Ok(sheet)
    }

    /// A sheet that is about square.
    pub(crate) fn contact_sheet(pictures: &[Picture]) -> Result<Self> {
        Self::sheet(pictures, (pictures.len() as f64).sqrt().ceil() as usize, None)
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Picture({} x {})", self.width, self.height)
    }
}
