//! From a file's bytes to 8-bit RGB, in any ordinary format, told by content.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::canvas::{Canvas, Rect};
use super::data::{ImageData, RawImage};
use super::depth::{Deep, Flat, ValueRange};
use super::entry_points::EntryPoints;
use super::jpeg::{self, JpegDecoder, SOI};
use super::tiff::Tiff;
#[cfg(feature = "turbojpeg")]
use super::turbo::Turbo;
use crate::error::{Error, Result, bad_data, blaming_the_data};
use crate::storage;

pub(crate) const LARGEST_FILE: u64 = 1 << 30;
const LONGEST_SIDE: usize = 65_535;

#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    pub max_pixels: usize,
    pub exif_orientation: bool,
    pub value_range: Option<ValueRange>,
    #[cfg_attr(not(feature = "turbojpeg"), allow(dead_code))]
    pub jpeg: JpegDecoder,
}

impl Default for Decoding {
    fn default() -> Self {
        Self { max_pixels: 1 << 27, exif_orientation: false, value_range: None, jpeg: JpegDecoder::default() }
    }
}

/// Names the JPEG decoder that this build uses on this processor.
pub fn jpeg_decoder() -> &'static str {
    #[cfg(all(feature = "turbojpeg", target_arch = "x86_64"))]
    if super::baseline::is_supported() {
        return "tch-feed's own (AVX2) for baseline files, and libjpeg-turbo for the rest";
    }
    if cfg!(feature = "turbojpeg") { "libjpeg-turbo" } else { "zune-jpeg" }
}

enum Decoder<'a> {
    #[cfg(feature = "turbojpeg")]
    Turbo(Turbo<'a>, JpegDecoder),
    Plain(Box<dyn ImageDecoder + 'a>),
    Tiff(Box<Tiff>),
    Raw(&'a RawImage),
}

/// All that an image's random draws depend on.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// The width and height once it is turned upright.
    pub size: (usize, usize),
    /// Whether [`Opened::decode`] takes a `shrink` above 1.
    pub can_shrink: bool,
}

/// An image whose header is read and within the limits.
pub(crate) struct Opened<'a> {
    decoder: Decoder<'a>,
    orientation: Orientation,
    value_range: Option<ValueRange>,
    on_flat: Option<&'a dyn Fn(Flat)>,
    pub header: Header,
}

