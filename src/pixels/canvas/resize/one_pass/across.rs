//! Resizing across, 16 output pixels at a time.

use super::super::kernel::Kernel;
use super::lookahead::Lookahead;
use super::output::{Channel, Planes};
use super::planar::PlanarRow;
use super::steps::{LANES, Lanes, Steps, Window, pair};

/// The taps of an output pixel that a turn takes in [`LONG_TURNS`].
const LONG_TURN: usize = 8;

/// A way to get the taps into the lanes. Each has loops of its own, and the first that suits a kernel is the fastest.
///
/// In all but the last, a lane is an output pixel, and each turn picks two of its taps from a window of the row.
type Way = u8;
/// In these four, one window holds the taps of all turns.
const ONE_TURN_NEAR: Way = 0;
const TWO_TURNS_NEAR: Way = 1;
const TWO_TURNS: Way = 2;
const THREE_TURNS: Way = 3;
/// For any number of turns. The windows move on by two samples with each.
const MOVING_WINDOWS: Way = 4;
/// For pixels that lie too far apart to share a window. Each takes four lanes, so a group takes four vectors.
const LONG_TURNS: Way = 5;

const fn is_near(way: Way) -> bool {
    matches!(way, ONE_TURN_NEAR | TWO_TURNS_NEAR)
}

/// 16 output pixels that lie side by side.
struct Group {
    /// The first source pixel of each.
    starts: [u32; LANES],
    /// For each four of them, the source pixel at which their window begins.
    windows: [u32; 4],
}

/// One round of multiplying and adding, for all lanes.
#[derive(Clone, Copy, Default)]
struct Turn {
    /// Where each lane finds its pair of taps in its window.
    places: Lanes,
    weights: Lanes,
}

/// A kernel, laid out for vectors. A flip is only another order of its outputs.
#[derive(Default)]
pub(super) struct Across {
    /// They cover the output row. Lanes past its end repeat its last pixel.
    groups: Vec<Group>,
    /// Equally many for each group.
    turns: Vec<Turn>,
    turns_each: usize,
    way: Way,
    /// No load goes past so many samples of a row.
    reach: usize,
    half: i32,
    bits: i32,
}

impl Across {
    pub(super) fn prepare<S: Steps>(&mut self, steps: S, kernel: &Kernel, flips: bool) {
        steps.compile(
            #[inline(always)]
            || self.lay_out::<S>(kernel, flips),
        );
    }

    #[inline(always)]
    fn lay_out<S: Steps>(&mut self, kernel: &Kernel, flips: bool) {
        let last = kernel.starts.len() - 1;
        let output = |x: usize| if flips { last.saturating_sub(x) } else { x.min(last) };
        self.groups.clear();
        for x in (0..=last).step_by(LANES) {
            let starts = std::array::from_fn(|lane| kernel.starts[output(x + lane)]);
            self.groups.push(Group { starts, windows: [0; 4] });
        }
        self.way = self.fastest_way::<S>(kernel.taps);
        let window = if is_near(self.way) { S::NEAR_WINDOW } else { S::WINDOW };
        self.groups.iter_mut().for_each(|group| group.place_windows(window));
        let pairs = kernel.taps / 2;
        self.turns_each = if self.way == LONG_TURNS { 4 * kernel.taps.div_ceil(LONG_TURN) } else { pairs };
        let last_start = kernel.starts.iter().fold(0, |most, &start| most.max(start));
        self.reach = last_start as usize + kernel.taps + window.len;
        self.half = kernel.half();
        self.bits = kernel.bits as i32;
        self.lay_out_weights(|x| &kernel.weights.as_chunks().0[output(x) * pairs..][..pairs]);
    }

