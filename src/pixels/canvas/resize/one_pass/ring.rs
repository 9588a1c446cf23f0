//! The few rows that lie under one output row, and resizing down from them.

use std::ops::Range;

use super::super::kernel::Kernel;
use super::lookahead::Lookahead;
use super::output::{Channel, Planes};
use super::planar::PlanarRow;
use super::steps::{LANES, Lanes, Steps, pair};

/// In place of a number of turns that is compiled in.
const ANY: usize = 0;

/// It holds pairs of rows, where pair `n` is the rows `2 * n` and `2 * n + 1`. A pair's channels follow each other.
/// Each lane has an upper sample and a lower one, ready to be multiplied by a pair of weights.
#[derive(Default)]
pub(super) struct Ring {
    vectors: Vec<Lanes>,
    /// The vectors of one channel of one pair.
    groups: usize,
    /// The pairs that it holds, which is a power of two.
    slots: usize,
    /// The first pair that has not been asked for.
    next: usize,
    /// One for each pair under the current output row.
    turns: Vec<Turn>,
    half: i32,
    bits: i32,
}

#[derive(Clone, Copy)]
struct Turn {
    /// The pair's first vector.
    first: usize,
    weights: i32,
}

impl Ring {
    pub(super) fn prepare(&mut self, kernel: &Kernel, width: usize) {
        self.groups = width.div_ceil(LANES);
        // A run of weights that starts at an odd row touches one more pair.
        self.slots = (kernel.taps / 2 + 1).next_power_of_two();
        self.vectors.resize(self.vectors.len().max(self.slots * 3 * self.groups), Lanes::default());
        self.next = 0;
        self.turns.clear();
        self.half = kernel.half();
        self.bits = kernel.bits as i32;
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.vectors[..])
    }

    #[inline]
    fn first_vector(&self, pair: usize) -> usize {
        (pair & (self.slots - 1)) * 3 * self.groups
    }

    /// Moves on to an output row. Gives the pairs that must be filled before it can be resized.
    #[inline]
    pub(super) fn advance(&mut self, kernel: &Kernel, y: usize) -> Range<usize> {
        let (start, weights) = kernel.run(y);
        let pairs = start / 2..(start + weights.len()).div_ceil(2);
        let weight = |row: usize| weights.get(row.wrapping_sub(start)).copied().unwrap_or(0);
        self.turns.clear();
        for number in pairs.clone() {
            let weights = pair([weight(2 * number), weight(2 * number + 1)]);
            self.turns.push(Turn { first: self.first_vector(number), weights });
        }
        let missing = self.next.max(pairs.start)..pairs.end;
        self.next = self.next.max(pairs.end);
        missing
    }

    #[inline]
    pub(super) fn pair_mut(&mut self, pair: usize) -> &mut [Lanes] {
        let first = self.first_vector(pair);
        &mut self.vectors[first..][..3 * self.groups]
    }

    /// Fills a pair with two rows as they are.
    pub(super) fn copy_pair<S: Steps>(
        &mut self,
        steps: S,
        [upper, lower]: &[PlanarRow; 2],
        pair: usize,
        ahead: &Lookahead,
    ) {
        steps.compile(
            #[inline(always)]
            || {
                let groups = self.groups;
                let to = self.pair_mut(pair);
                let mut prefetcher = ahead.spread_over(3 * groups);
                for colour in 0..3 {
                    let samples =
                        upper.channel(colour).as_chunks().0.iter().zip(lower.channel(colour).as_chunks().0);
                    for (to, (upper, lower)) in to[colour * groups..][..groups].iter_mut().zip(samples) {
                        prefetcher.advance();
                        *to = steps.lanes(steps.interleave(upper, lower));
                    }
                }
            },
        );
    }

    /// Resizes down to the current output row, which becomes the row `y` of `to`.
    pub(super) fn resize_row<S: Steps>(&self, steps: S, to: &mut Planes, y: usize) {
        match self.turns.len() {
            1 => to.write(steps, y, |colour| self.blending::<1>(colour)),
            2 => to.write(steps, y, |colour| self.blending::<2>(colour)),
            3 => to.write(steps, y, |colour| self.blending::<3>(colour)),
            _ => to.write(steps, y, |colour| self.blending::<ANY>(colour)),
        }
    }

    #[inline(always)]
    fn blending<const TURNS: usize>(&self, colour: usize) -> Blending<'_, TURNS> {
        assert!(colour < 3);
        let &Self { groups, half, bits, .. } = self;
        let few = std::array::from_fn(|number| self.turns[number]);
        Blending { vectors: &self.vectors[colour * groups..], groups, few, turns: &self.turns, half, bits }
    }
}

/// A channel of an output row that is being blended from the ring.
struct Blending<'a, const TURNS: usize> {
    /// The ring, from this channel of its first slot.
    vectors: &'a [Lanes],
    groups: usize,
    /// A copy of `turns` that can stay in registers. It is empty for [`ANY`] number.
    few: [Turn; TURNS],
    turns: &'a [Turn],
    half: i32,
    bits: i32,
}

impl<const TURNS: usize> Channel for Blending<'_, TURNS> {
    #[inline(always)]
    fn levels<S: Steps>(&self, steps: S, group: usize) -> S::Vector {
        assert!(group < self.groups);
        let mut sums = steps.splat(self.half);
        for turn in if TURNS == ANY { self.turns } else { &self.few } {
            // SAFETY: a turn's pair lies in the ring, and has three channels of so many groups.
            let pairs = unsafe { self.vectors.get_unchecked(turn.first + group) };
            sums = steps.add_products(sums, steps.load(pairs), steps.splat(turn.weights));
        }
        steps.shift(sums, steps.splat(self.bits))
    }
}
