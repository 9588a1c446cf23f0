//! One pass from decoded rows to the batch: colour, resize, flip, normalise and pack.
//!
//! Taken one at a time, each of these steps writes a whole image that the next one reads back. Here a row goes through
//! all of them while it is in the processor's nearest cache:
//!
//! ```text
//! source                 across                 ring                  down                  output
//! a JPEG's planes     -> 16 pixels at once,  -> the few rows under -> a weighted sum of  -> u8, f32, f16 or bf16,
//! or a canvas, as        flipped or not         one output row        those rows            in the batch
//! red, green and blue
//! ```
//!
//! 1. A [`RowSource`] gives a row with its channels apart. So no lane is spent on a canvas's unused byte, and the
//!    channels are already as a batch in CHW wants them.
//! 2. [`across`] resizes it. One byte shuffle brings two taps of each output pixel into its lane, and one instruction
//!    multiplies them by their weights and adds them. A flip only reverses the table of taps and weights.
//! 3. Rows enter the [`ring`] in pairs, with an upper and a lower sample in each lane. That same instruction then
//!    resizes down with no shuffle at all.
//! 4. [`output`] clips the sums, normalises and converts them, and stores them in the batch.
//!
//! Where Pillow resizes down first, so does the pass: rows enter the ring as they are, and step 2 follows step 3. The
//! weights, the rounding to 8 bits between the directions and the arithmetic on floats are those of the separate steps,
//! so the bytes are the same. Those steps are the plain version in the tests, and take whatever this does not.
//!
//! The pass is written once, in the [`steps`] that [`avx2`] and [`avx512`] implement.

mod across;
mod avx2;
mod avx512;
mod lookahead;
mod output;
mod pass;
mod planar;
mod ring;
mod steps;

use tch::Kind;

use super::{Resampling, Resizer};
use crate::pixels::canvas::rows::{CanvasRows, RowSource};
use crate::pixels::canvas::{Canvas, Decoded, Pixel, Rect};
use crate::pixels::format::Packing;
use crate::pixels::simd::InstructionSet;
use avx2::Avx2;
use avx512::Avx512;
use output::Planes;
pub(super) use pass::Memory;
use pass::{Output, Pass};

/// The steps of the instruction set in use.
#[derive(Clone, Copy)]
enum Vectors {
    Avx2(Avx2),
    Avx512(Avx512),
}

impl Vectors {
    fn current() -> Option<Self> {
        match InstructionSet::current() {
            InstructionSet::Plain => None,
            // SAFETY: the processor has the current set.
            InstructionSet::Avx2 => Some(Self::Avx2(unsafe { Avx2::new() })),
            // SAFETY: the processor has the current set.
            InstructionSet::Avx512 => Some(Self::Avx512(unsafe { Avx512::new() })),
        }
    }
}

/// A resampling, and perhaps a horizontal flip after it, that this processor can do in one pass.
pub(crate) struct OnePass {
    how: Resampling,
    flips: bool,
    vectors: Vectors,
}

impl OnePass {
    pub(crate) fn new(how: Resampling, flips: bool) -> Option<Self> {
        Some(Self { how, flips, vectors: Vectors::current()? })
    }

    /// The rows that it needs of a canvas, unless the separate steps are faster. They are where the image shrinks so
    /// much that splitting its channels is most of the work.
    pub(crate) fn rows_of<'a>(&self, source: Decoded<'a>) -> Option<CanvasRows<'a>> {
        const LONGEST_STEP: f64 = 4.0;
        (self.how.across.step <= LONGEST_STEP).then(|| CanvasRows::new(source, self.how.needs()))
    }

    /// The output's width and height.
    fn size(&self) -> (usize, usize) {
        (self.how.across.kept.len(), self.how.down.kept.len())
    }

    /// Fills an image's place in a batch. The packing must be planar.
    pub(crate) fn write(
        &self,
        source: &mut dyn RowSource,
        resizer: &mut Resizer,
        packing: &Packing,
        kind: Kind,
        out: &mut [u8],
    ) {
        self.run(source, resizer, Output::Batch(Planes::in_batch(packing, kind, self.size(), out)));
    }

    /// Stops short of packing, for an image that has further changes before it.
    pub(crate) fn render(&self, source: &mut dyn RowSource, resizer: &mut Resizer, out: &mut Canvas) {
        let (width, height) = self.size();
        self.run(source, resizer, Output::Canvas(out.reshape(width, height)));
    }

    fn run(&self, source: &mut dyn RowSource, resizer: &mut Resizer, output: Output) {
        let &Self { ref how, flips, vectors } = self;
        let Resizer { across, down, one_pass: memory, .. } = resizer;
        let Rect { x, width, .. } = source.area();
        let area = Rect { x, width, ..how.needs() };
        across.prepare(&how.across, how.filter, area.x);
        down.prepare(&how.down, how.filter, area.y);
        let pass = Pass { source, area, across, down, goes_down_first: how.goes_down_first(), flips };
        match vectors {
            Vectors::Avx2(steps) => pass.run(steps, memory, output),
            Vectors::Avx512(steps) => pass.run(steps, memory, output),
        }
    }
}

/// The last step alone, for finished pixels. Returns whether it took them.
pub(crate) fn pack(packing: &Packing, kind: Kind, pixels: &[Pixel], out: &mut [u8]) -> bool {
    let (groups @ [_, ..], []) = pixels.as_chunks() else { return false };
    let Some(vectors) = Vectors::current().filter(|_| packing.is_planar()) else { return false };
    let mut planes = Planes::in_batch(packing, kind, (pixels.len(), 1), out);
    match vectors {
        Vectors::Avx2(steps) => planes.write_pixels(steps, groups),
        Vectors::Avx512(steps) => planes.write_pixels(steps, groups),
    }
    true
}

#[cfg(test)]
mod tests;
