//! The markers of a JPEG stream. Decoders only warn about a stream that ends early, and a cropped
//! decode never gets that far, so this walk is what refuses it.

use std::ops::Range;

use crate::error::{Error, Result};

pub(crate) const SOI: [u8; 2] = [0xFF, 0xD8];
const EOI: u8 = 0xD9;
const SOS: u8 = 0xDA;
const APP1: u8 = 0xE1;

/// Who is tried first for a baseline stream.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum JpegDecoder {
    #[default]
    Own,
    Library,
}

impl JpegDecoder {
    pub(crate) fn own_if(allowed: bool) -> Self {
        if allowed { Self::Own } else { Self::Library }
    }
}

/// A marker and its payload, without the scan data that may follow it.
pub(crate) struct Segment {
    pub marker: u8,
    pub span: Range<usize>,
}

/// The segments after SOI, up to and including EOI.
pub(crate) fn segments(bytes: &[u8]) -> impl Iterator<Item = Result<Segment>> {
    let mut next = Some(SOI.len());
    std::iter::from_fn(move || {
        let segment = segment_from(bytes, next.take()?);
        next = segment.as_ref().filter(|segment| segment.marker != EOI).map(|segment| segment.span.end);
        Some(segment.ok_or_else(|| Error::data("the JPEG data ends early")))
    })
}

fn segment_from(bytes: &[u8], from: usize) -> Option<Segment> {
    // Not markers: a stuffed zero, TEM, restarts and padding.
    let is_marker =
        |&at: &usize| bytes.get(at + 1).is_some_and(|code| !matches!(code, 0 | 1 | 0xD0..=0xD7 | 0xFF));
    let start = memchr::memchr_iter(0xFF, bytes.get(from..)?).map(|at| from + at).find(is_marker)?;
    let marker = bytes[start + 1];
    let length = match marker {
        EOI | 0xD8 => 0,
        _ => usize::from(u16::from_be_bytes([*bytes.get(start + 2)?, *bytes.get(start + 3)?])).max(2),
    };
    let span = start..start + 2 + length;
    (span.end <= bytes.len()).then_some(Segment { marker, span })
}

/// Checks that a stream is whole, and gives its EXIF data.
pub(super) fn check(bytes: &[u8]) -> Result<Option<&[u8]>> {
    let mut exif = None;
    let mut has_scan = false;
    for segment in segments(bytes) {
        let Segment { marker, span } = segment?;
        has_scan |= marker == SOS;
        if marker == APP1 && !has_scan {
            exif = exif.or(bytes[span.start + 4..span.end].strip_prefix(b"Exif\0\0"));
        }
    }
    if !has_scan {
        return Err(Error::data("the JPEG data holds no image"));
    }
    Ok(exif)
}
