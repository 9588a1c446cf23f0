//! Decodes in all lanes at once. It does what [`Place::step`] does, with no branch.

use super::super::vector::{NARROWEST, Simd};
use super::plain::{Place, Token};
use super::table::{LENGTH_SHIFT, LONG_BITS, RUN, SHORT_BITS, Table};
use crate::pixels::simd::prefetch;

/// Enough to keep the processor busy while the look-ups of one vector are on their way.
pub(super) const LANES: usize = 32;
const MOST_VECTORS: usize = LANES / NARROWEST;
/// The symbols that a lane decodes from one load of 64 bits. If those run out, it repeats its last token.
pub(super) const BURST: usize = 8;
/// A lane takes at least so many bursts to get through a cache line.
const BURSTS_A_LINE: usize = 8;
/// It bounds the memory, and keeps a count of faults within 12 bits.
const MOST_BURSTS: usize = 2047;
/// From one lane's tokens to the next's. The odd size spreads the lanes over the processor's cache.
pub(super) const LANE_TOKENS: usize = MOST_BURSTS * BURST + 24;
/// When only this many lanes are short of their goals, scalar code is quicker than going on in all.
const STRAGGLERS: usize = 5;

/// One slot, in a token.
const SLOT: u32 = 1 << 16;

/// Where all lanes are between two bursts.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Checkpoint {
    bits: [u32; LANES],
    /// From the top: 16 bits of the last slot that was filled, 12 that count the faults, and 4 of the phase.
    states: [u32; LANES],
}

impl Checkpoint {
    pub(super) fn set(&mut self, lane: usize, place: Place) {
        self.bits[lane] = place.bit as u32;
        self.states[lane] = (place.slot as u32).wrapping_sub(1) << 16 | u32::from(place.phase);
    }

    /// It has only the low 16 bits of the slot.
    pub(super) fn place(&self, lane: usize) -> Place {
        let state = self.states[lane];
        let slot = ((state >> 16) as u16).wrapping_add(1);
        Place { bit: self.bits[lane] as usize, slot: slot.into(), phase: state as u8 % 16 }
    }

    /// How often the lane has met bits that are no code, and has gone on from the next bit.
    pub(super) fn faults(&self, lane: usize) -> u16 {
        self.states[lane] as u16 >> 4
    }
}

/// The lanes of one vector during a burst.
#[derive(Clone, Copy)]
struct Lanes<S: Simd> {
    /// The next 32 bits, and the 32 after them.
    window: [S::Vector; 2],
    /// How many of those were loaded and are not used yet. Once it is negative, the lane waits for the next burst.
    spare_bits: S::Vector,
    /// What that was after the last symbol that had all its bits.
    least_spare_bits: S::Vector,
    token: S::Vector,
    /// It is in the second byte, beside bytes of 128, so that looking it up gives a multiple of a page.
    phase: S::Vector,
}

const BESIDE_PHASE: u32 = 0x8080_0080;
/// What is left of 64 bits that were loaded from the byte in which a lane's next bit lies.
const LOADED_BITS: u32 = 57;

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    fn load(simd: S, data: &[u8], at: &Checkpoint, first_lane: usize) -> Self {
        let bit = simd.load(&at.bits[first_lane..]);
        let state = simd.load(&at.states[first_lane..]);
        let window = simd.fetch_64(data, simd.shift_right(bit, simd.splat(3)));
        let used = simd.and(bit, simd.splat(7));
        let phase = simd.shift_left(simd.and(state, simd.splat(15)), simd.splat(8));
        Self {
            window: simd.shift_left_64(window, used),
            spare_bits: simd.splat(LOADED_BITS),
            least_spare_bits: simd.splat(LOADED_BITS),
            token: state,
            phase: simd.or(phase, simd.splat(BESIDE_PHASE)),
        }
    }

    #[inline(always)]
    fn step(&mut self, simd: S, entry: S::Vector) {
        let length = simd.opaque(simd.shift_right(entry, simd.splat(LENGTH_SHIFT)));
        let symbol = simd.top_bits(self.window[0], length);
        let value = simd.add(symbol, entry);
        self.window = simd.shift_left_64(self.window, length);
        self.spare_bits = simd.sub(self.spare_bits, length);
        self.least_spare_bits = simd.min_unsigned(self.least_spare_bits, self.spare_bits);
        let waits = simd.is_negative(self.spare_bits);

        let open = simd.add(self.token, simd.splat(SLOT));
        let room = simd.and_not(open, simd.splat(RUN));
        let slot = simd.add(open, simd.min_8(entry, room));
        self.token = simd.select(waits, self.token, simd.join_halves(slot, value));

        // The first slot of a block and the last are those after which the table changes.
        let changes_table = simd.has_none(simd.add(slot, simd.splat(SLOT)), simd.splat(62 * SLOT));
        let phase = simd.add_if(changes_table, self.phase, simd.splat(1 << 8));
        self.phase = simd.select(waits, self.phase, phase);
    }

    /// Moves the checkpoint on from where the burst began to where it has ended.
    #[inline(always)]
    fn save(&self, simd: S, at: &mut Checkpoint, first_lane: usize) {
        let bits = &mut at.bits[first_lane..];
        let states = &mut at.states[first_lane..];
        let used = simd.sub(simd.splat(LOADED_BITS), self.least_spare_bits);
        let has_fault = simd.has_none(used, simd.splat(u32::MAX));
        let bit = simd.add(simd.load(bits), used);
        simd.store(simd.add_if(has_fault, bit, simd.splat(1)), bits);

        let faults = simd.and(simd.load(states), simd.splat(0xFFF0));
        let faults = simd.add_if(has_fault, faults, simd.splat(1 << 4));
        let phase = simd.and(simd.shift_right(self.phase, simd.splat(8)), simd.splat(15));
        simd.store(simd.join_halves(self.token, simd.or(faults, phase)), states);
    }
}

