//! Huffman decoding of one scan in 32 SIMD lanes, exactly and with no index.
//!
//! A symbol's length is known only once it is decoded, so a scan looks serial. But a decoder that begins at a wrong
//! bit soon falls into step: some wrong symbol happens to end where a true one does, at the same place in an MCU,
//! and from there on it decodes what a decoder from the start would. That takes a few MCUs. So a stretch of the
//! scan is decoded in a *round* (`round`) of four steps:
//!
//! ```text
//! the scan   |-----------|-----------|-----------|-----------|
//! lane 0     ===============                                     = true symbols
//! lane 1                 ??==============                        ? wrong ones
//! lane 2                             ??????========
//! lane 3                                         ?============
//! the chain  000000000000000111111111111111..222222333333333333  . decoded in scalar code
//! ```
//!
//! 1. **Cut** (`pieces`). Each lane gets an equal piece, and guesses that an MCU begins there. After a restart
//!    marker that is no guess.
//! 2. **Decode** (`kernel`). All lanes decode one symbol a step, with one look-up in `table`, until they are a little
//!    way into the next lane's piece. They write a token for each symbol, and a checkpoint after every eight.
//! 3. **Join** (`chain`). The first lane began at a true place, so it ends at one. Scalar code (`plain`) goes on from
//!    there until it is at a checkpoint of the next lane, with the same bit and place in the MCU. That proves the
//!    rest of that lane true, and so on. A lane that never fell into step costs time, and cannot change the result.
//! 4. **Spread** (`cursor`, `tokens`). The tokens of wanted blocks are written to their places. Of the others, only the DC
//!    differences are added up.
//!
//! The lanes decline anything that is irregular, and the scalar decoder then judges the stream.

mod chain;
mod cursor;
mod kernel;
mod pieces;
mod plain;
mod round;
mod table;
#[cfg(test)]
mod tests;
mod tokens;

pub(super) use cursor::LaneCursor;
pub(super) use round::{LaneMemory, Tuning};
