//! From planes to pixels: libjpeg's chroma upsampling and colour conversion, with the same rounding.

#![cfg_attr(not(target_arch = "x86_64"), allow(unused_unsafe))]

#[cfg_attr(target_arch = "x86_64", path = "avx2.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
mod runs;

use runs::{convert_full, convert_halved, join, mix_rows};

use super::plane::Plane;
use crate::pixels::canvas::rows::{RUN, RowSource};
use crate::pixels::canvas::{Canvas, Pixel, Rect};
use crate::pixels::simd::InstructionSet;

/// Spare bytes after each row of a plane, so that the last pixels can be read as a whole run.
pub(super) const SLACK: usize = RUN;

/// The chroma samples under a run of pixels, where each covers two.
const HALF_RUN: usize = RUN / 2;

/// One component or channel of a run of pixels.
type Run = [u8; RUN];

/// The chroma under a run once it is upsampled down, with one more sample at each end.
type HalfRun = [u16; HALF_RUN + 2];

/// How chroma is upsampled across.
#[derive(Clone, Copy)]
struct Across {
    /// Whether a pixel takes one part in four from the next nearest sample.
    is_smooth: bool,
    /// What is added before dividing by 16, for even pixels and for odd ones.
    rounding: [i16; 2],
}

/// Scratch memory for one row of Cb and one of Cr.
#[derive(Default)]
pub(super) struct ChromaRows {
    /// Where a sample covers two pixels across: once they are upsampled down, with one more sample at each end.
    halves: [Vec<u16>; 2],
    /// In the rarer samplings: with a sample for each pixel.
    full: [Vec<u8>; 2],
}

pub(super) struct Components<'a> {
    pub planes: &'a [Plane],
    pub ycbcr: bool,
    /// The pixels across and down that a chroma sample covers.
    pub upsampling: (usize, usize),
    pub smooth: bool,
    /// The width in the planes that is image and not padding, and the image's height from their top.
    pub size: (usize, usize),
}

/// A decoded area whose colours are converted only as its rows are asked for.
pub(crate) struct PlaneRows<'a> {
    components: Components<'a>,
    chroma: &'a mut ChromaRows,
    held: Rect,
    /// The row of the image at which the planes begin.
    top: usize,
}

impl<'a> PlaneRows<'a> {
    /// The planes begin at the column `held.x` and the row `top`. It is `None` if the processor lacks the instructions.
    pub(super) fn new(
        components: Components<'a>,
        chroma: &'a mut ChromaRows,
        held: Rect,
        top: usize,
    ) -> Option<Self> {
        (InstructionSet::current() != InstructionSet::Plain).then_some(Self { components, chroma, held, top })
    }

    /// Converts all of it, and returns the area that `out` then holds.
    pub(crate) fn into_canvas(self, out: &mut Canvas) -> Rect {
        let Self { components, chroma, held, top } = self;
        let rows = out.reshape(held.width, held.height).chunks_exact_mut(held.width);
        for (y, row) in (held.y - top..).zip(rows) {
            // SAFETY: `new` saw that the processor has the instructions.
            unsafe { components.convert(y, chroma, row) };
        }
        held
    }
}

impl RowSource for PlaneRows<'_> {
    fn area(&self) -> Rect {
        self.held
    }

    fn read(&mut self, y: usize, channels: [&mut [u8]; 3]) {
        // SAFETY: `new` saw that the processor has the instructions.
        unsafe { self.components.convert_to_channels(y - self.top, self.held.width, self.chroma, channels) };
    }
}

impl Plane {
    /// The first runs of a row.
    fn runs<const LEN: usize>(&self, y: usize, runs: usize) -> &[[u8; LEN]] {
        &self.samples[y * self.stride..][..self.stride].as_chunks().0[..runs]
    }
}

