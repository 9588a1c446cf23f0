//! Huffman decoding by table look-up, one symbol at a time or several.

/// The coefficients of a block, row by row.
pub(super) type Block = [i16; 64];

/// The place in a block of each position in the stream. A run past the end lands on the last, as it
/// does in libjpeg.
pub(super) const ZIGZAG: [u8; 256] = {
    let mut places = [63; 256];
    let mut position = 0;
    let mut diagonal = 0;
    while diagonal < 15 {
        let mut i = 0;
        while i <= diagonal {
            let (row, column) = if diagonal % 2 == 1 { (i, diagonal - i) } else { (diagonal - i, i) };
            if row < 8 && column < 8 {
                places[position] = row * 8 + column;
                position += 1;
            }
            i += 1;
        }
        diagonal += 1;
    }
    places
};

/// The bits that a look-up takes.
const BITS: u32 = 11;
/// How far the end-of-block symbol advances, so that it ends the loop like any overrun.
const END: u8 = 64;
/// In a [`Stride`]: the next code is longer than the look-up.
const LONG: u32 = 512;
/// In a [`Stride`]: the last symbol is the end of the block.
const ENDED: u32 = 1024;

/// A code together with the bits of its value. A length of 0 means that there is none.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
struct Symbol {
    length: u8,
    /// Its run of zeros, plus one.
    advance: u8,
    /// Covers the value's bits.
    mask: u16,
}

/// All the symbols whose codes fit in a look-up: their length, plus their advance times 256.
type Stride = u32;

pub(super) struct CodeTable {
    definition: Vec<u8>,
    symbols: [Symbol; 1 << BITS],
    /// The strides of look-ups of `n` bits begin at `1 << n`. The shorter ones build the longer.
    strides: [Stride; 2 << BITS],
    /// Every code, with its length and symbol. Codes are aligned to the left of 16 bits, so they rise.
    codes: Vec<(u32, u32, Symbol)>,
}

impl Default for CodeTable {
    fn default() -> Self {
        Self {
            definition: Vec::new(),
            symbols: [Symbol::default(); 1 << BITS],
            strides: [0; 2 << BITS],
            codes: Vec::new(),
        }
    }
}

/// Two DC tables and two AC tables, kept from image to image because most share them.
#[derive(Default)]
pub(super) struct Tables([[Box<CodeTable>; 2]; 2]);

impl Tables {
    pub(super) fn pair(&self, (dc, ac): (usize, usize)) -> (&CodeTable, &CodeTable) {
        (&self.0[0][dc], &self.0[1][ac])
    }

    /// `definition` is the count of codes of each length, and then their symbols.
    pub(super) fn define(&mut self, class: usize, id: usize, definition: &[u8]) -> Option<()> {
        let table = &mut *self.0[class][id];
        if table.definition != definition {
            table.definition.clear();
            table.assign_codes(class == 1, definition)?;
            if class == 1 {
                table.join_symbols();
            }
            table.definition.extend(definition);
        }
        Some(())
    }
}

impl CodeTable {
    fn assign_codes(&mut self, ac: bool, definition: &[u8]) -> Option<()> {
        let lengths =
            (1..=16).zip(definition).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        self.codes.clear();
        self.symbols.fill(Symbol::default());
        let mut code = 0;
        for (length, &meaning) in lengths.zip(&definition[16..]) {
            let run = meaning >> 4;
            let size = meaning & 15;
            let next = code + (1 << 16 >> length);
            // No code may be all ones, and 8-bit samples need no larger values.
            let is_too_large = if ac { size > 10 } else { meaning > 11 };
            if next >= 1 << 16 || is_too_large {
                return None;
            }
            let advance = if size == 0 && run != 15 { END } else { run + 1 };
            let symbol = Symbol { length: length as u8 + size, advance, mask: (1 << size) - 1 };
            self.codes.push((code, length, symbol));
            if length <= BITS {
                self.symbols[(code >> (16 - BITS)) as usize..(next >> (16 - BITS)) as usize].fill(symbol);
            }
            code = next;
        }
        Some(())
    }

    fn join_symbols(&mut self) {
        for bits in 1..=BITS {
            let (shorter, strides) = self.strides[..2 << bits].split_at_mut(1 << bits);
            strides.fill(if bits == BITS { LONG << 8 } else { 0 });
            for &(code, length, symbol) in self.codes.iter().take_while(|code| code.1 <= bits) {
                let own = &mut strides[(code >> (16 - bits)) as usize..][..1 << (bits - length)];
                let length = u32::from(symbol.length);
                let ends = symbol.advance == END;
                let first = length + ((if ends { ENDED } else { symbol.advance.into() }) << 8);
                if ends || length >= bits {
                    own.fill(first);
                } else {
                    let rest = &shorter[1 << (bits - length)..2 << (bits - length)];
                    for values in own.chunks_exact_mut(rest.len()) {
                        values.iter_mut().zip(rest).for_each(|(stride, rest)| *stride = first + rest);
                    }
                }
            }
        }
    }

