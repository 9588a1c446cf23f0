//! A scan's coefficients in a form that vectors read at once: about twice the JPEG's size, and lossless.
//!
//! | part | holds |
//! |---|---|
//! | header | the size, the sampling, the colour space and the quantisation tables |
//! | starts | for each row of MCUs, where its values begin: a `u32` |
//! | places | for each block, in the scan's order, a bit for each AC coefficient that is not 0: a `u64` |
//! | values | for each block, its DC coefficient in two bytes, and then those AC coefficients in one each |
//!
//! A few blocks in a hundred are *wide*: an AC coefficient needs two bytes, so all of them take two. The DC
//! coefficient's bit among the places says so.

use std::ops::Range;

use bytemuck::pod_read_unaligned;

use super::cursor::{BlockUser, Cursor, Strip};
use super::frame::{Frame, FrameComponent};
use super::huffman::Block;
use super::strips::STRIP;
use super::vector::Simd;
use crate::pixels::simd::prefetch;

/// Two bytes for each side, one for each sampling factor, the number of components, and whether they are YCbCr.
const FACTS: usize = 8;
const HEADER: usize = FACTS + 3 * 64;
const WIDE: u64 = 1;
const DC_BYTES: usize = 2;
/// The most that is read or written for one block. So many spare bytes follow the last.
const MOST_BLOCK_BYTES: usize = 2 * 64;

fn value_bytes(places: u64) -> usize {
    DC_BYTES + ((places >> 1).count_ones() << (places & WIDE)) as usize
}

/// Where the places begin, and where the values do.
fn parts_of(frame: &Frame) -> (usize, usize) {
    let places = HEADER + size_of::<u32>() * frame.mcus().1;
    (places, places + size_of::<u64>() * frame.mcu_count() * frame.mcu_blocks())
}

/// A scan while it is recoded.
pub(super) struct Recoding<'a> {
    frame: &'a Frame,
    strip: &'a mut Strip,
    bytes: Vec<u8>,
}

impl<'a> Recoding<'a> {
    /// It declines a file that is too short for its blocks, before taking memory for them.
    pub(super) fn new(frame: &'a Frame, ycbcr: bool, file_len: usize, strip: &'a mut Strip) -> Option<Self> {
        const FEWEST_BITS_A_BLOCK: usize = 2;
        if FEWEST_BITS_A_BLOCK * frame.mcu_count() * frame.mcu_blocks() > 8 * file_len {
            return None;
        }
        let mut bytes = Vec::with_capacity(parts_of(frame).1 + 2 * file_len);
        bytes.extend([frame.width, frame.height].into_iter().flat_map(|side| (side as u16).to_le_bytes()));
        bytes.extend(
            [frame.sampling.0, frame.sampling.1, frame.components.len(), ycbcr.into()].map(|n| n as u8),
        );
        bytes.extend(
            frame.components.iter().flat_map(|component| component.quantisation.map(|step| step as u8)),
        );
        Some(Self { frame, strip, bytes })
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.extend([0; MOST_BLOCK_BYTES]);
        self.bytes
    }
}

impl BlockUser for Recoding<'_> {
    #[inline(always)]
    fn take_blocks<S: Simd>(&mut self, simd: S, mut cursor: impl Cursor) -> Option<()> {
        let Self { frame, strip, bytes } = self;
        let (across, down) = frame.mcus();
        let mcu_blocks = frame.mcu_blocks();
        let (mut next_places, first_value) = parts_of(frame);
        bytes.resize(first_value, 0);
        let mut places = [0; STRIP];
        let mut values = [0; STRIP * MOST_BLOCK_BYTES];
        for row in 0..down {
            let start = u32::try_from(bytes.len() - first_value).ok()?;
            bytes[HEADER + size_of::<u32>() * row..][..size_of::<u32>()]
                .copy_from_slice(&start.to_le_bytes());
            for x in (0..across).step_by(STRIP / mcu_blocks) {
                let mcus = (across - x).min(STRIP / mcu_blocks);
                let places = &mut places[..mcus * mcu_blocks];
                let len = simd.apart(
                    #[inline(always)]
                    || {
                        strip.0[..64 * places.len()].fill(0);
                        cursor.read(mcus, strip)?;
                        Some(compact_all(simd, strip.blocks(), places, &mut values))
                    },
                )?;
                let places: &[u8] = bytemuck::cast_slice(places);
                bytes[next_places..][..places.len()].copy_from_slice(places);
                next_places += places.len();
                bytes.extend_from_slice(&values[..len]);
            }
        }
        simd.apart(
            #[inline(always)]
            || cursor.finish_at(frame.mcu_count()),
        )
    }
}

/// Recodes a block for each of `places`, and gives the length of their values.
#[inline(always)]
fn compact_all<S: Simd>(simd: S, blocks: &[Block], places: &mut [u64], values: &mut [u8]) -> usize {
    let mut len = 0;
    for (block, places) in blocks.iter().zip(places) {
        let (dc, ac) = values[len..][..MOST_BLOCK_BYTES].split_at_mut(DC_BYTES);
        dc.copy_from_slice(&block[0].to_le_bytes());
        *places = match simd.compact(block, ac.first_chunk_mut().expect("it is longer")) {
            Some(places) => places,
            None => compact_wide(block, ac),
        };
        len += value_bytes(*places);
    }
    len
}

