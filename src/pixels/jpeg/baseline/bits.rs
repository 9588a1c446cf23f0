//! Reads the blocks of one restart interval.
//!
//! These loops are half of a decode. A single subtraction counts off a symbol's bits and its coefficients,
//! and a single branch catches the end of the block, an overrun and a long code.

use super::huffman::{Block, CodeTable, ENDED, LONG_STEP, Symbol, ZIGZAG};

/// The bytes that must follow the data: more than a block can take, with the window's lead.
pub(super) const PADDING: usize = 8 + BLOCK_BYTES;
/// Eight bytes can be loaded at any offset of 8 bits.
const BLOCK_BYTES: usize = 256 + 8;
/// The AC coefficients of a block, less one.
const ROOM: u32 = 62;

/// A coefficient's place in a block, by the room that is left after it as a byte.
static PLACES: [u8; 256] = {
    let mut places = [0; 256];
    let mut room = 0;
    while room < 256 {
        places[room] = ZIGZAG[(ROOM as usize + 256 - room) % 256];
        room += 1;
    }
    places
};

/// Past the interval's end it reads on harmlessly, and `is_within` tells.
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    data: &'a [u8],
    len: usize,
    /// The first byte that is not in the window.
    next: usize,
    window: u64,
    valid: u8,
}

/// A reader within one block, small enough to stay in registers.
struct BlockBits<'a> {
    bytes: &'a [u8; BLOCK_BYTES],
    /// Below 256.
    next: usize,
    /// The next bits, from the left.
    bits: u64,
    /// The valid bits in the lowest byte. Above it is the block's room, which is negative once it is full.
    counts: u32,
}

impl BlockBits<'_> {
    /// Makes at least 56 bits valid, which is enough for three look-ups or two symbols of any length.
    #[inline(always)]
    fn refill(&mut self) {
        let bytes = self.bytes[self.next % 256..].first_chunk().expect("eight follow any offset");
        self.bits |= u64::from_be_bytes(*bytes).wrapping_shr(self.counts);
        self.next += (!self.counts as usize & 56) >> 3;
        self.counts |= 56;
    }

    #[inline(always)]
    fn consume(&mut self, step: u32) {
        self.bits = self.bits.wrapping_shl(step);
        self.counts = self.counts.wrapping_sub(step);
    }

    #[inline(always)]
    fn symbol(&self, table: &CodeTable) -> Option<Symbol> {
        let symbol = table.look_up(self.bits);
        if symbol.step == LONG_STEP { table.long_symbol(self.bits) } else { Some(*symbol) }
    }

    /// Reads how the DC coefficient differs from the last block's.
    #[inline(always)]
    fn begin(&mut self, table: &CodeTable) -> Option<i16> {
        self.refill();
        let symbol = self.symbol(table)?;
        let difference = symbol.value(self.bits);
        self.consume(symbol.step.into());
        self.counts = ROOM << 8 | self.counts & 255;
        Some(difference)
    }

    /// Stores a coefficient, and says whether the block is full.
    #[inline(always)]
    fn store(&mut self, symbol: &Symbol, block: &mut Block) -> bool {
        let value = symbol.value(self.bits);
        self.consume(symbol.step.into());
        block[usize::from(PLACES[usize::from((self.counts >> 8) as u8)]) & 63] = value;
        (self.counts as i32) < 0
    }

    #[inline(always)]
    fn coefficients(&mut self, table: &CodeTable, block: &mut Block) -> Option<()> {
        loop {
            let last = 'quickly: loop {
                self.refill();
                for _ in 0..3 {
                    let symbol = table.look_up(self.bits);
                    if self.store(symbol, block) {
                        break 'quickly symbol.step;
                    }
                }
            };
            if last != LONG_STEP {
                return Some(());
            }
            // Take back what the stand-in did.
            self.counts = self.counts.wrapping_add(LONG_STEP.into());
            block[63] = 0;
            self.refill();
            if self.store(&table.long_symbol(self.bits)?, block) {
                return Some(());
            }
        }
    }

    #[inline(always)]
    fn skip(&mut self, table: &CodeTable) -> Option<()> {
        loop {
            let last = 'quickly: loop {
                self.refill();
                for _ in 0..3 {
                    let stride = table.stride(self.bits);
                    if stride > self.counts {
                        break 'quickly stride;
                    }
                    self.consume(stride);
                }
            };
            if last.wrapping_sub(ENDED << 8) <= self.counts {
                self.consume(last);
                return Some(());
            }
            // The next symbol is long, or the block fills up within this stride.
            self.refill();
            self.consume(self.symbol(table)?.step.into());
            if (self.counts as i32) < 0 {
                return Some(());
            }
        }
    }
}

impl<'a> BitReader<'a> {
    /// The interval is the first `len` bytes of `data`.
    pub(super) fn new(data: &'a [u8], len: usize) -> Self {
        Self { data, len, next: 0, window: 0, valid: 0 }
    }

    /// The number of the next bit.
    fn bit(&self) -> usize {
        8 * self.next - usize::from(self.valid)
    }

    pub(super) fn is_within(&self) -> bool {
        self.bit().div_ceil(8) <= self.len
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.bit().div_ceil(8) == self.len
    }

    /// Reads a block, and gives the difference of its DC coefficient. The others go into `block`, which must
    /// be all zeros, or without one are passed over.
    #[inline(always)]
    pub(super) fn block(
        &mut self,
        (dc, ac): (&CodeTable, &CodeTable),
        block: Option<&mut Block>,
    ) -> Option<i16> {
        let bytes = self.data.get(self.next..)?.first_chunk()?;
        let mut window = BlockBits { bytes, next: 0, bits: self.window, counts: self.valid.into() };
        let difference = window.begin(dc)?;
        match block {
            Some(block) => window.coefficients(ac, block)?,
            None => window.skip(ac)?,
        }
        self.next += window.next;
        self.window = window.bits;
        self.valid = window.counts as u8;
        Some(difference)
    }
}
