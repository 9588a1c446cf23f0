//! Huffman tables, in which one look-up gives a coefficient, or passes over several.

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
/// The most bits that the result of a look-up consumes, so that three fit in a full window.
const LONGEST: u32 = 18;
/// How far the end-of-block symbol advances, so that it ends the loop like any overrun.
const END: u8 = 64;

/// A code and its value, at the left of a window.
#[derive(Clone, Copy)]
#[repr(align(4))]
pub(super) struct Symbol {
    /// Their length, plus their advance times 256. The advance is the run of zeros, plus one.
    pub step: u16,
    /// Adding it to all their bits takes off the code and extends the value. That works because the look-up
    /// includes the value's first bit, which is its sign.
    offset: i16,
}

/// The step of any symbol that a look-up cannot give. It consumes nothing, and advances past the block.
pub(super) const LONG_STEP: u16 = 128 << 8;

impl Symbol {
    const LONG: Self = Self { step: LONG_STEP, offset: 0 };

    #[inline(always)]
    pub(super) fn value(&self, window: u64) -> i16 {
        (window.wrapping_shr(u32::from(self.step).wrapping_neg()) as i16).wrapping_add(self.offset)
    }
}

/// All the symbols whose codes fit in a look-up: their length, plus their advance times 256.
pub(super) type Stride = u32;
/// A stride's advance if the next symbol is too long for it.
const TOO_LONG: u32 = 512;
/// What the end of the block adds to a stride's advance.
pub(super) const ENDED: u32 = 1024;

#[derive(Clone, Copy)]
pub(super) struct Code {
    /// Aligned to the left of 16 bits, so that codes rise.
    pub bits: u32,
    pub length: u32,
    /// The bits of the value that follows it.
    pub size: u32,
    /// The run of zeros before the value, plus one.
    pub advance: u8,
}

impl Code {
    fn is_long(self) -> bool {
        self.length + self.size.min(1) > BITS || self.length + self.size > LONGEST
    }

    /// What must be added to the bits of the code and its value to give the value, which is negative if its first bit is 0.
    pub(super) fn offset(self, first_bit: bool) -> i16 {
        let own_bits = self.bits >> (16 - self.length) << self.size;
        let extension = if first_bit { 0 } else { (1 << self.size) - 1 };
        u32::wrapping_neg(own_bits + extension) as i16
    }

    fn symbol(self, first_bit: bool) -> Symbol {
        let step = u16::from(self.advance) << 8 | (self.length + self.size) as u16;
        Symbol { step, offset: self.offset(first_bit) }
    }
}

pub(super) struct CodeTable {
    definition: Vec<u8>,
    /// It rises with each new definition, so that look-ups are made only once for each.
    version: u64,
    version_of_look_ups: u64,
    symbols: [Symbol; 1 << BITS],
    /// The strides of look-ups of `n` bits begin at `1 << n`. The shorter ones build the longer.
    strides: [Stride; 2 << BITS],
    codes: Vec<Code>,
    /// The first 16 bits for which a look-up gives no symbol, and the number of the code for each from there on.
    first_long: usize,
    long_codes: Vec<u8>,
}

impl Default for CodeTable {
    fn default() -> Self {
        Self {
            definition: Vec::new(),
            version: 0,
            version_of_look_ups: 0,
            symbols: [Symbol::LONG; 1 << BITS],
            strides: [0; 2 << BITS],
            codes: Vec::new(),
            first_long: 0,
            long_codes: Vec::new(),
        }
    }
}

/// Two DC tables and then two AC tables, kept from image to image because most share them.
#[derive(Default)]
pub(super) struct Tables([Box<CodeTable>; 4]);

impl Tables {
    /// `definition` is the count of codes of each length, and then their symbols.
    pub(super) fn define(&mut self, class: usize, id: usize, definition: &[u8]) -> Option<()> {
        let table = &mut *self.0[2 * class + id];
        if table.definition != definition {
            table.definition.clear();
            table.version += 1;
            table.assign_codes(class == 1, definition)?;
            table.definition.extend(definition);
        }
        Some(())
    }

