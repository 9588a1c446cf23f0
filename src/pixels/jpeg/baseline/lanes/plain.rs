//! One lane in scalar code: the plain version of `kernel`, which also decodes whatever lies between two lanes.

use super::table::{LENGTH_SHIFT, NO_CODE, RUN, Table};

/// A decoded symbol: the low 16 bits of its slot, above its value.
///
/// A *slot* numbers the coefficients in the order of the stream, 64 to a block. The end of a block is a zero in its
/// last slot. A token may be repeated, which changes nothing.
pub(super) type Token = u32;

/// All that decides how a stream goes on.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub bit: usize,
    /// The first slot that is still open.
    pub slot: usize,
    /// As [`Table`] defines it.
    pub phase: u8,
}

impl Place {
    /// Whether both will decode the same symbols from here on, though they may number their blocks differently.
    pub(super) fn is_in_step_with(self, other: Self) -> bool {
        self.bit == other.bit && self.slot % 64 == other.slot % 64 && self.phase == other.phase
    }

    /// Decodes one symbol, unless the bits are no code.
    #[inline(always)]
    pub(super) fn step(&mut self, table: &Table, data: &[u8]) -> Option<Token> {
        let bytes = data.get(self.bit / 8..)?.first_chunk()?;
        let window = (u64::from_be_bytes(*bytes) << (self.bit % 8) >> 32) as u32;
        let entry = table.look_up(self.phase, window);
        if entry == NO_CODE {
            return None;
        }
        let length = entry >> LENGTH_SHIFT;
        let run = ((entry & RUN) >> 16) as usize;
        let value = (window >> (32 - length)).wrapping_add(entry) as u16;
        // A run past the end of the block lands on its last slot, as it does in libjpeg.
        let slot = (self.slot + run).min(self.slot | 63);

        let changes_table = matches!(slot % 64, 0 | 63);
        self.phase = table.phases[usize::from((self.phase + u8::from(changes_table)) % 16)];
        self.bit += length as usize;
        self.slot = slot + 1;
        Some((slot as u32) << 16 | u32::from(value))
    }
}
