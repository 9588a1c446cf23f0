//! One row of an image, with its channels apart.

use bytemuck::{cast_slice, cast_slice_mut};

use super::steps::Lanes;

#[derive(Default)]
pub(super) struct PlanarRow {
    /// Three channels of equal length, each of which begins a cache line.
    lines: Vec<Lanes>,
    /// The length of a channel.
    room: usize,
}

impl PlanarRow {
    /// Gives each channel room for so many samples and on to the end of a run. Their values are unspecified.
    pub(super) fn reserve(&mut self, samples: usize) {
        let lines = samples.div_ceil(size_of::<Lanes>());
        self.room = lines * size_of::<Lanes>();
        self.lines.resize(3 * lines, Lanes::default());
    }

    #[inline(always)]
    pub(super) fn channel(&self, colour: usize) -> &[u8] {
        &cast_slice(&self.lines)[colour * self.room..][..self.room]
    }

    #[inline(always)]
    pub(super) fn channels_mut(&mut self) -> [&mut [u8]; 3] {
        let (red, rest) = cast_slice_mut(&mut self.lines).split_at_mut(self.room);
        let (green, blue) = rest.split_at_mut(self.room);
        [red, green, &mut blue[..self.room]]
    }
}
