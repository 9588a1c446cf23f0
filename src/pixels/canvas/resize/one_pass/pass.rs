//! The loop over the output's rows, in both orders of the two directions.

use super::super::kernel::Kernel;
use super::across::Across;
use super::lookahead::Lookahead;
use super::output::Planes;
use super::planar::PlanarRow;
use super::ring::Ring;
use super::steps::Steps;
use crate::pixels::canvas::rows::{RowSource, avx2};
use crate::pixels::canvas::{Pixel, Rect};

/// What a worker reuses from one pass to the next.
#[derive(Default)]
pub(crate) struct Memory {
    across: Across,
    ring: Ring,
    /// The upper and the lower of a pair of source rows.
    pair: [PlanarRow; 2],
    /// A row that is resized down, and not yet across.
    between: PlanarRow,
}

impl Memory {
    /// Only the ring can grow large.
    pub(crate) fn bytes(&self) -> usize {
        self.ring.bytes()
    }
}

pub(super) enum Output<'a> {
    Batch(Planes<'a>),
    Canvas(&'a mut [Pixel]),
}

pub(super) struct Pass<'a> {
    pub source: &'a mut dyn RowSource,
    /// The part of the image that is read. The kernels count from its corner.
    pub area: Rect,
    pub across: &'a Kernel,
    pub down: &'a Kernel,
    pub goes_down_first: bool,
    pub flips: bool,
}

impl Pass<'_> {
    pub(super) fn run<S: Steps>(mut self, steps: S, memory: &mut Memory, output: Output) {
        let width = self.across.starts.len();
        self.prepare(steps, memory);
        match output {
            Output::Batch(mut planes) => {
                for y in 0..self.down.starts.len() {
                    self.fill_ring(steps, memory, y);
                    self.write_row(steps, memory, &mut planes, y);
                }
            }
            Output::Canvas(pixels) => {
                let mut row = PlanarRow::default();
                row.reserve(width);
                for (y, pixels) in pixels.chunks_exact_mut(width).enumerate() {
                    self.fill_ring(steps, memory, y);
                    self.write_row(steps, memory, &mut Planes::of_row(&mut row, width), 0);
                    // SAFETY: any steps prove AVX2.
                    unsafe { avx2::join_row([0, 1, 2].map(|colour| row.channel(colour)), pixels) };
                }
            }
        }
    }

    fn prepare<S: Steps>(&self, steps: S, Memory { across, ring, pair, between }: &mut Memory) {
        across.prepare(steps, self.across, self.flips);
        ring.prepare(
            self.down,
            if self.goes_down_first { self.area.width } else { self.across.starts.len() },
        );
        for row in pair.iter_mut().chain([between]) {
            row.reserve(across.reach().max(self.area.width));
        }
    }

    /// Brings into the ring what it lacks of the rows under the output row `y`.
    #[inline]
    fn fill_ring<S: Steps>(&mut self, steps: S, Memory { across, ring, pair, .. }: &mut Memory, y: usize) {
        for number in ring.advance(self.down, y) {
            // An odd last row has none below it. What is left in that one's place gets a weight of zero.
            for (y, row) in (2 * number..self.area.height).zip(&mut *pair) {
                self.source.read(self.area.y + y, row.channels_mut());
            }
            let ahead = Lookahead::at(self.source, self.area.y + 2 * (number + 1));
            if self.goes_down_first {
                ring.copy_pair(steps, pair, number, &ahead);
            } else {
                across.resize_pair(steps, pair, ring.pair_mut(number), &ahead);
            }
        }
    }

    /// Makes the row `y` of `to` from what is in the ring.
    #[inline]
    fn write_row<S: Steps>(
        &self,
        steps: S,
        Memory { across, ring, between, .. }: &mut Memory,
        to: &mut Planes,
        y: usize,
    ) {
        if self.goes_down_first {
            ring.resize_row(steps, &mut Planes::of_row(between, self.area.width), 0);
            across.resize_row(steps, between, to, y);
        } else {
            ring.resize_row(steps, to, y);
        }
    }
}
