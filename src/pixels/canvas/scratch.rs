//! The memory that a worker reuses from sample to sample.

use std::cell::Cell;

use super::Canvas;
use super::resize::Resizer;

#[derive(Default)]
pub(crate) struct Scratch {
    pub stream: Vec<u8>,
    pub decoded: Canvas,
    pub image: Canvas,
    pub spare: Canvas,
    /// One for each view, between its crop and its changes.
    pub crops: Vec<Canvas>,
    pub resizer: Resizer,
}

impl Scratch {
    /// Brings `image` to this size.
    pub(crate) fn stretch(&mut self, size: (usize, usize), filter: crate::pixels::Filter) {
        if (self.image.width, self.image.height) != size {
            std::mem::swap(&mut self.image, &mut self.decoded);
            self.resizer.stretch(&self.decoded, size, filter, &mut self.image);
        }
    }

    /// Lends this thread's scratch memory. A nested call, or one after a panic, gets new memory.
    pub(crate) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        /// One huge image should not pin its memory on every worker.
        const MOST_KEPT: usize = 128 << 20;
        thread_local!(static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });
        let mut scratch = SCRATCH.take().unwrap_or_default();
        let result = work(&mut scratch);
        let canvases = scratch.crops.iter().chain([&scratch.decoded, &scratch.image, &scratch.spare]);
        let others = scratch.stream.capacity() + scratch.resizer.bytes();
        if others + canvases.map(Canvas::bytes).sum::<usize>() <= MOST_KEPT {
            SCRATCH.set(Some(scratch));
        }
        result
    }
}