impl Components<'_> {
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
    fn convert(&self, y: usize, chroma: &mut ChromaRows, out: &mut [Pixel]) {
        let runs = out.len().div_ceil(RUN);
        let (whole, rest) = out.as_chunks_mut::<RUN>();
        let mut last = [0; RUN];
        self.for_each_run(y, runs, chroma, |i, rgb| *whole.get_mut(i).unwrap_or(&mut last) = join(rgb));
        rest.copy_from_slice(&last[..rest.len()]);
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
    fn convert_to_channels(&self, y: usize, width: usize, chroma: &mut ChromaRows, channels: [&mut [u8]; 3]) {
        let runs = width.div_ceil(RUN);
        let [red, green, blue] = channels.map(|channel| &mut channel.as_chunks_mut::<RUN>().0[..runs]);
        self.for_each_run(y, runs, chroma, |i, rgb| [red[i], green[i], blue[i]] = rgb);
    }

    /// Gives `take` the number of each of a row's first runs, and its red, green and blue.
    #[inline]
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
    fn for_each_run(
        &self,
        y: usize,
        runs: usize,
        chroma: &mut ChromaRows,
        mut take: impl FnMut(usize, [Run; 3]),
    ) {
        let first = self.planes[0].runs::<RUN>(y, runs);
        match self.planes {
            [_, second, third] if self.upsampling.0 != 2 => {
                let [cb, cr] = &mut chroma.full;
                let second = self.full_row(second, y, runs, cb);
                let third = self.full_row(third, y, runs, cr);
                for i in 0..runs {
                    let samples = [first[i], second[i], third[i]];
                    take(i, if self.ycbcr { convert_full(samples) } else { samples });
                }
            }
            [_, second, third] => {
                let [cb, cr] = &mut chroma.halves;
                self.upsample_down(second, y, cb);
                self.upsample_down(third, y, cr);
                let rounding = if self.upsampling.1 == 2 { [8, 7] } else { [4, 8] };
                let across = Across { is_smooth: self.smooth, rounding };
                for (i, &luma) in first.iter().enumerate() {
                    take(i, convert_halved(luma, [half_run(cb, i), half_run(cr, i)], across, self.ycbcr));
                }
            }
            _ => first.iter().enumerate().for_each(|(i, &grey)| take(i, [grey; 3])),
        }
    }

    /// The row of chroma samples that covers a row of pixels, and the next nearest where the two are mixed.
    #[inline]
    fn rows_around(&self, y: usize) -> (usize, usize) {
        let near = y / self.upsampling.1;
        match (self.smooth && self.upsampling.1 == 2, y % 2) {
            (false, _) => (near, near),
            (true, 0) => (near, near.saturating_sub(1)),
            (true, _) => (near, (near + 1).min(self.size.1.div_ceil(2) - 1)),
        }
    }

    /// A chroma sample for each pixel. libjpeg mixes two rows for 4:4:0, and repeats a sample that covers four pixels.
    #[inline]
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
    fn full_row<'a>(&self, plane: &'a Plane, y: usize, runs: usize, row: &'a mut Vec<u8>) -> &'a [[u8; RUN]] {
        if self.upsampling == (1, 1) {
            return plane.runs(y, runs);
        }
        let (near, far) = self.rows_around(y);
        row.resize(runs * RUN, 0);
        if self.upsampling.0 == 4 {
            let samples = plane.runs::<{ RUN / 4 }>(near, runs).as_flattened();
            for (pixels, &sample) in row.as_chunks_mut::<4>().0.iter_mut().zip(samples) {
                *pixels = [sample; 4];
            }
        } else {
            let [near, far] = [near, far].map(|y| plane.runs::<RUN>(y, runs).as_flattened());
            let rounding = 1 + y as u16 % 2;
            for ((pixel, &near), &far) in row.iter_mut().zip(near).zip(far) {
                *pixel = ((3 * u16::from(near) + u16::from(far) + rounding) >> 2) as u8;
            }
        }
        row.as_chunks().0
    }

    /// Each pixel takes three parts of the nearer row of samples and one of the further.
    #[inline]
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
    fn upsample_down(&self, plane: &Plane, y: usize, sums: &mut Vec<u16>) {
        let len = self.size.0.div_ceil(2);
        let runs = len.div_ceil(HALF_RUN);
        let (near, far) = self.rows_around(y);
        sums.resize(runs * HALF_RUN + 2, 0);
        let rows = plane.runs::<HALF_RUN>(near, runs).iter().zip(plane.runs::<HALF_RUN>(far, runs));
        for (sum, (&near, &far)) in sums[1..].as_chunks_mut::<HALF_RUN>().0.iter_mut().zip(rows) {
            *sum = mix_rows(near, far);
        }
        sums[0] = sums[1];
        sums[len + 1] = sums[len];
    }
}

#[inline(always)]
fn half_run(sums: &[u16], run: usize) -> &HalfRun {
    sums[run * HALF_RUN..].first_chunk().expect("the row has whole runs")
}
