//! The scan data of a baseline stream, without the byte stuffing.

use std::ops::Range;

use super::bits::{BitReader, PADDING};
use super::vector::Simd;
use crate::pixels::jpeg::EOI;

const FIRST_RESTART: u8 = 0xD0;
/// The bytes that are copied and searched at once.
const CHUNK: usize = 64;

#[derive(Default)]
pub(super) struct Scan {
    /// It may be longer than the data and its padding, so that a smaller scan costs no clearing.
    buffer: Vec<u8>,
    /// Where each restart interval begins, and then where the last ends.
    borders: Vec<usize>,
}

impl Scan {
    /// Takes the data up to EOI, which must be the only marker apart from restarts in their order.
    #[inline(always)]
    pub(super) fn load<S: Simd>(&mut self, simd: S, mut bytes: &[u8]) -> Option<()> {
        self.buffer.resize(self.buffer.len().max(bytes.len() + PADDING), 0);
        self.borders.clear();
        self.borders.push(0);
        let mut len = 0;
        loop {
            let copied = copy_before_ff(simd, bytes, &mut self.buffer[len..]);
            let &[_, code, ref rest @ ..] = &bytes[copied..] else { return None };
            bytes = rest;
            len += copied;
            if code == 0 {
                self.buffer[len] = 0xFF;
                len += 1;
                continue;
            }
            let next_restart = FIRST_RESTART + ((self.borders.len() - 1) % 8) as u8;
            self.borders.push(len);
            if code == EOI {
                self.buffer[len..len + PADDING].fill(0);
                return Some(());
            } else if code != next_restart {
                return None;
            }
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn intervals(&self) -> usize {
        self.borders.len() - 1
    }

    /// All intervals, and padding after them.
    pub(super) fn data(&self) -> &[u8] {
        &self.buffer[..self.borders[self.intervals()] + PADDING]
    }

    pub(super) fn bits(&self, interval: usize) -> Range<usize> {
        8 * self.borders[interval]..8 * self.borders[interval + 1]
    }

    #[inline(always)]
    pub(super) fn reader(&self, interval: usize) -> Option<BitReader<'_>> {
        let &[start, end, ..] = self.borders.get(interval..)? else { return None };
        Some(BitReader::new(&self.data()[start..], end - start))
    }
}

/// Copies at least the bytes before the first 0xFF, and says how many those are.
#[inline(always)]
fn copy_before_ff<S: Simd>(simd: S, bytes: &[u8], out: &mut [u8]) -> usize {
    let mut copied = 0;
    for (chunk, out) in bytes.as_chunks::<CHUNK>().0.iter().zip(out.as_chunks_mut().0) {
        *out = *chunk;
        let found = simd.find_ff(chunk);
        if found != 0 {
            return copied + found.trailing_zeros() as usize;
        }
        copied += CHUNK;
    }
    for &byte in bytes[copied..].iter().take_while(|&&byte| byte != 0xFF) {
        out[copied] = byte;
        copied += 1;
    }
    copied
}
