//! The markers of a JPEG stream. Decoders only warn about a stream that ends early, and a cropped
//! decode never gets that far, so this walk is what refuses it.

#[cfg(own_jpeg)]
pub(super) mod baseline;
#[cfg(feature = "turbojpeg")]
pub(crate) mod turbo;

use std::ops::Range;

use crate::error::{Error, Result};

pub(crate) const SOI: [u8; 2] = [0xFF, 0xD8];
const BASELINE_FRAME: u8 = 0xC0;
const PROGRESSIVE_FRAME: u8 = 0xC2;
#[cfg(feature = "turbojpeg")]
const ARITHMETIC_PROGRESSIVE_FRAME: u8 = 0xCA;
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

/// A stream that is known to be whole.
pub(super) struct Checked<'a> {
    pub exif: Option<&'a [u8]>,
    /// Huffman coding takes at least a bit for each block of 64 pixels.
    pub most_pixels: usize,
}

pub(super) fn check(bytes: &[u8]) -> Result<Checked<'_>> {
    let mut exif = None;
    let mut has_scan = false;
    let mut is_huffman = false;
    for segment in segments(bytes) {
        let Segment { marker, span } = segment?;
        has_scan |= marker == SOS;
        // Such a stream was not cut. Whatever else is wrong in its scan, the decoder will meet it.
        if has_scan && bytes[span.end..].ends_with(&[0xFF, EOI]) {
            break;
        }
        is_huffman |= (BASELINE_FRAME..=PROGRESSIVE_FRAME).contains(&marker);
        if marker == APP1 && !has_scan {
            exif = exif.or(bytes[span.start + 4..span.end].strip_prefix(b"Exif\0\0"));
        }
    }
    if !has_scan {
        return Err(Error::data("the JPEG data holds no image"));
    }
    Ok(Checked { exif, most_pixels: if is_huffman { 64 * 8 * bytes.len() } else { usize::MAX } })
}

/// Whether a progressive stream's scans give every bit of each component's first ten coefficients. Where
/// they do not, libjpeg smooths each block by its neighbours, and does so differently in a crop.
#[cfg(feature = "turbojpeg")]
pub(super) fn has_all_low_frequencies(bytes: &[u8]) -> bool {
    const LOW: usize = 10;
    let mut is_complete = std::collections::HashMap::<u8, [bool; LOW]>::new();
    let mut components = 0;
    for Segment { marker, span } in segments(bytes).flatten() {
        match (marker, bytes.get(span.start + 4..span.end).unwrap_or_default()) {
            (PROGRESSIVE_FRAME | ARITHMETIC_PROGRESSIVE_FRAME, &[_, _, _, _, _, count, ..]) => {
                components = count
            }
            (SOS, &[_, ref selectors @ .., first, last, bits]) => {
                for selector in selectors.chunks(2) {
                    let coefficients = is_complete.entry(selector[0]).or_default();
                    let covered = coefficients.iter_mut().take(usize::from(last) + 1).skip(first.into());
                    covered.for_each(|is_complete| *is_complete = bits & 15 == 0);
                }
            }
            _ => {}
        }
    }
    is_complete.len() == usize::from(components) && is_complete.values().all(|&low| low == [true; LOW])
}
