//! Turns the lanes' tokens into blocks.

use std::ops::Range;

use super::super::cursor::{Cursor, Stream, Strip};
use super::super::vector::Simd;
use super::chain::Link;
use super::plain::Token;
use super::round::{LaneMemory, Rounds, Tuning};
use super::tokens::{Scratch, dc_tokens, spread, used_tokens};

pub(crate) struct LaneCursor<'a, S> {
    simd: S,
    rounds: Rounds<'a, S>,
    /// What is left of the current link.
    link: Link,
    /// The component of each block of an MCU.
    components: Vec<usize>,
    /// The MCUs of a restart interval.
    interval: usize,
    /// The number of the next MCU.
    mcu: usize,
    /// The last DC coefficient of each component.
    predictions: [i16; 3],
    /// As in [`Stream`].
    dc_only: usize,
    chosen: Scratch,
    places: Scratch,
}

impl<'a, S: Simd> LaneCursor<'a, S> {
    /// A cursor at the first of these MCUs, which must begin a restart interval. It is not to go past the last.
    #[inline(always)]
    pub(crate) fn new(
        simd: S,
        stream: Stream<'a>,
        tuning: Tuning,
        mcus: Range<usize>,
        memory: &'a mut LaneMemory,
    ) -> Option<Self> {
        let components: Vec<usize> = stream.frame.block_components().collect();
        let slot = mcus.start * components.len() * 64;
        Some(Self {
            simd,
            link: Link { slots: slot..slot, ..Link::default() },
            components,
            interval: stream.frame.interval(),
            mcu: mcus.start,
            predictions: [0; 3],
            dc_only: stream.dc_only,
            chosen: [0; _],
            places: [0; _],
            rounds: Rounds::new(simd, stream, tuning, mcus, memory)?,
        })
    }

    fn slot_of(&self, mcu: usize) -> usize {
        mcu * self.components.len() * 64
    }

    /// Takes the next tokens before the slot `end`, as many as lie together.
    #[inline(always)]
    fn take(&mut self, end: usize) -> Option<Link> {
        if self.link.slots.is_empty() {
            self.link = self.rounds.next_link()?;
        }
        let mut taken = self.link.clone();
        if end < taken.slots.end {
            let slots = (end - taken.slots.start) as u16;
            let is_before = |token: &Token| ((token >> 16) as u16).wrapping_sub(taken.first_slot) < slots;
            let count = self.rounds.tokens()[taken.tokens.clone()].partition_point(is_before);
            taken.tokens.end = taken.tokens.start + count;
            taken.slots.end = end;
        }
        self.link.tokens.start = taken.tokens.end;
        self.link.slots.start = taken.slots.end;
        self.link.first_slot = taken.first_slot.wrapping_add(taken.slots.len() as u16);
        Some(taken)
    }

    /// Drops the tokens before this MCU, and leaves the predictions as they are.
    #[inline(always)]
    fn drop_tokens(&mut self, mcu: usize) -> Option<()> {
        let end = self.slot_of(mcu);
        while self.link.slots.start < end {
            self.take(end)?;
        }
        Some(())
    }

    /// Adds the DC differences up to this MCU to the predictions.
    #[inline(always)]
    fn add_differences(&mut self, mcu: usize) -> Option<()> {
        let end = self.slot_of(mcu);
        let mut block = 0;
        while self.link.slots.start < end {
            let link = self.take(end)?;
            let mut previous = None;
            for &token in dc_tokens(self.simd, &self.rounds.tokens()[link.tokens], &mut self.chosen) {
                let is_repeated = previous.replace(token) == Some(token);
                if is_repeated {
                    continue;
                }
                let prediction = &mut self.predictions[self.components[block]];
                *prediction = prediction.wrapping_add(token as i16);
                block = if block + 1 == self.components.len() { 0 } else { block + 1 };
            }
        }
        Some(())
    }
}

impl<S: Simd> Cursor for LaneCursor<'_, S> {
    #[inline(always)]
    fn pass_to(&mut self, mcu: usize) -> Option<()> {
        let restart = mcu - mcu % self.interval;
        if restart >= self.mcu {
            self.drop_tokens(restart)?;
            self.predictions = [0; 3];
        }
        self.add_differences(mcu)?;
        self.mcu = mcu;
        Some(())
    }

    #[inline(always)]
    fn read(&mut self, mcus: usize, strip: &mut Strip) -> Option<()> {
        let first = self.slot_of(self.mcu);
        let end = self.slot_of(self.mcu + mcus);
        while self.link.slots.start < end {
            let link = self.take(end)?;
            let renumbering = ((link.slots.start - first) as u16).wrapping_sub(link.first_slot);
            let mut tokens = &self.rounds.tokens()[link.tokens];
            if self.dc_only > 0 {
                let blocks = (self.dc_only, self.components.len());
                tokens = used_tokens(self.simd, tokens, renumbering, blocks, &mut self.chosen);
            }
            spread(self.simd, tokens, renumbering, &mut self.places, &mut strip.0);
        }

        // The blocks now hold DC differences, which add up from each restart on.
        let mut restart = self.mcu.next_multiple_of(self.interval);
        for mcu in strip.blocks_mut().chunks_exact_mut(self.components.len()).take(mcus) {
            if self.mcu == restart {
                self.predictions = [0; 3];
                restart += self.interval;
            }
            for (block, &component) in mcu.iter_mut().zip(&self.components) {
                block[0] = block[0].wrapping_add(self.predictions[component]);
                self.predictions[component] = block[0];
            }
            self.mcu += 1;
        }
        Some(())
    }

    /// The chain has checked every token that it gives, and the end of each interval.
    #[inline(always)]
    fn finish_at(&mut self, mcu: usize) -> Option<()> {
        self.drop_tokens(mcu)
    }
}