    /// `run` gives the pairs of weights for a column of the output.
    #[inline(always)]
    fn lay_out_weights<'a>(&mut self, run: impl Fn(usize) -> &'a [[i16; 2]]) {
        self.turns.clear();
        self.turns.resize(self.groups.len() * self.turns_each, Turn::default());
        for (number, turns) in self.turns.chunks_exact_mut(self.turns_each).enumerate() {
            let runs = std::array::from_fn(|lane| run(number * LANES + lane));
            if self.way == LONG_TURNS {
                lay_out_long_turns(runs, turns);
            } else {
                lay_out_turns(runs, self.groups[number].places(), turns);
            }
        }
    }

    #[inline(always)]
    fn fastest_way<S: Steps>(&self, taps: usize) -> Way {
        let fit = |taps: usize, window: Window| {
            self.groups.iter().all(|group| group.spread(window) + taps <= window.len)
        };
        match taps {
            2 if fit(taps, S::NEAR_WINDOW) => ONE_TURN_NEAR,
            4 if fit(taps, S::NEAR_WINDOW) => TWO_TURNS_NEAR,
            4 if fit(taps, S::WINDOW) => TWO_TURNS,
            6 if fit(taps, S::WINDOW) => THREE_TURNS,
            _ if fit(2, S::WINDOW) => MOVING_WINDOWS,
            _ => LONG_TURNS,
        }
    }

    /// The samples that a row must have room for. Those past the image have weights of zero.
    pub(super) fn reach(&self) -> usize {
        self.reach
    }

    /// Resizes two rows into a pair of the ring.
    pub(super) fn resize_pair<S: Steps>(
        &self,
        steps: S,
        rows: &[PlanarRow; 2],
        to: &mut [Lanes],
        ahead: &Lookahead,
    ) {
        match self.way {
            ONE_TURN_NEAR => self.resize_pair_in::<S, ONE_TURN_NEAR>(steps, rows, to, ahead),
            TWO_TURNS_NEAR => self.resize_pair_in::<S, TWO_TURNS_NEAR>(steps, rows, to, ahead),
            TWO_TURNS => self.resize_pair_in::<S, TWO_TURNS>(steps, rows, to, ahead),
            THREE_TURNS => self.resize_pair_in::<S, THREE_TURNS>(steps, rows, to, ahead),
            MOVING_WINDOWS => self.resize_pair_in::<S, MOVING_WINDOWS>(steps, rows, to, ahead),
            _ => self.resize_pair_in::<S, LONG_TURNS>(steps, rows, to, ahead),
        }
    }

    fn resize_pair_in<S: Steps, const WAY: Way>(
        &self,
        steps: S,
        [upper, lower]: &[PlanarRow; 2],
        to: &mut [Lanes],
        ahead: &Lookahead,
    ) {
        steps.compile(
            #[inline(always)]
            || {
                let groups = self.groups.len();
                let mut prefetcher = ahead.spread_over(3 * groups);
                for colour in 0..3 {
                    let upper = self.blending::<WAY>(upper, colour);
                    let lower = self.blending::<WAY>(lower, colour);
                    for (group, to) in to[colour * groups..][..groups].iter_mut().enumerate() {
                        prefetcher.advance();
                        *to = steps
                            .lanes(steps.to_pairs(upper.levels(steps, group), lower.levels(steps, group)));
                    }
                }
            },
        );
    }

    /// Resizes one row, which becomes the row `y` of `to`.
    pub(super) fn resize_row<S: Steps>(&self, steps: S, row: &PlanarRow, to: &mut Planes, y: usize) {
        match self.way {
            ONE_TURN_NEAR => to.write(steps, y, |colour| self.blending::<ONE_TURN_NEAR>(row, colour)),
            TWO_TURNS_NEAR => to.write(steps, y, |colour| self.blending::<TWO_TURNS_NEAR>(row, colour)),
            TWO_TURNS => to.write(steps, y, |colour| self.blending::<TWO_TURNS>(row, colour)),
            THREE_TURNS => to.write(steps, y, |colour| self.blending::<THREE_TURNS>(row, colour)),
            MOVING_WINDOWS => to.write(steps, y, |colour| self.blending::<MOVING_WINDOWS>(row, colour)),
            _ => to.write(steps, y, |colour| self.blending::<LONG_TURNS>(row, colour)),
        }
    }

    #[inline(always)]
    fn blending<'a, const WAY: Way>(&'a self, row: &'a PlanarRow, colour: usize) -> Blending<'a, WAY> {
        let samples = row.channel(colour);
        assert!(samples.len() >= self.reach);
        let &Self { turns_each, half, bits, .. } = self;
        Blending { samples, groups: &self.groups, turns: &self.turns, turns_each, half, bits }
    }
}

// The starts rise, or fall in a flip. So of the pixels that share a window, the outer two have the least and the
// greatest.
impl Group {
    /// How far apart the starts of pixels that share a window lie, at most.
    #[inline(always)]
    fn spread(&self, Window { lanes, .. }: Window) -> usize {
        self.starts
            .chunks_exact(lanes)
            .fold(0, |most, starts| most.max(starts[0].abs_diff(starts[lanes - 1]))) as usize
    }