/// What [`Table`] knows of where its entries are, in vectors.
struct Finder<S: Simd> {
    pages: S::Vector,
    phases: S::Vector,
    long_offset: S::Vector,
}

impl<S: Simd> Finder<S> {
    #[inline(always)]
    fn new(simd: S, table: &Table) -> Self {
        Self {
            pages: simd.repeat(table.pages),
            phases: simd.repeat(table.phases),
            long_offset: simd.splat(table.long_offset),
        }
    }

    /// Where the entry of each lane's next symbol is.
    #[inline(always)]
    fn indices(&self, simd: S, lanes: &Lanes<S>) -> S::Vector {
        let short = simd.shift_right(lanes.window[0], simd.splat(32 - SHORT_BITS));
        let long = simd.shift_right(lanes.window[0], simd.splat(32 - LONG_BITS));
        let index = simd.max_signed(short, simd.sub(long, self.long_offset));
        simd.add(index, simd.look_up_8(self.pages, lanes.phase))
    }

    /// A look-up has room for 16 phases, and an MCU has up to 12, so this is due every four symbols.
    #[inline(always)]
    fn wrap_phase(&self, simd: S, lanes: &mut Lanes<S>) {
        lanes.phase = simd.or(simd.look_up_8(self.phases, lanes.phase), simd.splat(BESIDE_PHASE));
    }
}

/// Each lane's next look-up. They pass through memory, from which scalar code reads them one by one.
#[repr(align(64))]
struct Indices([u32; LANES]);

/// Asks for the data a little ahead of each lane. A processor follows fewer streams than that by itself, and a long
/// scan has left its cache by now.
#[inline(always)]
fn prefetch_ahead(data: &[u8], at: &Checkpoint) {
    for bit in at.bits {
        let ahead = bit as usize / 8 + 128;
        prefetch(data.get(ahead..=ahead).unwrap_or_default());
    }
}

/// Goes on from the last checkpoint, and adds one after each burst, until most lanes have reached the bit that is
/// their goal. Those that are there first go on with the others.
#[inline(always)]
pub(super) fn run<S: Simd>(
    simd: S,
    table: &Table,
    data: &[u8],
    goals: &[u32; LANES],
    checkpoints: &mut Vec<Checkpoint>,
    tokens: &mut [Token],
) {
    let vectors = LANES / S::WIDTH;
    let finder = Finder::new(simd, table);
    let mut at = *checkpoints.last().expect("the lanes have a start");
    let mut all_lanes = [Lanes::load(simd, data, &at, 0); MOST_VECTORS];
    let mut indices = Indices([0; LANES]);
    let mut decoded = [[simd.splat(0); BURST]; MOST_VECTORS];

    for burst in 0..=MOST_BURSTS {
        let mut short_of_goal = 0;
        for (vector, lanes) in all_lanes[..vectors].iter_mut().enumerate() {
            let first = vector * S::WIDTH;
            *lanes = Lanes::load(simd, data, &at, first);
            simd.store(finder.indices(simd, lanes), &mut indices.0[first..]);
            let past_goal = simd.sub(simd.load(&at.bits[first..]), simd.load(&goals[first..]));
            short_of_goal += simd.count(simd.is_negative(past_goal));
        }
        // The last burst's tokens are put away only now, while the new bits are on their way.
        if burst > 0 {
            for (vector, &decoded) in decoded[..vectors].iter().enumerate() {
                let start = vector * S::WIDTH * LANE_TOKENS + (burst - 1) * BURST;
                simd.store_transposed(decoded, &mut tokens[start..], LANE_TOKENS);
            }
            checkpoints.push(at);
        }
        if short_of_goal <= STRAGGLERS || burst == MOST_BURSTS {
            return;
        }

        if burst % BURSTS_A_LINE == 0 {
            prefetch_ahead(data, &at);
        }

        for half in [0, BURST / 2] {
            for symbol in half..half + BURST / 2 {
                let all_indices = indices.0.chunks_exact_mut(S::WIDTH);
                for ((lanes, indices), decoded) in all_lanes.iter_mut().zip(all_indices).zip(&mut decoded) {
                    lanes.step(simd, simd.fetch(&table.entries, indices));
                    simd.store(finder.indices(simd, lanes), indices);
                    decoded[symbol] = lanes.token;
                }
            }
            for lanes in &mut all_lanes[..vectors] {
                finder.wrap_phase(simd, lanes);
            }
        }
        for (vector, lanes) in all_lanes[..vectors].iter().enumerate() {
            lanes.save(simd, &mut at, vector * S::WIDTH);
        }
    }
}
