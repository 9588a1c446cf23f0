//! From planes to pixels: libjpeg's chroma upsampling and colour conversion, with the same rounding.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::plane::Plane;
use crate::pixels::canvas::rows::avx2::join;
use crate::pixels::canvas::rows::{RUN, RowSource};
use crate::pixels::canvas::{Canvas, Pixel, Rect};

/// Spare bytes after each row of a plane, so that the last pixels can be read as a whole run.
pub(super) const SLACK: usize = RUN;

/// The chroma samples under a run of pixels, where each covers two.
const HALF_RUN: usize = RUN / 2;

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
    /// The planes begin at the column `held.x` and the row `top`.
    #[target_feature(enable = "avx2")]
    pub(super) fn new(
        components: Components<'a>,
        chroma: &'a mut ChromaRows,
        held: Rect,
        top: usize,
    ) -> Self {
        Self { components, chroma, held, top }
    }

    /// Converts all of it, and returns the area that `out` then holds.
    pub(crate) fn into_canvas(self, out: &mut Canvas) -> Rect {
        let Self { components, chroma, held, top } = self;
        let rows = out.reshape(held.width, held.height).chunks_exact_mut(held.width);
        for (y, row) in (held.y - top..).zip(rows) {
            // SAFETY: `new` ran, so the processor has AVX2.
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
        // SAFETY: `new` ran, so the processor has AVX2.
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
    #[target_feature(enable = "avx2")]
    fn convert(&self, y: usize, chroma: &mut ChromaRows, out: &mut [Pixel]) {
        let runs = out.len().div_ceil(RUN);
        let (whole, rest) = out.as_chunks_mut::<RUN>();
        let mut last = [0; RUN];
        self.for_each_run(y, runs, chroma, |i, rgb| *whole.get_mut(i).unwrap_or(&mut last) = join(rgb));
        rest.copy_from_slice(&last[..rest.len()]);
    }

    #[target_feature(enable = "avx2")]
    fn convert_to_channels(&self, y: usize, width: usize, chroma: &mut ChromaRows, channels: [&mut [u8]; 3]) {
        let runs = width.div_ceil(RUN);
        let [red, green, blue] = channels.map(|channel| &mut channel.as_chunks_mut::<RUN>().0[..runs]);
        self.for_each_run(y, runs, chroma, |i, [r, g, b]| {
            [red[i], green[i], blue[i]] = [cast(r), cast(g), cast(b)]
        });
    }

    /// Gives `take` the number of each of a row's first runs, and its red, green and blue.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn for_each_run(
        &self,
        y: usize,
        runs: usize,
        chroma: &mut ChromaRows,
        mut take: impl FnMut(usize, [__m256i; 3]),
    ) {
        let first = self.planes[0].runs::<RUN>(y, runs);
        match self.planes {
            [_, second, third] if self.upsampling.0 != 2 => {
                let [cb, cr] = &mut chroma.full;
                let second = self.full_row(second, y, runs, cb);
                let third = self.full_row(third, y, runs, cr);
                for i in 0..runs {
                    let samples = [cast(first[i]), cast(second[i]), cast(third[i])];
                    take(i, if self.ycbcr { convert_full(samples) } else { samples });
                }
            }
            [_, second, third] => {
                let [cb, cr] = &mut chroma.halves;
                self.upsample_down(second, y, cb);
                self.upsample_down(third, y, cr);
                for (i, &luma) in first.iter().enumerate() {
                    let [cb, cr] = [self.upsample_across(cb, i), self.upsample_across(cr, i)];
                    take(i, convert_upsampled(cast(luma), cb, cr, self.ycbcr));
                }
            }
            _ => first.iter().enumerate().for_each(|(i, &grey)| take(i, [cast(grey); 3])),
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
    #[target_feature(enable = "avx2")]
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
    #[target_feature(enable = "avx2")]
    fn upsample_down(&self, plane: &Plane, y: usize, sums: &mut Vec<u16>) {
        let len = self.size.0.div_ceil(2);
        let runs = len.div_ceil(HALF_RUN);
        let (near, far) = self.rows_around(y);
        sums.resize(runs * HALF_RUN + 2, 0);
        let rows = plane.runs::<HALF_RUN>(near, runs).iter().zip(plane.runs::<HALF_RUN>(far, runs));
        for (sum, (&near, &far)) in sums[1..].as_chunks_mut::<HALF_RUN>().0.iter_mut().zip(rows) {
            let [near, far] = [_mm256_cvtepu8_epi16(cast(near)), _mm256_cvtepu8_epi16(cast(far))];
            *sum = cast(_mm256_add_epi16(thrice(near), far));
        }
        sums[0] = sums[1];
        sums[len + 1] = sums[len];
    }

    /// The same across, for the even and the odd pixels of one run.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn upsample_across(&self, sums: &[u16], run: usize) -> [__m256i; 2] {
        let sums = &sums[run * HALF_RUN..][..HALF_RUN + 2];
        let from =
            |first: usize| bytemuck::pod_read_unaligned(bytemuck::cast_slice(&sums[first..][..HALF_RUN]));
        let own = from(1);
        let [before, after] = if self.smooth { [from(0), from(2)] } else { [own, own] };
        let [even_rounding, odd_rounding] = if self.upsampling.1 == 2 { [8, 7] } else { [4, 8] };
        let mix = |further, rounding| {
            let sum = _mm256_add_epi16(thrice(own), further);
            _mm256_srli_epi16::<4>(_mm256_add_epi16(sum, _mm256_set1_epi16(rounding)))
        };
        [mix(before, even_rounding), mix(after, odd_rounding)]
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn thrice(values: __m256i) -> __m256i {
    _mm256_mullo_epi16(values, _mm256_set1_epi16(3))
}

/// Converts a run that has a byte of each component for each pixel.
#[inline]
#[target_feature(enable = "avx2")]
fn convert_full([y, cb, cr]: [__m256i; 3]) -> [__m256i; 3] {
    let low = |samples| _mm256_unpacklo_epi8(samples, _mm256_setzero_si256());
    let high = |samples| _mm256_unpackhi_epi8(samples, _mm256_setzero_si256());
    let low = to_rgb([low(y), low(cb), low(cr)]);
    let high = to_rgb([high(y), high(cb), high(cr)]);
    let clip = |c: usize| _mm256_packus_epi16(low[c], high[c]);
    [clip(0), clip(1), clip(2)]
}

/// Converts a run whose chroma comes as 16-bit numbers, for its even pixels and for its odd ones.
#[inline]
#[target_feature(enable = "avx2")]
fn convert_upsampled(y: __m256i, cb: [__m256i; 2], cr: [__m256i; 2], ycbcr: bool) -> [__m256i; 3] {
    const ALTERNATE: [u8; 16] = [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15];
    let even = [_mm256_and_si256(y, _mm256_set1_epi16(255)), cb[0], cr[0]];
    let odd = [_mm256_srli_epi16::<8>(y), cb[1], cr[1]];
    let [even, odd] = if ycbcr { [to_rgb(even), to_rgb(odd)] } else { [even, odd] };
    let clip = |c: usize| _mm256_shuffle_epi8(_mm256_packus_epi16(even[c], odd[c]), cast([ALTERNATE; 2]));
    [clip(0), clip(1), clip(2)]
}

/// Converts 16 pixels of 16-bit numbers, and does not clip them.
#[inline]
#[target_feature(enable = "avx2")]
fn to_rgb([y, cb, cr]: [__m256i; 3]) -> [__m256i; 3] {
    let cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
    let cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
    // libjpeg's factors have 16 fraction bits. Their whole parts are added apart, so that they fit. For red and blue,
    // these factors of 15 bits round every sample to the same result.
    let red = _mm256_add_epi16(cr, _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(13173)));
    let blue = _mm256_add_epi16(_mm256_add_epi16(cb, cb), _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(-7471)));
    let fraction = |pairs| {
        let sum = _mm256_madd_epi16(pairs, _mm256_set1_epi32(cast([-22554i16, 18734])));
        _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 15)))
    };
    let [low, high] = [fraction(_mm256_unpacklo_epi16(cb, cr)), fraction(_mm256_unpackhi_epi16(cb, cr))];
    let green = _mm256_sub_epi16(_mm256_packs_epi32(low, high), cr);
    [_mm256_add_epi16(y, red), _mm256_add_epi16(y, green), _mm256_add_epi16(y, blue)]
}