pub(super) fn undecodable(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(e)
            if !cfg!(feature = "rare-tiffs") && e.format_hint() == ImageFormat::Tiff.into() =>
        {
            Error::data(format!("the image cannot be decoded: {e}"))
                .hint("build tch-feed with its feature rare-tiffs, which reads more kinds of TIFF")
        }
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
    /// Reads the header.
    pub(crate) fn open(self, data: &ImageData) -> Result<Opened<'_>> {
        match data {
            ImageData::Encoded(bytes) => self.open_file(bytes),
            ImageData::Raw(raw) => self.opened(Decoder::Raw(raw), None),
        }
    }

    pub(crate) fn open_file(self, bytes: &[u8]) -> Result<Opened<'_>> {
        if bytes.is_empty() {
            bad_data!("the file is empty");
        }
        if bytes.starts_with(&SOI) {
            let checked = jpeg::check(bytes)?;
            #[cfg(feature = "turbojpeg")]
            let decoder = Decoder::Turbo(Turbo::open(bytes, false)?, self.jpeg);
            #[cfg(not(feature = "turbojpeg"))]
            let decoder = blaming_the_data(|| self.open_plain(bytes))?;
            let opened = self.opened(decoder, checked.exif.and_then(Orientation::from_exif_chunk))?;
            let (width, height) = opened.header.size;
            // A decoder would take the memory before it noticed.
            if width * height > checked.most_pixels {
                bad_data!(
                    "the image claims {width} x {height} pixels, which its {} bytes cannot hold",
                    bytes.len()
                );
            }
            return Ok(opened);
        }
        blaming_the_data(|| {
            let mut decoder = self.open_plain(bytes)?;
            let orientation = if self.exif_orientation { decoder.orientation() } else { None };
            self.opened(decoder, orientation)
        })
    }

    pub(crate) fn check_size(self, width: usize, height: usize) -> Result<()> {
        if width.max(height) > LONGEST_SIDE || width * height > self.max_pixels {
            let most = self.max_pixels;
            let error = Error::data(format!(
                "the image claims {width} x {height} pixels, over the limit of {most} in all and {LONGEST_SIDE} a side"
            ));
            return Err(if width.max(height) > LONGEST_SIDE {
                error
            } else {
                error.hint("raise max_pixels if it is sound")
            });
        }
        if width * height == 0 {
            bad_data!("the image has no pixels");
        }
        Ok(())
    }

    fn opened(self, decoder: Decoder<'_>, orientation: Option<Orientation>) -> Result<Opened<'_>> {
        let Header { size: (width, height), can_shrink } = decoder.header();
        self.check_size(width, height)?;
        let orientation = orientation.filter(|_| self.exif_orientation).unwrap_or(Orientation::NoTransforms);
        let is_on_its_side = orientation.to_exif() > 4;
        let size = if is_on_its_side { (height, width) } else { (width, height) };
        Ok(Opened {
            decoder,
            orientation,
            value_range: self.value_range,
            on_flat: None,
            header: Header { size, can_shrink },
        })
    }

    fn open_plain(self, bytes: &[u8]) -> Result<Decoder<'_>> {
        let big_tiff =
            (bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+")).then_some(ImageFormat::Tiff);
        let Some(format) = big_tiff.or(image::guess_format(bytes).ok()).filter(ImageFormat::reading_enabled)
        else {
            let what = storage::identify(bytes).map_or(String::new(), |what| format!("{what}, "));
            bad_data!("this is {what}not a JPEG, PNG, WebP, TIFF, BMP, GIF or PNM image");
        };
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        let mut limits = image::Limits::default();
        let most_bytes = self.max_pixels.saturating_mul(16).max(512 << 20);
        limits.max_alloc = Some(most_bytes as u64);
        reader.limits(limits);
        let usual = reader.into_decoder().map_err(undecodable);
        let tiff = (format == ImageFormat::Tiff).then(|| Tiff::open(bytes, most_bytes).ok()).flatten();
        match tiff.filter(|tiff| usual.is_err() || tiff.has_planar_tiles()) {
            Some(tiff) => Ok(Decoder::Tiff(Box::new(tiff))),
            None => Ok(Decoder::Plain(Box::new(usual?))),
        }
    }
}

impl Decoder<'_> {
    fn orientation(&mut self) -> Option<Orientation> {
        match self {
            Self::Plain(decoder) => {
                // `image` misses the orientation of a WebP whose chunk starts as a JPEG's does.
                let chunk = decoder.exif_metadata().ok().flatten();
                let prefixed =
                    chunk.and_then(|chunk| Orientation::from_exif_chunk(chunk.strip_prefix(b"Exif\0\0")?));
                prefixed.or(decoder.orientation().ok())
            }
            Self::Tiff(tiff) => tiff.orientation(),
            _ => None,
        }
    }

    fn header(&self) -> Header {
        match self {
            #[cfg(feature = "turbojpeg")]
            Self::Turbo(turbo, _) => {
                Header { size: (turbo.width, turbo.height), can_shrink: turbo.has_blocks() }
            }
            Self::Plain(decoder) => {
                let (width, height) = decoder.dimensions();
                Header { size: (width as usize, height as usize), can_shrink: false }
            }
            Self::Tiff(tiff) => Header { size: tiff.size(), can_shrink: false },
            Self::Raw(raw) => Header { size: (raw.width, raw.height), can_shrink: false },
        }
    }
}

impl<'a> Opened<'a> {
    /// Has a decode call `report` if the default range of values leaves the image flat.
    pub(crate) fn reporting_flatness(self, report: Option<&'a dyn Fn(Flat)>) -> Self {
        Self { on_flat: report, ..self }
    }

