//! An 8-bit RGB image in users' hands.

use std::fmt;
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::{ImageEncoder, RgbImage};

use super::canvas::{Canvas, rgb};
use super::data::{NumberType, RawImage};
use super::decode::{Decoding, LARGEST_FILE};
use crate::error::{Error, Result, bad_data, require};
use crate::storage;

/// An 8-bit RGB image: a sample of your own source or inside
/// [`Augment::custom`](super::Augment::custom), a single patch, or a preview. It converts to and from
/// [`image::RgbImage`] without a copy.
///
/// ```
/// use tch_feed::pixels::Picture;
///
/// let ramp = Picture::from_fn(256, 16, |x, _| [x as u8; 3]);
/// assert_eq!(ramp.pixels()[200], [200, 200, 200]);
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    width: usize,
    height: usize,
    bytes: Vec<u8>,
}

impl Picture {
    /// A picture whose pixel in column `x` and row `y` is `colour(x, y)`.
    pub fn from_fn(width: usize, height: usize, mut colour: impl FnMut(usize, usize) -> [u8; 3]) -> Self {
        let pixels: Vec<_> = (0..width * height).map(|i| colour(i % width, i / width)).collect();
        Self { width, height, bytes: pixels.into_flattened() }
    }

    /// A picture of these bytes: red, green and blue for each pixel, row by row.
    pub fn from_rgb(width: usize, height: usize, bytes: Vec<u8>) -> Result<Self> {
        if width.saturating_mul(height).saturating_mul(3) != bytes.len() {
            bad_data!("{} bytes are not {width} x {height} pixels of red, green and blue", bytes.len());
        }
        Ok(Self { width, height, bytes })
    }

    /// Decodes an image file, as the image reader does by default.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = storage::read(path, LARGEST_FILE)?;
        let mut canvas = Canvas::default();
        let decoded =
            Decoding::default().open_file(&bytes).and_then(|opened| opened.decode_whole(&mut canvas));
        decoded.map(|()| Self::of(&canvas)).map_err(|e| e.at(path))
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
        self.bytes.as_chunks().0
    }

    /// The pixels, row by row, to be changed.
    pub fn pixels_mut(&mut self) -> &mut [[u8; 3]] {
        self.bytes.as_chunks_mut().0
    }

    /// Writes a PNG file, atomically. The name must end in `.png`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if !storage::has_extension(path, &["png"]) {
            return Err(Error::settings("pictures are saved as PNG, so the name must end in .png").at(path));
        }
        storage::write(path, |out| {
            PngEncoder::new(out)
                .write_image(
                    &self.bytes,
                    self.width as u32,
                    self.height as u32,
                    image::ExtendedColorType::Rgb8,
                )
                .map_err(std::io::Error::other)
        })
    }

    pub(crate) fn of(canvas: &Canvas) -> Self {
        let pixels: Vec<_> = canvas.pixels().iter().map(|&pixel| rgb(pixel)).collect();
        Self { width: canvas.width, height: canvas.height, bytes: pixels.into_flattened() }
    }

    pub(crate) fn into_raw(self) -> RawImage {
        RawImage {
            bytes: self.bytes.into(),
            width: self.width,
            height: self.height,
            channels: 3,
            number: NumberType::U8,
            is_planar: false,
        }
    }

    /// Lays `count` pictures of at most one size out in rows of `columns`, with a wider gap before the column
    /// `divide`.
    pub(crate) fn sheet(
        count: usize,
        (each_width, each_height): (usize, usize),
        columns: usize,
        divide: Option<usize>,
        picture: impl Fn(usize) -> Result<Picture>,
    ) -> Result<Self> {
        const GAP: usize = 2;
        const MOST_PIXELS: usize = 1 << 28;
        require!(count > 0, "there is nothing to preview");
        let wider_gap =
            |column: usize| if divide.is_some_and(|divide| column >= divide) { 4 * GAP } else { 0 };
        let left = |column: usize| GAP + column * (each_width + GAP) + wider_gap(column);
        let top = |row: usize| GAP + row * (each_height + GAP);
        let width = left(columns);
        let height = top(count.div_ceil(columns));
        require!(
            width * height <= MOST_PIXELS,
            "a preview of {width} x {height} is over the limit of {MOST_PIXELS} pixels"
        );
        let mut sheet = Self { width, height, bytes: vec![96; 3 * width * height] };
        for index in 0..count {
            let corner = top(index / columns) * width + left(index % columns);
            let picture = picture(index)?;
            for (y, row) in picture.pixels().chunks(picture.width).enumerate() {
                sheet.pixels_mut()[corner + y * width..][..row.len()].copy_from_slice(row);
            }
        }
        Ok(sheet)
    }
}

impl From<RgbImage> for Picture {
    fn from(image: RgbImage) -> Self {
        let width = image.width() as usize;
        let height = image.height() as usize;
        let mut bytes = image.into_raw();
        // An `RgbImage` may have bytes to spare after its last row.
        bytes.truncate(3 * width * height);
        Self { width, height, bytes }
    }
}

impl From<Picture> for RgbImage {
    /// Panics if a side is longer than `u32::MAX`.
    fn from(picture: Picture) -> Self {
        let side = |len| u32::try_from(len).expect("a side of the picture is too long for an RgbImage");
        Self::from_raw(side(picture.width), side(picture.height), picture.bytes)
            .expect("a picture has all its pixels")
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Picture({} x {})", self.width, self.height)
    }
}
