//! The last step: levels become the values that a batch holds.

use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_stream_si256};

use bytemuck::bytes_of;
use half::{bf16, f16};
use tch::Kind;

use super::planar::PlanarRow;
use super::steps::{LANES, Lanes, Steps};
use crate::pixels::canvas::Pixel;
use crate::pixels::canvas::rows::RUN;
use crate::pixels::canvas::rows::avx2::split_row;
use crate::pixels::format::Packing;

/// One channel of a row. Its levels are worked out as they are written, so that they never leave the registers.
pub(super) trait Channel {
    /// Those of the `group`-th 16 pixels, not yet clipped.
    fn levels<S: Steps>(&self, steps: S, group: usize) -> S::Vector;
}

/// Red (0), green (1) or blue (2) of pixels that need no resizing.
struct OfPixels<'a>(&'a [[Pixel; LANES]], usize);

impl Channel for OfPixels<'_> {
    #[inline(always)]
    fn levels<S: Steps>(&self, steps: S, group: usize) -> S::Vector {
        let &Self(groups, colour) = self;
        steps.channel(steps.load(&bytemuck::cast(groups[group])), colour)
    }
}

/// The planes of red, green and blue that rows are written to.
pub(super) struct Planes<'a> {
    planes: [&'a mut [u8]; 3],
    kind: Kind,
    /// The scale and the bias of each plane.
    normalisation: [[f32; 2]; 3],
    /// In bytes.
    row_len: usize,
    /// Whether floats go around the processor's caches. A batch of large images would not stay there until it is
    /// used, and an ordinary store would first read from memory what it overwrites.
    streams: bool,
}

impl<'a> Planes<'a> {
    /// An image's place in a batch, in CHW.
    pub(super) fn in_batch(
        packing: &Packing,
        kind: Kind,
        (width, height): (usize, usize),
        out: &'a mut [u8],
    ) -> Self {
        /// A batch of smaller images may well stay in the caches.
        const LEAST_STREAMED: usize = 256 << 10;
        let row_len = width * kind.elt_size_in_bytes();
        assert!(packing.is_planar() && out.len() == 3 * height * row_len);
        let fills_lines =
            out.as_ptr().cast::<Lanes>().is_aligned() && row_len.is_multiple_of(size_of::<Lanes>());
        let streams = fills_lines && out.len() >= LEAST_STREAMED;
        let mut planes: [&mut [u8]; 3] = Default::default();
        let mut normalisation = [[0.0; 2]; 3];
        for (channel, plane) in out.chunks_exact_mut(row_len * height).enumerate() {
            let colour = packing.order.sources()[channel];
            planes[colour] = plane;
            normalisation[colour] = [packing.scale[channel], packing.bias[channel]];
        }
        Self { planes, kind, normalisation, row_len, streams }
    }

    /// One row of bytes, which has room for whole groups.
    #[inline]
    pub(super) fn of_row(row: &'a mut PlanarRow, width: usize) -> Self {
        let row_len = width.next_multiple_of(LANES);
        Self {
            planes: row.channels_mut(),
            kind: Kind::Uint8,
            normalisation: [[0.0; 2]; 3],
            row_len,
            streams: false,
        }
    }

    /// Writes finished pixels, as the only row.
    pub(super) fn write_pixels<S: Steps>(&mut self, steps: S, groups: &[[Pixel; LANES]]) {
        let pixels = groups.as_flattened();
        if self.kind == Kind::Uint8 && pixels.len().is_multiple_of(RUN) {
            let [red, green, blue] = &mut self.planes;
            // SAFETY: any steps prove AVX2.
            return unsafe { split_row(pixels, pixels.len(), [red, green, blue]) };
        }
        self.write(steps, 0, |colour| OfPixels(groups, colour));
    }

    /// Writes the row `y`. `channel` gives its red (0), green (1) and blue (2).
    #[inline(always)]
    pub(super) fn write<S: Steps, C: Channel>(&mut self, steps: S, y: usize, channel: impl Fn(usize) -> C) {
        match self.kind {
            Kind::Uint8 => steps.compile(
                #[inline(always)]
                || self.write_as::<S, u8, C>(steps, y, channel),
            ),
            Kind::Float => steps.compile(
                #[inline(always)]
                || self.write_as::<S, f32, C>(steps, y, channel),
            ),
            Kind::BFloat16 => steps.compile(
                #[inline(always)]
                || self.write_as::<S, bf16, C>(steps, y, channel),
            ),
            _ => steps.compile(
                #[inline(always)]
                || self.write_as::<S, f16, C>(steps, y, channel),
            ),
        }
    }

