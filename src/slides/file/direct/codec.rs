//! How a level's tiles are compressed.

use std::fs::File;

use tiff::tags::Tag;

use super::directory::{Directory, number};
use super::jpeg2000;
use super::lossless::{Lossless, Scheme};
use crate::error::{Error, Result};
use crate::pixels::canvas::{Canvas, Rect};
use crate::pixels::jpeg::turbo::Turbo;
use crate::pixels::jpeg::{self, JpegDecoder, SOI};

const RGB: u64 = 2;
const YCBCR: u64 = 6;

pub(super) enum Codec {
    /// Tiles share their tables. `header` holds those and the colour space, and replaces a tile's start marker.
    Jpeg {
        header: Vec<u8>,
        ycbcr: bool,
    },
    Jpeg2000 {
        ycbcr: bool,
    },
    Lossless(Lossless),
}

impl Codec {
    pub(super) fn of(directory: &Directory, file: &File, is_aperio: bool) -> Option<Self> {
        let number = |tag| number(directory, file, tag);
        let lossless = |scheme| {
            let has_differences = match number(Tag::Predictor) {
                None | Some(1) => false,
                Some(2) if scheme != Scheme::Stored => true,
                Some(_) => return None,
            };
            let is_usual = matches!(number(Tag::FillOrder), None | Some(1));
            is_usual.then_some(Self::Lossless(Lossless { scheme, has_differences }))
        };
        match (number(Tag::Compression)?, number(Tag::PhotometricInterpretation)?) {
            (1, RGB) => lossless(Scheme::Stored),
            (5, RGB) => lossless(Scheme::Lzw),
            (8 | 32946, RGB) => lossless(Scheme::Deflate),
            (7, photometric @ (RGB | YCBCR)) => {
                // TurboJPEG cannot be told the colour space, except by an Adobe marker.
                let ycbcr = photometric == YCBCR;
                let mut header = [&SOI, &b"\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0"[..], &[ycbcr.into()]].concat();
                if let Some(tables) = directory.get(&Tag::JPEGTables) {
                    copy_header(&tables.as_ref()?.all_bytes(file, 1 << 16)?, &mut header)?;
                }
                Some(Self::Jpeg { header, ycbcr })
            }
            (33003, _) if is_aperio => Some(Self::Jpeg2000 { ycbcr: true }),
            (33005, _) if is_aperio => Some(Self::Jpeg2000 { ycbcr: false }),
            _ => None,
        }
    }

    /// Decodes at least the `wanted` area of a tile of that size, and returns the area that `out` holds.
    pub(super) fn decode(
        &self,
        bytes: &[u8],
        size: (usize, usize),
        wanted: Option<Rect>,
        jpeg: JpegDecoder,
        stream: &mut Vec<u8>,
        out: &mut Canvas,
    ) -> Result<Rect> {
        let unusual = || Error::data("the tile is not as its directory says");
        match self {
            Self::Jpeg2000 { ycbcr } => {
                jpeg2000::decode(bytes, size, *ycbcr, wanted, out).ok_or_else(unusual)
            }
            Self::Lossless(lossless) => lossless.decode(bytes, size, stream, out).ok_or_else(unusual),
            Self::Jpeg { header, ycbcr } => {
                stream.clone_from(header);
                let scan = copy_header(bytes, stream).ok_or_else(unusual)?;
                stream.extend(&bytes[scan..]);
                let turbo = Turbo::open(stream, true)?;
                if (turbo.width, turbo.height) != size || turbo.is_ycbcr() != Some(*ycbcr) {
                    return Err(unusual());
                }
                turbo.decode(jpeg, 1, wanted, out)
            }
        }
    }
}

/// Appends a JPEG's segments up to its first scan, apart from those that name a colour space. Returns where it stopped.
fn copy_header(stream: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    if !stream.starts_with(&SOI) {
        return None;
    }
    let mut end = SOI.len();
    for segment in jpeg::segments(stream) {
        let segment = segment.ok().filter(|segment| segment.span.start == end)?;
        match segment.marker {
            0xD9 | 0xDA => break,
            0xE0 | 0xEE => {}
            _ => out.extend(&stream[segment.span.clone()]),
        }
        end = segment.span.end;
    }
    Some(end)
}