    pub(super) fn codes(&self, number: usize) -> &[Code] {
        &self.0[number].codes
    }

    pub(super) fn version(&self, number: usize) -> u64 {
        self.0[number].version
    }

    /// Makes the scalar decoder's look-ups, which the lanes do not need.
    #[inline(always)]
    pub(super) fn prepare_look_ups(&mut self) {
        for (number, table) in self.0.iter_mut().enumerate() {
            if table.version_of_look_ups != table.version {
                table.version_of_look_ups = table.version;
                table.list_symbols();
                table.list_long_codes();
                if number >= 2 {
                    table.join_symbols();
                }
            }
        }
    }

    pub(super) fn pair(&self, (dc, ac): (usize, usize)) -> (&CodeTable, &CodeTable) {
        (&self.0[dc], &self.0[2 + ac])
    }
}

impl CodeTable {
    fn assign_codes(&mut self, ac: bool, definition: &[u8]) -> Option<()> {
        let lengths =
            (1..=16).zip(definition).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        self.codes.clear();

        let mut code = 0;
        for (length, &meaning) in lengths.zip(&definition[16..]) {
            let run = meaning >> 4;
            let size = meaning & 15;
            let next = code + (1 << 16 >> length);
            // No code may be all ones, and 8-bit samples need no larger values.
            let is_too_large = if ac { size > 10 } else { meaning > 11 };
            if next >= 1 << 16 || is_too_large || self.codes.len() == 256 {
                return None;
            }
            let advance = if ac && size == 0 && run != 15 { END } else { run + 1 };
            self.codes.push(Code { bits: code, length, size: size.into(), advance });
            code = next;
        }
        Some(())
    }

    fn list_symbols(&mut self) {
        self.symbols.fill(Symbol::LONG);
        for code in self.codes.iter().filter(|code| !code.is_long()) {
            let own = &mut self.symbols[(code.bits >> (16 - BITS)) as usize..][..1 << (BITS - code.length)];
            let (negative, positive) = own.split_at_mut(own.len() / 2);
            negative.fill(code.symbol(false));
            positive.fill(code.symbol(true));
        }
    }

    fn list_long_codes(&mut self) {
        let first = self.codes.iter().position(|code| code.is_long()).unwrap_or(self.codes.len());
        self.first_long = self.codes.get(first).map_or(0, |code| code.bits as usize);
        self.long_codes.clear();
        for (number, code) in self.codes.iter().enumerate().skip(first) {
            self.long_codes.extend(std::iter::repeat_n(number as u8, 1 << 16 >> code.length));
        }
    }

    fn join_symbols(&mut self) {
        for bits in 1..=BITS {
            let (shorter, strides) = self.strides[..2 << bits].split_at_mut(1 << bits);
            strides.fill(if bits == BITS { TOO_LONG << 8 } else { 0 });
            let fits = |code: &&Code| BITS - bits + code.length + code.size <= LONGEST;
            for code in self.codes.iter().take_while(|code| code.length <= bits).filter(fits) {
                let own = &mut strides[(code.bits >> (16 - bits)) as usize..][..1 << (bits - code.length)];
                let length = code.length + code.size;
                let ends = code.advance == END;
                let first = length + ((if ends { ENDED } else { code.advance.into() }) << 8);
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

    /// Its step may be [`LONG_STEP`].
    #[inline(always)]
    pub(super) fn look_up(&self, window: u64) -> &Symbol {
        &self.symbols[(window >> (64 - BITS)) as usize]
    }

    #[inline(always)]
    pub(super) fn stride(&self, window: u64) -> Stride {
        self.strides[(1 << BITS) + (window >> (64 - BITS)) as usize]
    }

    /// For where a look-up gives none. There is none here either if the bits are no code.
    #[cold]
    pub(super) fn long_symbol(&self, window: u64) -> Option<Symbol> {
        let number = *self.long_codes.get((window >> 48) as usize - self.first_long)?;
        let code = self.codes[usize::from(number)];
        Some(code.symbol(window << code.length >> 63 == 1))
    }
}