    /// One channel after the other, because streaming to three places by turns is far slower on some processors.
    #[inline(always)]
    fn write_as<S: Steps, V: Value, C: Channel>(&mut self, steps: S, y: usize, channel: impl Fn(usize) -> C) {
        let &mut Self { row_len, streams, .. } = self;
        let group_len = LANES * size_of::<V>();
        let groups = row_len / group_len;
        for colour in 0..3 {
            let channel = channel(colour);
            let normalisation = self.normalisation[colour];
            let (whole, rest) =
                self.planes[colour][y * row_len..][..row_len].split_at_mut(groups * group_len);
            for (group, to) in whole.chunks_exact_mut(group_len).enumerate() {
                // SAFETY: rows that stream are aligned, and stay borrowed until `drop` has fenced.
                unsafe { V::store(steps, channel.levels(steps, group), normalisation, to, streams) };
            }
            if !rest.is_empty() {
                let last = &mut [0; size_of::<Lanes>()][..group_len];
                // SAFETY: it does not stream.
                unsafe { V::store(steps, channel.levels(steps, groups), normalisation, last, false) };
                rest.copy_from_slice(&last[..rest.len()]);
            }
        }
    }
}

impl Drop for Planes<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.streams {
            // SAFETY: every x86-64 processor has SSE.
            unsafe { _mm_sfence() };
        }
    }
}

/// A type of which a batch is made.
trait Value: Sized {
    /// Fills `to` with 16 values. Floats are normalised by a scale and a bias.
    ///
    /// # Safety
    ///
    /// If it `streams`, `to` must be aligned to its length, and `_mm_sfence` must follow before anything else touches
    /// it.
    unsafe fn store<S: Steps>(
        steps: S,
        levels: S::Vector,
        normalisation: [f32; 2],
        to: &mut [u8],
        streams: bool,
    );
}

impl Value for u8 {
    #[inline(always)]
    unsafe fn store<S: Steps>(steps: S, levels: S::Vector, _: [f32; 2], to: &mut [u8], _: bool) {
        to.copy_from_slice(bytes_of(&steps.to_bytes(levels)));
    }
}

impl Value for f32 {
    #[inline(always)]
    unsafe fn store<S: Steps>(
        steps: S,
        levels: S::Vector,
        [scale, bias]: [f32; 2],
        to: &mut [u8],
        streams: bool,
    ) {
        let floats = steps.to_floats(levels, scale, bias);
        if streams {
            // SAFETY: the caller vouches for the alignment and the fence.
            unsafe { steps.stream(to.as_mut_ptr().cast(), floats) };
        } else {
            to.copy_from_slice(bytes_of(&steps.lanes(floats).0));
        }
    }
}

impl Value for f16 {
    #[inline(always)]
    unsafe fn store<S: Steps>(
        steps: S,
        levels: S::Vector,
        [scale, bias]: [f32; 2],
        to: &mut [u8],
        streams: bool,
    ) {
        // SAFETY: the caller promises the same.
        unsafe { store_halves(steps, steps.to_f16(steps.to_floats(levels, scale, bias)), to, streams) }
    }
}

impl Value for bf16 {
    #[inline(always)]
    unsafe fn store<S: Steps>(
        steps: S,
        levels: S::Vector,
        [scale, bias]: [f32; 2],
        to: &mut [u8],
        streams: bool,
    ) {
        // SAFETY: the caller promises the same.
        unsafe { store_halves(steps, steps.to_bf16(steps.to_floats(levels, scale, bias)), to, streams) }
    }
}

/// # Safety
///
/// As for [`Value::store`].
#[inline(always)]
unsafe fn store_halves(_: impl Steps, values: __m256i, to: &mut [u8], streams: bool) {
    if streams {
        // SAFETY: any steps prove AVX2, and the caller vouches for the alignment and the fence.
        unsafe { _mm256_stream_si256(to.as_mut_ptr().cast(), values) };
    } else {
        to.copy_from_slice(bytes_of(&values));
    }
}
