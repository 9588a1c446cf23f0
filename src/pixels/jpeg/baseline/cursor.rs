//! A place in the scan, which moves on MCU by MCU.

use super::frame::Frame;
use super::huffman::{Block, Tables};
use super::scan::Scan;
use super::vector::Simd;

/// Blocks in the order of the stream. Only the first few are used, but this length spares a 16-bit index its check.
#[repr(align(64))]
pub(super) struct Strip(pub [i16; 1 << 16]);

impl Default for Box<Strip> {
    fn default() -> Self {
        Self::new(Strip([0; _]))
    }
}

impl Strip {
    pub(super) fn blocks(&self) -> &[Block] {
        self.0.as_chunks().0
    }

    pub(super) fn blocks_mut(&mut self) -> &mut [Block] {
        self.0.as_chunks_mut().0
    }
}

/// Its methods give `None` for a damaged stream.
pub(super) trait Cursor {
    /// Passes over the MCUs before this one.
    fn pass_to(&mut self, mcu: usize) -> Option<()>;

    /// Reads so many MCUs into the first blocks of the strip, which must be all zeros.
    fn read(&mut self, mcus: usize, strip: &mut Strip) -> Option<()>;

    /// Sees that the data lasts up to this MCU, and if that is the end, that none is left over.
    fn finish_at(&mut self, mcu: usize) -> Option<()>;
}

/// Makes something of a scan's blocks. If one cursor declines the scan, it begins again with another.
pub(super) trait BlockUser {
    fn take_blocks<S: Simd>(&mut self, simd: S, cursor: impl Cursor) -> Option<()>;
}

/// What a cursor moves through.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    pub frame: &'a Frame,
    pub tables: &'a Tables,
    pub scan: &'a Scan,
    /// Of so many blocks at the start of each MCU, only the DC coefficient will be used. A cursor may leave out the rest.
    pub dc_only: usize,
}