/// The plain version, which takes any block.
fn compact_wide(block: &Block, values: &mut [u8]) -> u64 {
    let mut places = WIDE;
    let mut count = 0;
    for (place, &value) in block.iter().enumerate().skip(1) {
        // A zero is written too, and then overwritten, which spares a branch.
        values.as_chunks_mut().0[count] = value.to_le_bytes();
        places |= u64::from(value != 0) << place;
        count += usize::from(value != 0);
    }
    places
}

/// The block must be all zeros.
#[inline(always)]
fn expand_wide(places: u64, values: &[u8], block: &mut Block) {
    let mut rest = places & !WIDE;
    for &value in &values.as_chunks().0[..rest.count_ones() as usize] {
        block[rest.trailing_zeros() as usize % 64] = i16::from_le_bytes(value);
        rest &= rest - 1;
    }
}

/// An image in that form.
pub(crate) struct Recoded<'a> {
    pub(super) frame: Frame,
    pub(super) ycbcr: bool,
    starts: &'a [[u8; 4]],
    places: &'a [[u8; 8]],
    values: &'a [u8],
}

impl<'a> Recoded<'a> {
    /// The bytes must be those of [`recode`](super::recode).
    pub(crate) fn new(bytes: &'a [u8]) -> Option<Self> {
        let (&[w0, w1, h0, h1, across, down, count, ycbcr], tables) = bytes.split_first_chunk::<FACTS>()?;
        let sampling = (across.into(), down.into());
        let component = |(number, steps): (usize, &[u8; 64])| FrameComponent {
            sampling: if number == 0 { sampling } else { (1, 1) },
            tables: (0, 0),
            quantisation: steps.map(i16::from),
        };
        let frame = Frame {
            width: u16::from_le_bytes([w0, w1]).into(),
            height: u16::from_le_bytes([h0, h1]).into(),
            sampling,
            components: tables.as_chunks().0.iter().take(count.into()).enumerate().map(component).collect(),
            restart_interval: 0,
            scan: 0,
        };
        let (places, values) = parts_of(&frame);
        Some(Self {
            frame,
            ycbcr: ycbcr != 0,
            starts: bytes.get(HEADER..places)?.as_chunks().0,
            places: bytes.get(places..values)?.as_chunks().0,
            values: &bytes[values..],
        })
    }

    /// Its width and height.
    pub(crate) fn size(&self) -> (usize, usize) {
        (self.frame.width, self.frame.height)
    }

    /// A cursor that will read these columns of MCUs.
    pub(super) fn cursor<S: Simd>(&self, simd: S, columns: Range<usize>) -> impl Cursor {
        let mcu_blocks = self.frame.mcu_blocks();
        let row_blocks = self.frame.mcus().0 * mcu_blocks;
        let wanted = columns.start * mcu_blocks..columns.end * mcu_blocks;
        RecodedCursor { simd, recoded: self, mcu_blocks, row_blocks, wanted, block: 0, value: 0 }
    }
}

struct RecodedCursor<'a, S> {
    simd: S,
    recoded: &'a Recoded<'a>,
    mcu_blocks: usize,
    row_blocks: usize,
    /// The blocks of each row that will be read.
    wanted: Range<usize>,
    /// The number of the next block, and where its values begin.
    block: usize,
    value: usize,
}

impl<S> RecodedCursor<'_, S> {
    #[inline(always)]
    fn start_of(&self, row: usize) -> Option<usize> {
        Some(u32::from_le_bytes(*self.recoded.starts.get(row)?) as usize)
    }

    /// A crop's rows lie too far apart for the processor to guess the next. Its values are taken to be evenly spread.
    #[inline(always)]
    fn prefetch_row(&self, row: usize) -> Option<()> {
        let Recoded { places, values, .. } = self.recoded;
        let start = self.start_of(row)?;
        let end = self.start_of(row + 1).unwrap_or(values.len());
        let guess = |block: usize| start + (end - start) * block / self.row_blocks;
        prefetch(places.get(row * self.row_blocks..)?.get(..self.wanted.end)?.as_flattened());
        prefetch(values.get(guess(self.wanted.start)..guess(self.wanted.end))?);
        Some(())
    }
}

impl<S: Simd> Cursor for RecodedCursor<'_, S> {
    #[inline(always)]
    fn pass_to(&mut self, mcu: usize) -> Option<()> {
        self.block = mcu * self.mcu_blocks;
        let row = self.block / self.row_blocks;
        self.prefetch_row(row + 1);
        self.value = self.start_of(row)?;
        for &places in self.recoded.places.get(row * self.row_blocks..self.block)? {
            self.value += value_bytes(u64::from_le_bytes(places));
        }
        Some(())
    }

    #[inline(always)]
    fn read(&mut self, mcus: usize, strip: &mut Strip) -> Option<()> {
        let blocks = self.block..self.block + mcus * self.mcu_blocks;
        let mut value = self.value;
        for (&places, block) in self.recoded.places.get(blocks.clone())?.iter().zip(strip.blocks_mut()) {
            let places = u64::from_le_bytes(places);
            let (dc, ac) = self.recoded.values.get(value..value + MOST_BLOCK_BYTES)?.split_at(DC_BYTES);
            if places & WIDE == 0 {
                self.simd.expand(places, ac.first_chunk()?, block);
            } else {
                expand_wide(places, ac, block);
            }
            block[0] = pod_read_unaligned(dc);
            value += value_bytes(places);
        }
        self.block = blocks.end;
        self.value = value;
        Some(())
    }

    fn finish_at(&mut self, _: usize) -> Option<()> {
        Some(())
    }
}
