//! All the Huffman tables of a stream as one, in which a single look-up decodes any symbol.

use super::super::frame::Frame;
use super::super::huffman::{Code, Tables};

/// A short code is found by this many bits, which include the first bit of its value.
pub(super) const SHORT_BITS: u32 = 10;
/// Any other is found by this many. Long codes are the highest numbers, so they take only a short range.
pub(super) const LONG_BITS: u32 = 17;
/// A Huffman table begins at a multiple of this many entries, so that a byte can say where.
pub(super) const PAGE: usize = 256;
/// The most entries of a Huffman table. A stream has up to four.
const MOST_ENTRIES: usize = 1 << 14;

/// An entry's top bits are the length of the code and its value together.
pub(super) const LENGTH_SHIFT: u32 = 26;
/// These bits are the run of zeros before the value, which is 63 at the end of a block. Adding the lower 16 bits
/// to all of the symbol's bits takes off the code, and extends the value's sign.
pub(super) const RUN: u32 = 63 << 16;
/// The entry for bits that are no code. It is longer than any window, so a lane stops there.
pub(super) const NO_CODE: u32 = 63 << LENGTH_SHIFT;

/// A *phase* says what comes next: twice the block's number in its MCU, plus 1 once its DC symbol is read.
pub(super) struct Table {
    pub entries: Box<[u32; 1 << 16]>,
    /// What is taken from the long bits, so that the entries of long codes follow those of short ones.
    pub long_offset: u32,
    /// For each phase, the page on which its Huffman table begins.
    pub pages: [u8; 16],
    /// For each number, the phase that it is once whole MCUs are taken off.
    pub phases: [u8; 16],
    /// The versions of the Huffman tables in `entries`.
    made_from: [u64; 4],
}

impl Default for Table {
    fn default() -> Self {
        Self {
            entries: vec![0; 1 << 16].try_into().expect("it has that length"),
            long_offset: 0,
            pages: [0; 16],
            phases: [0; 16],
            made_from: [0; 4],
        }
    }
}

impl Table {
    /// Declines Huffman tables that leave so much of their range unused that they would not fit.
    #[inline(always)]
    pub(super) fn prepare(&mut self, frame: &Frame, tables: &Tables) -> Option<()> {
        let mut order = Vec::new();
        for component in frame.block_components() {
            let (dc, ac) = frame.components[component].tables;
            order.extend([dc, 2 + ac]);
        }
        // Where all blocks have the same tables, a lane cannot tell which block it is in, and need not.
        if order.chunks(2).all(|pair| *pair == order[..2]) {
            order.truncate(2);
        }

        let mut first_long = 1 << LONG_BITS;
        for &number in &order {
            let long = tables.codes(number).iter().find(|code| !is_short(code));
            first_long = first_long.min(long.map_or(first_long, |code| code.bits << 1));
        }
        let first_long = first_long >> SPREAD << SPREAD;
        let long_offset = first_long - (first_long >> SPREAD);
        let len = ((1 << LONG_BITS) - long_offset as usize).next_multiple_of(PAGE);
        if len > MOST_ENTRIES {
            return None;
        }
        if long_offset != self.long_offset {
            self.long_offset = long_offset;
            self.made_from = [0; 4];
        }
        for &number in &order {
            if self.made_from[number] != tables.version(number) {
                self.made_from[number] = tables.version(number);
                self.fill(number * len..(number + 1) * len, tables.codes(number));
            }
        }
        for number in 0..16 {
            let phase = number % order.len();
            self.phases[number] = phase as u8;
            self.pages[number] = (order[phase] * len / PAGE) as u8;
        }
        Some(())
    }

    #[inline(always)]
    fn fill(&mut self, place: std::ops::Range<usize>, codes: &[Code]) {
        let long_offset = self.long_offset;
        let entries = &mut self.entries[place];
        let mut filled = 0;
        for code in codes {
            let half = 1 << (16 - code.length);
            let middle = index((code.bits << 1) + half, long_offset);
            let end = index((code.bits << 1) + 2 * half, long_offset);
            entries[filled..middle].fill(entry(code, false));
            entries[middle..end].fill(entry(code, true));
            filled = end;
        }
        entries[filled..].fill(NO_CODE);
    }

    /// The entry for the symbol at the top of `window`.
    #[inline(always)]
    pub(super) fn look_up(&self, phase: u8, window: u32) -> u32 {
        let start = usize::from(self.pages[usize::from(phase % 16)]) * PAGE;
        self.entries[(start + index(window >> (32 - LONG_BITS), self.long_offset)) % (1 << 16)]
    }
}

const SPREAD: u32 = LONG_BITS - SHORT_BITS;

fn is_short(code: &Code) -> bool {
    code.length + code.size.min(1) <= SHORT_BITS
}

/// Below the first long code the short bits are the larger, and from there on the long ones are.
#[inline(always)]
fn index(long_bits: u32, long_offset: u32) -> usize {
    (long_bits >> SPREAD).max(long_bits.saturating_sub(long_offset)) as usize
}

fn entry(code: &Code, first_bit: bool) -> u32 {
    let run = u32::from(code.advance - 1);
    (code.length + code.size) << LENGTH_SHIFT | run << 16 | u32::from(code.offset(first_bit) as u16)
}
