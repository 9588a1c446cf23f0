//! The tiles of one level.

use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tiff::tags::Tag;

use super::codec::Codec;
use super::directory::{self, Directory, Values};
use crate::error::{Error, Result};
use crate::pixels::canvas::{Canvas, Rect};
use crate::pixels::jpeg::JpegDecoder;

const LARGEST_TILE_SIDE: u64 = 4096;
const LARGEST_TILE_BYTES: u64 = 64 << 20;

pub(crate) struct Tiles {
    pub width: usize,
    pub height: usize,
    /// The number of tiles in a row.
    pub across: usize,
    /// Whether OpenSlide takes this level's pixels from these tiles. In an Aperio slide it may not, if a finer
    /// level lacks a tile.
    pub are_painted: bool,
    /// Whether OpenSlide leaves a missing tile blank, rather than painting it from a finer level.
    pub leave_gaps: bool,
    offsets: Values,
    lengths: Values,
    codec: Codec,
    /// A bit for each tile that has been decoded whole without a fault.
    sound: OnceLock<Box<[AtomicU64]>>,
}

impl Tiles {
    /// `None` unless we can decode them exactly as OpenSlide does.
    pub(super) fn new(directory: &Directory, file: &File, is_aperio: bool) -> Option<Self> {
        let values = |tag| *directory.get(&tag)?;
        let number = |tag| directory::number(directory, file, tag);
        let side = |tag| number(tag).filter(|side| (1..=LARGEST_TILE_SIDE).contains(side));
        let width = side(Tag::TileWidth)?;
        let height = side(Tag::TileLength)?;
        let offsets = values(Tag::TileOffsets)?;
        let lengths = values(Tag::TileByteCounts)?;
        let across = number(Tag::ImageWidth)?.div_ceil(width);
        let count = across.checked_mul(number(Tag::ImageLength)?.div_ceil(height))?;
        let contiguous =
            !directory.contains_key(&Tag::PlanarConfiguration) || number(Tag::PlanarConfiguration)? == 1;
        let plain = contiguous && number(Tag::SamplesPerPixel)? == 3 && number(Tag::BitsPerSample)? == 8;
        let is_listed = offsets.count == count
            && lengths.count == count
            && lengths.get(file, count.checked_sub(1)?).is_ok();
        if !plain || !is_listed {
            return None;
        }
        Some(Self {
            width: width as usize,
            height: height as usize,
            across: across as usize,
            are_painted: true,
            leave_gaps: true,
            offsets,
            lengths,
            codec: Codec::of(directory, file, is_aperio)?,
            sound: OnceLock::new(),
        })
    }

    /// OpenSlide trusts such a tile's header, and can crash if that is damaged.
    pub(crate) fn are_jpeg2000(&self) -> bool {
        matches!(self.codec, Codec::Jpeg2000 { .. })
    }

    /// Whether a thumbnail is read at whole pixels of this level. That changes the thumbnail a little, and with it
    /// the patches that a grid keeps, so the answer for a kind of slide must never change.
    pub(crate) fn snap_in_thumbnails(&self) -> bool {
        self.are_painted && matches!(self.codec, Codec::Jpeg { .. } | Codec::Jpeg2000 { ycbcr: false })
    }

    fn flag(&self, index: usize) -> (&AtomicU64, u64) {
        let words =
            self.sound.get_or_init(|| (0..self.offsets.count.div_ceil(64)).map(|_| 0.into()).collect());
        (&words[index / 64], 1 << (index % 64))
    }

    pub(crate) fn is_sound(&self, index: usize) -> bool {
        let (word, bit) = self.flag(index);
        word.load(Relaxed) & bit != 0
    }

    /// A tile's encoded bytes. A missing one has none.
    pub(crate) fn read(&self, file: &File, index: usize) -> io::Result<Vec<u8>> {
        let length = self.lengths.get(file, index as u64)?;
        if length > LARGEST_TILE_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        directory::read(file, self.offsets.get(file, index as u64)?, length as usize)
    }

    /// Decodes at least the `wanted` area of a tile, and returns the area that `out` holds, or `None` if the
    /// tile is missing. `stream` is scratch memory.
    ///
    /// Corruption may show only at a tile's end, after it has spoilt the rows above. So a tile is
    /// decoded whole the first time, and cropped only once it is known to be sound.
    pub(crate) fn decode(
        &self,
        index: usize,
        bytes: &[u8],
        wanted: Option<Rect>,
        jpeg: JpegDecoder,
        stream: &mut Vec<u8>,
        out: &mut Canvas,
    ) -> Result<Option<Rect>> {
        if bytes.is_empty() {
            return if self.leave_gaps { Ok(None) } else { Err(Error::data("the tile is missing")) };
        }
        let wanted = wanted.filter(|_| self.is_sound(index));
        let held = self.codec.decode(bytes, (self.width, self.height), wanted, jpeg, stream, out)?;
        if wanted.is_none() {
            let (word, bit) = self.flag(index);
            word.fetch_or(bit, Relaxed);
        }
        Ok(Some(held))
    }
}
