//! From a file's bytes to 8-bit RGB, in any ordinary format, told by content.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::canvas::{Canvas, Rect};
use super::jpeg::{Jpeg, SOI};
#[cfg(feature = "turbojpeg")]
use super::turbo::Turbo;
use crate::error::{Error, Result, bad_data};

pub(crate) const LARGEST_FILE: u64 = 1 << 30;
const LONGEST_SIDE: usize = 65_535;

#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    pub max_pixels: usize,
    pub exif_orientation: bool,
}

impl Default for Decoding {
    fn default() -> Self {
        Self { max_pixels: 1 << 27, exif_orientation: false }
    }
}

enum Decoder<'a> {
    #[cfg(feature = "turbojpeg")]
    Turbo(Turbo<'a>),
    Plain(Box<dyn ImageDecoder + 'a>),
}

/// An image whose header is read and within the limits.
pub(crate) struct Encoded<'a> {
    decoder: Decoder<'a>,
    orientation: Orientation,
    /// The width and height once it is turned upright.
    pub size: (usize, usize),
}

fn undecodable(error: ImageError) -> Error {
    match error {
        ImageError::IoError(e) if e.kind() == std::io::ErrorKind::UnexpectedEof => {
            Error::data("the image data ends early")
        }
        other => Error::data(format!(
            "the image cannot be decoded: {}",
            other.to_string().trim().replace('\n', " ")
        )),
    }
}

impl Decoding {
    /// Reads the header, and lets `then` decide what to decode.
    pub(crate) fn open<T>(self, bytes: &[u8], then: impl FnOnce(Encoded) -> Result<T>) -> Result<T> {
        if bytes.is_empty() {
            bad_data!("the file is empty");
        }
        let jpeg = bytes.starts_with(&SOI).then(|| Jpeg::check(bytes)).transpose()?;
        let (decoder, (width, height), orientation) = match &jpeg {
            #[cfg(feature = "turbojpeg")]
            Some(jpeg) => {
                let turbo = Turbo::open(&jpeg.bytes, false)?;
                let size = (turbo.width, turbo.height);
                (Decoder::Turbo(turbo), size, None)
            }
            _ => self.open_plain(jpeg.as_ref().map_or(bytes, |jpeg| &jpeg.bytes))?,
        };
        if width.max(height) > LONGEST_SIDE || width * height > self.max_pixels {
            let most = self.max_pixels;
            bad_data!(
                "the image claims {width} x {height} pixels, over the limit of {most} in all and {LONGEST_SIDE} a side"
            );
        } else if width * height == 0 {
            bad_data!("the image has no pixels");
        }
        let exif = jpeg.as_ref().and_then(|jpeg| Orientation::from_exif_chunk(jpeg.exif?));
        let orientation =
            orientation.or(exif).filter(|_| self.exif_orientation).unwrap_or(Orientation::NoTransforms);
        let size = if orientation.to_exif() > 4 { (height, width) } else { (width, height) };
        then(Encoded { decoder, orientation, size })
    }

    fn open_plain(self, bytes: &[u8]) -> Result<(Decoder<'_>, (usize, usize), Option<Orientation>)> {
        let big_tiff =
            (bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+")).then_some(ImageFormat::Tiff);
        let Some(format) = big_tiff.or(image::guess_format(bytes).ok()).filter(ImageFormat::reading_enabled)
        else {
            bad_data!("this is not a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM image");
        };
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        let mut limits = image::Limits::default();
        limits.max_alloc = limits.max_alloc.max(Some((self.max_pixels as u64).saturating_mul(16)));
        reader.limits(limits);
        let mut decoder = reader.into_decoder().map_err(undecodable)?;
        let orientation = self.exif_orientation.then(|| {
            // `image` misses the orientation of a WebP whose chunk starts as a JPEG's does.
            let chunk = decoder.exif_metadata().ok().flatten();
            let prefixed =
                chunk.and_then(|chunk| Orientation::from_exif_chunk(chunk.strip_prefix(b"Exif\0\0")?));
            prefixed.or(decoder.orientation().ok())
        });
        let (width, height) = decoder.dimensions();
        Ok((Decoder::Plain(Box::new(decoder)), (width as usize, height as usize), orientation.flatten()))
    }
}

impl Encoded<'_> {
    /// Whether [`decode`](Self::decode) takes a `shrink` above 1.
    pub(crate) fn can_shrink(&self) -> bool {
        match &self.decoder {
            #[cfg(feature = "turbojpeg")]
            Decoder::Turbo(turbo) => turbo.has_blocks(),
            Decoder::Plain(_) => false,
        }
    }

    /// Decodes at `1 / shrink` of the size, at least the `wanted` area of that. Returns the area
    /// that `out` holds.
    #[cfg_attr(not(feature = "turbojpeg"), allow(unused_variables))]
    pub(crate) fn decode(self, shrink: usize, wanted: Option<Rect>, out: &mut Canvas) -> Result<Rect> {
        let mut image = match self.decoder {
            #[cfg(feature = "turbojpeg")]
            Decoder::Turbo(turbo) if self.orientation == Orientation::NoTransforms => {
                return turbo.decode(shrink, wanted, out);
            }
            #[cfg(feature = "turbojpeg")]
            Decoder::Turbo(turbo) => {
                turbo.decode(shrink, None, out)?;
                let bytes = bytemuck::cast_slice(out.pixels()).to_vec();
                image::RgbaImage::from_raw(out.width as u32, out.height as u32, bytes)
                    .expect("four bytes a pixel")
                    .into()
            }
            Decoder::Plain(decoder) => DynamicImage::from_decoder(decoder).map_err(undecodable)?,
        };
        image.apply_orientation(self.orientation);
        let (width, height) = (image.width() as usize, image.height() as usize);
        match image {
            DynamicImage::ImageLuma8(grey) => {
                out.reshape(width, height)
                    .iter_mut()
                    .zip(grey.iter())
                    .for_each(|(to, &v)| *to = u32::from(v) * 0x01_01_01);
            }
            DynamicImage::ImageRgba8(rgba) => {
                bytemuck::cast_slice_mut(out.reshape(width, height)).copy_from_slice(&rgba)
            }
            other => out.set_rgb(width, height, &other.into_rgb8()),
        }
        Ok(Rect::sized(width, height))
    }

    /// Decodes all of it.
    pub(crate) fn decode_whole(self, out: &mut Canvas) -> Result<()> {
        self.decode(1, None, out).map(drop)
    }
}
