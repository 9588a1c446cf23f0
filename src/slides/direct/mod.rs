//! The direct path: tiles read by position, and decoded only as far as needed.
//!
//! It never calls a slide bad. Whatever is unusual, missing or corrupt is left to OpenSlide.

mod directory;
mod jpeg2000;

use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use directory::{Directory, Values};

use super::level::Level;
use crate::error::{Error, Result};
use crate::pixels::canvas::{Canvas, Rect};
use crate::pixels::jpeg::{self, JpegDecoder, SOI};
use crate::pixels::turbo::Turbo;

const WIDTH: u16 = 256;
const HEIGHT: u16 = 257;
const BITS_PER_SAMPLE: u16 = 258;
const COMPRESSION: u16 = 259;
const PHOTOMETRIC: u16 = 262;
const SAMPLES_PER_PIXEL: u16 = 277;
const PLANAR_CONFIGURATION: u16 = 284;
const TILE_WIDTH: u16 = 322;
const TILE_HEIGHT: u16 = 323;
const TILE_OFFSETS: u16 = 324;
const TILE_BYTE_COUNTS: u16 = 325;
const JPEG_TABLES: u16 = 347;

const LARGEST_TILE_SIDE: u64 = 4096;
const LARGEST_TILE_BYTES: u64 = 64 << 20;

enum Codec {
    /// `header` takes the place of a tile's SOI.
    Jpeg {
        header: Vec<u8>,
        ycbcr: bool,
    },
    Jpeg2000,
}

/// The tiles of one level.
pub(super) struct Tiles {
    pub width: usize,
    pub height: usize,
    pub across: usize,
    offsets: Values,
    lengths: Values,
    codec: Codec,
    /// A bit for each tile that has been decoded whole without a fault.
    sound: OnceLock<Box<[AtomicU64]>>,
}

/// For each level, its tiles if we can decode them exactly as OpenSlide does.
pub(super) fn survey(file: &File, vendor: &str, levels: &[Level]) -> Vec<Option<Tiles>> {
    let is_aperio = vendor == "aperio";
    let is_known = is_aperio || vendor == "generic-tiff";
    let directories = if is_known { directory::directories(file).unwrap_or_default() } else { Vec::new() };
    let mut found = Vec::new();
    // Over a missing Aperio tile, OpenSlide paints the next level from the one below.
    let mut is_complete_below = true;
    for (number, level) in levels.iter().enumerate() {
        let directory = directory_of(level, &directories, file).filter(|_| is_complete_below);
        found.push(directory.and_then(|directory| Tiles::new(directory, file, level, is_aperio)));
        if is_aperio && number + 1 < levels.len() {
            let lengths = directory.and_then(|directory| *directory.get(&TILE_BYTE_COUNTS)?);
            is_complete_below = lengths.is_some_and(|lengths| lengths.all(file, |length| length > 0));
        }
    }
    found
}

/// The tiled directory of the level's size, if there is just one.
fn directory_of<'a>(level: &Level, directories: &'a [Directory], file: &File) -> Option<&'a Directory> {
    let mut fitting = directories.iter().filter(|directory| {
        directory.contains_key(&TILE_WIDTH)
            && number(directory, file, WIDTH) == Some(level.width as u64)
            && number(directory, file, HEIGHT) == Some(level.height as u64)
    });
    fitting.next().filter(|_| fitting.next().is_none())
}

fn number(directory: &Directory, file: &File, tag: u16) -> Option<u64> {
    directory.get(&tag)?.as_ref()?.get(file, 0).ok()
}

/// The segments of a stream before its first scan, but for those that name a colour space.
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

impl Tiles {
    fn new(directory: &Directory, file: &File, level: &Level, aperio: bool) -> Option<Self> {
        let values = |tag| *directory.get(&tag)?;
        let number = |tag| number(directory, file, tag);
        let side =
            |tag| number(tag).filter(|side| (1..=LARGEST_TILE_SIDE).contains(side)).map(|side| side as usize);
        let width = side(TILE_WIDTH)?;
        let height = side(TILE_HEIGHT)?;
        let offsets = values(TILE_OFFSETS)?;
        let lengths = values(TILE_BYTE_COUNTS)?;
        let across = level.width.div_ceil(width);
        let count = (across * level.height.div_ceil(height)) as u64;
        let contiguous = !directory.contains_key(&PLANAR_CONFIGURATION) || number(PLANAR_CONFIGURATION)? == 1;
        let plain = contiguous && number(SAMPLES_PER_PIXEL)? == 3 && number(BITS_PER_SAMPLE)? == 8;
        if !plain || offsets.count != count || lengths.count != count || lengths.get(file, count - 1).is_err()
        {
            return None;
        }
        let codec = match (number(COMPRESSION)?, number(PHOTOMETRIC)?) {
            (7, photometric @ (2 | 6)) => {
                // TurboJPEG cannot be told the colour space, except by an Adobe marker.
                let ycbcr = photometric == 6;
                let mut header = [&SOI, &b"\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0"[..], &[ycbcr.into()]].concat();
                if directory.contains_key(&JPEG_TABLES) {
                    copy_header(&values(JPEG_TABLES)?.all_bytes(file, 1 << 16)?, &mut header)?;
                }
                Codec::Jpeg { header, ycbcr }
            }
            (33005, _) if aperio => Codec::Jpeg2000,
            _ => return None,
        };
        Some(Self { width, height, across, offsets, lengths, codec, sound: OnceLock::new() })
    }

    fn flag(&self, index: usize) -> (&AtomicU64, u64) {
        let words =
            self.sound.get_or_init(|| (0..self.offsets.count.div_ceil(64)).map(|_| 0.into()).collect());
        (&words[index / 64], 1 << (index % 64))
    }

    /// A tile's encoded bytes.
    pub(super) fn read(&self, file: &File, index: usize) -> io::Result<Vec<u8>> {
        let length = self.lengths.get(file, index as u64)?;
        if !(1..=LARGEST_TILE_BYTES).contains(&length) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        directory::read(file, self.offsets.get(file, index as u64)?, length as usize)
    }

    /// Decodes at least the `wanted` area of a tile, and returns the area that `out` holds. `stream` is
    /// scratch memory.
    ///
    /// Corruption may show only at a tile's end, after it has spoilt the rows above. So a tile is
    /// decoded whole the first time, and cropped only once it is known to be sound.
    pub(super) fn decode(
        &self,
        index: usize,
        bytes: &[u8],
        wanted: Option<Rect>,
        jpeg: JpegDecoder,
        stream: &mut Vec<u8>,
        out: &mut Canvas,
    ) -> Result<Rect> {
        let unusual = || Error::data("the tile is not as its directory says");
        let (word, bit) = self.flag(index);
        let wanted = wanted.filter(|_| word.load(Relaxed) & bit != 0);
        let held = match &self.codec {
            Codec::Jpeg2000 => {
                jpeg2000::decode(bytes, (self.width, self.height), wanted, out).ok_or_else(unusual)?
            }
            Codec::Jpeg { header, ycbcr } => {
                stream.clone_from(header);
                let scan = copy_header(bytes, stream).ok_or_else(unusual)?;
                stream.extend(&bytes[scan..]);
                let turbo = Turbo::open(stream, true)?;
                if turbo.width != self.width
                    || turbo.height != self.height
                    || turbo.is_ycbcr() != Some(*ycbcr)
                {
                    return Err(unusual());
                }
                turbo.decode(jpeg, 1, wanted, out)?
            }
        };
        if wanted.is_none() {
            word.fetch_or(bit, Relaxed);
        }
        Ok(held)
    }
}
