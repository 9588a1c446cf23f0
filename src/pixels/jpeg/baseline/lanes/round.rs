//! Decodes the scan in rounds, as far as it is wanted.

use std::ops::Range;

use super::super::cursor::Stream;
use super::super::frame::Frame;
use super::super::vector::Simd;
use super::chain::{Chain, Decoded, Link};
use super::kernel::{self, LANES};
use super::pieces::Pieces;
use super::plain::{Place, Token};
use super::table::Table;

/// In overlaps.
const SHORTEST_ROUND: usize = 6;

/// What decides the lanes' speed. No value can change their result, and the tests use bad ones to make joins fail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// With fewer MCUs the lanes would hardly fall into step before their pieces end, and the scalar decoder is faster.
    pub fewest_mcus: usize,
    /// How many MCUs a lane goes into the next one's piece.
    pub overlap_mcus: usize,
    /// A longer round would have fewer joins, but its tokens would not stay in the processor's cache.
    pub most_bits: usize,
}

impl Tuning {
    /// The more blocks an MCU has, the longer it takes a lane to find which one it is in.
    pub(crate) fn of(frame: &Frame) -> Self {
        let (fewest_mcus, overlap_mcus) = match frame.mcu_blocks() {
            1 => (256, 4),
            3 => (96, 2),
            4 => (144, 3),
            _ => (192, 4),
        };
        Self { fewest_mcus, overlap_mcus, most_bits: 1 << 20 }
    }
}

#[derive(Default)]
pub(crate) struct LaneMemory {
    table: Table,
    pub(super) decoded: Decoded,
}

pub(super) struct Rounds<'a, S> {
    simd: S,
    tuning: Tuning,
    chain: Chain<'a>,
    decoded: &'a mut Decoded,
    /// The slot after the last that is wanted.
    wanted_end: usize,
    mcu_slots: usize,
}

impl<'a, S: Simd> Rounds<'a, S> {
    /// The MCUs must begin a restart interval.
    #[inline(always)]
    pub(super) fn new(
        simd: S,
        stream: Stream<'a>,
        tuning: Tuning,
        mcus: Range<usize>,
        memory: &'a mut LaneMemory,
    ) -> Option<Self> {
        let Stream { frame, tables, scan, .. } = stream;
        // Lanes count bits in 31 bits, and go a little past the end.
        if scan.data().len() >= 1 << 27 {
            return None;
        }
        memory.table.prepare(frame, tables)?;
        memory.decoded.links.clear();
        let mcu_slots = 64 * frame.mcu_blocks();
        let interval = mcus.start / frame.interval();
        let chain = Chain {
            table: &memory.table,
            scan,
            interval_slots: frame.interval() * mcu_slots,
            slots: frame.mcu_count() * mcu_slots,
            interval,
            place: Place { bit: scan.bits(interval).start, slot: mcus.start * mcu_slots, phase: 0 },
        };
        Some(Self {
            simd,
            tuning,
            chain,
            decoded: &mut memory.decoded,
            wanted_end: mcus.end * mcu_slots,
            mcu_slots,
        })
    }

    pub(super) fn tokens(&self) -> &[Token] {
        &self.decoded.tokens
    }

    /// The next tokens of the true sequence. Those of earlier links may be overwritten.
    #[inline(always)]
    pub(super) fn next_link(&mut self) -> Option<Link> {
        if self.decoded.links.is_empty() {
            self.simd.apart(
                #[inline(always)]
                || self.decode_round(),
            )?;
        }
        self.decoded.links.pop_front()
    }

    #[inline(always)]
    fn decode_round(&mut self) -> Option<()> {
        let scan = self.chain.scan;
        let spans = self.next_spans();
        let bits = spans.first()?.start..spans.last()?.end;
        let mcu_bits = scan.data().len() * 8 * self.mcu_slots / self.chain.slots;
        let overlap = self.tuning.overlap_mcus * mcu_bits;
        self.decoded.clear();

        // A short remainder is not worth the lanes' start.
        if bits.len() >= SHORTEST_ROUND * overlap {
            let Pieces { starts, goals } = Pieces::cut(self.chain.place, &spans, overlap);
            let Decoded { checkpoints, tokens, .. } = self.decoded;
            checkpoints.push(starts);
            self.simd.apart(
                #[inline(always)]
                || kernel::run(self.simd, self.chain.table, scan.data(), &goals, checkpoints, tokens),
            );
            for lane in 0..LANES {
                self.chain.join(lane, self.decoded)?;
            }
        }
        self.chain.walk_to(bits.end, self.decoded)
    }

    /// The bits of the next round, by restart interval.
    #[inline(always)]
    fn next_spans(&self) -> Vec<Range<usize>> {
        let start = self.chain.place.bit;
        let left = self.guess_wanted_end().saturating_sub(start).max(1);
        let end = start + left.div_ceil(left.div_ceil(self.tuning.most_bits));
        let mut spans = Vec::new();
        for interval in (self.chain.interval..self.chain.scan.intervals()).take(LANES) {
            let bits = self.chain.scan.bits(interval);
            if bits.start >= end {
                break;
            }
            spans.push(bits.start.max(start)..bits.end.min(end));
        }
        spans
    }

    /// The bit at which the wanted MCUs would end if all of their last interval were equally long, and a little more.
    #[inline(always)]
    fn guess_wanted_end(&self) -> usize {
        let Chain { place, scan, interval_slots, .. } = self.chain;
        let interval = (self.wanted_end - 1) / interval_slots;
        let bits = scan.bits(interval);
        let slots = self.chain.slots_of(interval);
        let bits = bits.start.max(place.bit)..bits.end;
        let slots = slots.start.max(place.slot)..slots.end;
        let margin = slots.len() / 32 + self.mcu_slots;
        let wanted = self.wanted_end.saturating_sub(slots.start) + margin;
        bits.start + bits.len() * wanted.min(slots.len()) / slots.len().max(1)
    }
}
