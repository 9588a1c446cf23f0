//! Fetching source rows from memory while earlier ones are resized.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

use crate::pixels::canvas::rows::RowSource;

/// The rows whose pages are looked up together.
const BAND: usize = 16;

/// Two rows that will soon be read. A processor can wait for only a few cache lines at a time, so asking for whole rows
/// at once would stall it. A loop asks for a little of them in each round.
#[derive(Clone, Copy)]
pub(super) struct Lookahead<'a>([&'a [u8]; 2]);

impl<'a> Lookahead<'a> {
    /// The row `y` and the one below it.
    #[inline]
    pub(super) fn at(source: &'a dyn RowSource, y: usize) -> Self {
        // Even a prefetch waits until its page has been looked up. Several of those waits can be had for the time of
        // one.
        if y % BAND < 2 {
            let starts: [_; BAND] = std::array::from_fn(|row| source.memory(y + 2 + row).first());
            starts.into_iter().flatten().for_each(|start| prefetch(start));
        }
        Self([source.memory(y), source.memory(y + 1)])
    }

    /// For a loop of so many rounds.
    #[inline(always)]
    pub(super) fn spread_over(self, rounds: usize) -> Prefetcher {
        let Self([upper, lower]) = self;
        let lower = if lower.is_empty() { upper } else { lower };
        Prefetcher { next: [upper.as_ptr(), lower.as_ptr()], stride: upper.len().div_ceil(rounds) }
    }
}

pub(super) struct Prefetcher {
    next: [*const u8; 2],
    stride: usize,
}

impl Prefetcher {
    #[inline(always)]
    pub(super) fn advance(&mut self) {
        if self.stride == 0 {
            return;
        }
        for next in &mut self.next {
            prefetch(*next);
            *next = next.wrapping_add(self.stride);
        }
    }
}

#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is harmless.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}
