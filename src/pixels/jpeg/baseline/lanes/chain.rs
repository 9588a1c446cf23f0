//! Joins what the lanes decoded into the true sequence of symbols.

use std::collections::VecDeque;
use std::ops::Range;

use super::super::scan::Scan;
use super::kernel::{BURST, Checkpoint, LANE_TOKENS, LANES};
use super::plain::{Place, Token};
use super::table::Table;

/// A block takes at least two tokens, so the slots of this many differ in their low 16 bits.
pub(super) const LONGEST_LINK: usize = 1024;

/// Tokens of the true sequence that lie together in memory.
#[derive(Clone, Default)]
pub(super) struct Link {
    pub tokens: Range<usize>,
    /// The true slots that they cover.
    pub slots: Range<usize>,
    /// What the tokens call the first of those.
    pub first_slot: u16,
}

/// The memory of a round: each lane's tokens, and after them those that were decoded in scalar code.
#[derive(Default)]
pub(super) struct Decoded {
    pub tokens: Vec<Token>,
    pub checkpoints: Vec<Checkpoint>,
    pub links: VecDeque<Link>,
}

impl Decoded {
    pub(super) fn clear(&mut self) {
        if self.tokens.is_empty() {
            // Zeroed memory takes no room until it is written, and most lanes fill little of theirs.
            self.tokens = vec![0; 2 * LANES * LANE_TOKENS];
        }
        self.tokens.truncate(LANES * LANE_TOKENS);
        self.checkpoints.clear();
        self.links.clear();
    }
}

/// The end of the sequence that is known to be true. Its methods give `None` for a damaged stream.
pub(super) struct Chain<'a> {
    pub table: &'a Table,
    pub scan: &'a Scan,
    /// The slots of a restart interval, and of the whole scan.
    pub interval_slots: usize,
    pub slots: usize,
    /// The restart interval that `place` is in.
    pub interval: usize,
    pub place: Place,
}

impl Chain<'_> {
    pub(super) fn is_finished(&self) -> bool {
        self.place.slot == self.slots
    }

    pub(super) fn slots_of(&self, interval: usize) -> Range<usize> {
        interval * self.interval_slots..self.slots.min((interval + 1) * self.interval_slots)
    }

    /// Decodes in scalar code until it is at one of the lane's checkpoints, and takes the lane's tokens from there on.
    #[inline(always)]
    pub(super) fn join(&mut self, lane: usize, decoded: &mut Decoded) -> Option<()> {
        let first = decoded.checkpoints.partition_point(|point| point.place(lane).bit < self.place.bit);
        for checkpoint in first..decoded.checkpoints.len() {
            let place = decoded.checkpoints[checkpoint].place(lane);
            self.walk_to(place.bit, decoded)?;
            if self.is_finished() {
                break;
            }
            if self.place.is_in_step_with(place) {
                return self.follow(lane, checkpoint, decoded);
            }
        }
        Some(())
    }

    /// Takes the lane's tokens until it meets a fault or nears the end of the interval, where bits are padding.
    #[inline(always)]
    fn follow(&mut self, lane: usize, first: usize, decoded: &mut Decoded) -> Option<()> {
        let checkpoints = &decoded.checkpoints[first..];
        let end = self.scan.bits(self.interval).end;
        let is_good = |point: &Checkpoint| {
            point.place(lane).bit + 8 <= end && point.faults(lane) == checkpoints[0].faults(lane)
        };
        let bursts = checkpoints.partition_point(is_good).saturating_sub(1);

        for start in (0..bursts).step_by(LONGEST_LINK / BURST) {
            let end = bursts.min(start + LONGEST_LINK / BURST);
            let from = checkpoints[start].place(lane);
            let to = checkpoints[end].place(lane);
            let slot = self.place.slot + usize::from(to.slot.wrapping_sub(from.slot) as u16);
            let token = |burst: usize| lane * LANE_TOKENS + (first + burst) * BURST;
            decoded.links.push_back(Link {
                tokens: token(start)..token(end),
                slots: self.place.slot..slot,
                first_slot: from.slot as u16,
            });
            self.place = Place { slot, ..to };
        }
        // A whole byte is left, so the interval's blocks may not have run out.
        (self.place.slot < self.slots_of(self.interval).end).then_some(())
    }

    /// Decodes in scalar code until it is at this bit or past it.
    #[inline(always)]
    pub(super) fn walk_to(&mut self, bit: usize, decoded: &mut Decoded) -> Option<()> {
        while self.place.bit < bit && !self.is_finished() {
            let end_bit = self.scan.bits(self.interval).end;
            let end_slot = self.slots_of(self.interval).end;
            let first_token = decoded.tokens.len();
            let mut place = self.place;
            for _ in 0..LONGEST_LINK {
                decoded.tokens.push(place.step(self.table, self.scan.data())?);
                if place.bit >= bit || place.slot == end_slot {
                    break;
                }
            }
            decoded.links.push_back(Link {
                tokens: first_token..decoded.tokens.len(),
                slots: self.place.slot..place.slot,
                first_slot: self.place.slot as u16,
            });
            if place.slot == end_slot {
                (place.bit.next_multiple_of(8) == end_bit).then_some(())?;
                place.bit = end_bit;
                self.interval += 1;
            } else if place.bit >= end_bit {
                return None;
            }
            self.place = place;
        }
        Some(())
    }
}