    #[inline(always)]
    fn place_windows(&mut self, Window { lanes, .. }: Window) {
        for (four, window) in self.windows.iter_mut().enumerate() {
            let first = 4 * four / lanes * lanes;
            *window = self.starts[first].min(self.starts[first + lanes - 1]);
        }
    }

    /// Where each pixel's first tap lies in its window.
    #[inline(always)]
    fn places(&self) -> [u32; LANES] {
        std::array::from_fn(|lane| self.starts[lane] - self.windows[lane / 4])
    }
}

/// The pairs of weights of each pixel in a group.
type Runs<'a> = [&'a [[i16; 2]]; LANES];

#[inline(always)]
fn lay_out_turns(runs: Runs, places: [u32; LANES], turns: &mut [Turn]) {
    for (number, turn) in turns.iter_mut().enumerate() {
        for lane in 0..LANES {
            let place = places[lane] + 2 * number as u32;
            // The upper byte of each half asks the shuffle for a zero.
            turn.places.0[lane] = (0x8000_8000 | place | (place + 1) << 16) as i32;
            turn.weights.0[lane] = pair(runs[lane][number]);
        }
    }
}

/// The turns come in four parts. Part `j` has pixel `4 * i + j` in its `i`-th four lanes.
fn lay_out_long_turns(runs: Runs, turns: &mut [Turn]) {
    let turns_a_part = turns.len() / 4;
    for (pixel, run) in runs.into_iter().enumerate() {
        let part = &mut turns[pixel % 4 * turns_a_part..];
        for (number, &weights) in run.iter().enumerate() {
            part[number / 4].weights.0[pixel / 4 * 4 + number % 4] = pair(weights);
        }
    }
}

/// A channel of a row that is being resized.
struct Blending<'a, const WAY: Way> {
    /// At least [`Across::reach`] of them.
    samples: &'a [u8],
    groups: &'a [Group],
    turns: &'a [Turn],
    turns_each: usize,
    half: i32,
    bits: i32,
}

impl<const WAY: Way> Channel for Blending<'_, WAY> {
    #[inline(always)]
    fn levels<S: Steps>(&self, steps: S, group: usize) -> S::Vector {
        let turns_each = match WAY {
            ONE_TURN_NEAR => 1,
            TWO_TURNS_NEAR | TWO_TURNS => 2,
            THREE_TURNS => 3,
            _ => self.turns_each,
        };
        let Group { starts, windows } = &self.groups[group];
        // SAFETY: each group has so many turns, and this group exists.
        let turns = unsafe { self.turns.get_unchecked(group * turns_each..(group + 1) * turns_each) };
        let sums = if WAY == LONG_TURNS {
            self.add_long_turns(steps, starts, turns)
        } else {
            self.add_turns(steps, *windows, turns)
        };
        steps.shift(sums, steps.splat(self.bits))
    }
}

impl<const WAY: Way> Blending<'_, WAY> {
    #[inline(always)]
    fn add_turns<S: Steps>(&self, steps: S, windows: [u32; 4], turns: &[Turn]) -> S::Vector {
        let mut sums = steps.splat(self.half);
        for (number, turn) in turns.iter().enumerate() {
            let (moved, places) =
                if WAY == MOVING_WINDOWS { (2 * number, &turns[0].places) } else { (0, &turn.places) };
            // SAFETY: a window begins at a start and moves by less than the taps, so it ends within the reach.
            let pairs = unsafe {
                steps.pick_pairs(self.samples.as_ptr().add(moved), windows, is_near(WAY), steps.load(places))
            };
            sums = steps.add_products(sums, pairs, steps.load(&turn.weights));
        }
        sums
    }

    #[inline(always)]
    fn add_long_turns<S: Steps>(&self, steps: S, starts: &[u32; LANES], turns: &[Turn]) -> S::Vector {
        let half_once = Lanes(bytemuck::cast([[self.half, 0, 0, 0]; 4]));
        let turns_a_part = turns.len() / 4;
        let mut parts = [steps.load(&half_once); 4];
        for (part, sums) in parts.iter_mut().enumerate() {
            let starts = [starts[part], starts[part + 4], starts[part + 8], starts[part + 12]];
            for (number, turn) in turns[part * turns_a_part..][..turns_a_part].iter().enumerate() {
                // SAFETY: a load begins at a start, moves by less than the taps, and is no longer than a window.
                let pairs =
                    unsafe { steps.pick_eights(self.samples.as_ptr().add(LONG_TURN * number), starts) };
                *sums = steps.add_products(*sums, pairs, steps.load(&turn.weights));
            }
        }
        steps.add_fours(parts)
    }
}