    #[cold]
    fn long_symbol(&self, window: u64) -> Option<Symbol> {
        let bits = (window >> 48) as u32;
        let &(code, length, symbol) =
            self.codes[..self.codes.partition_point(|code| code.0 <= bits)].last()?;
        (bits - code < 1 << 16 >> length).then_some(symbol)
    }
}

/// Reads one restart interval. Past its end it reads on harmlessly, and `is_within` tells.
pub(super) struct BitReader<'a> {
    data: &'a [u8],
    len: usize,
    next: usize,
    /// The next bits, from the left.
    window: u64,
    valid: u32,
}

impl<'a> BitReader<'a> {
    /// The interval is the first `len` bytes of `data`.
    #[inline(always)]
    pub(super) fn new(data: &'a [u8], len: usize, bit: usize) -> Option<Self> {
        let mut reader = Self { data, len, next: bit / 8, window: 0, valid: 0 };
        reader.refill()?;
        reader.consume(bit as u8 % 8);
        Some(reader)
    }

    /// The number of the next bit.
    pub(super) fn bit(&self) -> usize {
        8 * self.next - self.valid as usize
    }

    fn bytes_begun(&self) -> usize {
        self.next - self.valid as usize / 8
    }

    pub(super) fn is_within(&self) -> bool {
        self.bytes_begun() <= self.len
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.bytes_begun() == self.len
    }

    /// Makes at least 56 bits valid, which is enough for any two symbols or strides.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        self.window |=
            u64::from_be_bytes(*self.data.get(self.next..self.next + 8)?.first_chunk()?) >> self.valid;
        self.next += (self.valid as usize ^ 63) >> 3;
        self.valid |= 56;
        Some(())
    }

    #[inline(always)]
    fn consume(&mut self, bits: u8) {
        self.window = self.window.wrapping_shl(bits.into());
        self.valid -= u32::from(bits);
    }

    /// The next symbol's advance and value.
    #[inline(always)]
    fn symbol(&mut self, table: &CodeTable) -> Option<(usize, i32)> {
        let mut symbol = table.symbols[(self.window >> (64 - BITS)) as usize];
        if symbol.length == 0 {
            symbol = table.long_symbol(self.window)?;
        }
        let mask = i32::from(symbol.mask);
        let bits = self.window.wrapping_shr(u32::from(symbol.length).wrapping_neg()) as i32 & mask;
        self.consume(symbol.length);
        // A value whose first bit is 0 is negative.
        Some((symbol.advance.into(), bits - (mask & ((2 * bits - mask) >> 31))))
    }

    /// How a block's DC coefficient differs from the one before.
    #[inline(always)]
    pub(super) fn difference(&mut self, table: &CodeTable) -> Option<i32> {
        self.refill()?;
        Some(self.symbol(table)?.1)
    }

    /// Reads the AC coefficients into a block of zeros.
    #[inline(always)]
    pub(super) fn coefficients(&mut self, table: &CodeTable, block: &mut Block) -> Option<()> {
        let mut position = 0;
        loop {
            self.refill()?;
            for _ in 0..2 {
                let (advance, value) = self.symbol(table)?;
                position += advance;
                block[usize::from(ZIGZAG[position & 255]) & 63] = value as i16;
                if position >= 63 {
                    return Some(());
                }
            }
        }
    }

    /// Passes over the AC coefficients.
    #[inline(always)]
    pub(super) fn skip(&mut self, table: &CodeTable) -> Option<()> {
        let mut position = 0;
        loop {
            self.refill()?;
            for _ in 0..2 {
                let stride = table.strides[(1 << BITS) + (self.window >> (64 - BITS)) as usize];
                let reached = position + (stride >> 8);
                if reached < 63 {
                    self.consume(stride as u8);
                    position = reached;
                } else if (ENDED..ENDED + 63).contains(&reached) {
                    self.consume(stride as u8);
                    return Some(());
                } else {
                    // The code is long, or the block fills up within this stride.
                    position += self.symbol(table)?.0 as u32;
                    if position >= 63 {
                        return Some(());
                    }
                }
            }
        }
    }
}