    /// The value of the EXIF tag that it is turned by, from 1 to 8.
    pub(crate) fn exif_orientation(&self) -> u8 {
        self.orientation.to_exif()
    }

    /// Whether a sample of it holds more than an unsigned byte does.
    pub(crate) fn is_deep(&self) -> bool {
        match &self.decoder {
            Decoder::Plain(decoder) => {
                decoder.color_type().bytes_per_pixel() > decoder.color_type().channel_count()
            }
            Decoder::Tiff(tiff) => tiff.is_deep(),
            _ => false,
        }
    }

    /// Whether it is worth looking for entry points.
    pub(crate) fn may_have_entry_points(&self) -> bool {
        match self.decoder {
            #[cfg(all(feature = "turbojpeg", target_arch = "x86_64"))]
            Decoder::Turbo(_, JpegDecoder::Own) => {
                super::baseline::is_supported() && self.orientation == Orientation::NoTransforms
            }
            _ => false,
        }
    }

    /// Only a sound baseline JPEG has any.
    #[cfg_attr(not(all(feature = "turbojpeg", target_arch = "x86_64")), allow(unused_variables))]
    pub(crate) fn find_entry_points(&self, budget: usize) -> Option<EntryPoints> {
        match &self.decoder {
            #[cfg(all(feature = "turbojpeg", target_arch = "x86_64"))]
            Decoder::Turbo(turbo, _) => super::baseline::entry_points(turbo.bytes(), budget),
            _ => None,
        }
    }

    /// Has a decode jump to the wanted area. It gives the same pixels and errors.
    #[cfg_attr(not(feature = "turbojpeg"), allow(unused_mut, unused_variables))]
    pub(crate) fn entering_at(mut self, entry_points: Option<&'a EntryPoints>) -> Self {
        #[cfg(feature = "turbojpeg")]
        if let Decoder::Turbo(turbo, _) = &mut self.decoder {
            turbo.entry_points = entry_points;
        }
        self
    }

    /// Decodes at `1 / shrink` of the size, at least the `wanted` area of that. Returns the area
    /// that `out` holds.
    #[cfg_attr(not(feature = "turbojpeg"), allow(unused_variables))]
    pub(crate) fn decode(self, shrink: usize, wanted: Option<Rect>, out: &mut Canvas) -> Result<Rect> {
        let mut image = match self.decoder {
            #[cfg(feature = "turbojpeg")]
            Decoder::Turbo(turbo, choice) if self.orientation == Orientation::NoTransforms => {
                return turbo.decode(choice, shrink, wanted, out);
            }
            #[cfg(feature = "turbojpeg")]
            Decoder::Turbo(turbo, choice) => {
                turbo.decode(choice, shrink, None, out)?;
                let bytes = bytemuck::cast_slice(out.pixels()).to_vec();
                image::RgbaImage::from_raw(out.width as u32, out.height as u32, bytes)
                    .expect("four bytes a pixel")
                    .into()
            }
            Decoder::Plain(decoder) => {
                blaming_the_data(|| DynamicImage::from_decoder(decoder).map_err(undecodable))?
            }
            Decoder::Tiff(tiff) => blaming_the_data(|| tiff.decode(self.value_range.is_some()))?,
            Decoder::Raw(raw) => {
                let area = wanted.unwrap_or(Rect::sized(raw.width, raw.height));
                raw.copy(area, out);
                return Ok(area);
            }
        };
        image.apply_orientation(self.orientation);
        let width = image.width() as usize;
        let height = image.height() as usize;
        match (Deep::of(&image), self.value_range, self.on_flat) {
            (Some(deep), Some(range), _) => {
                out.reshape(width, height);
                deep.scale(range, out);
                return Ok(Rect::sized(width, height));
            }
            (Some(deep), None, Some(report)) => deep.flatness().into_iter().for_each(report),
            _ => {}
        }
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
