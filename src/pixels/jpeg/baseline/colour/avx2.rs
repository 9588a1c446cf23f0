//! The steps for one run of pixels, in AVX2.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

use super::{Across, HALF_RUN, HalfRun, Run};
use crate::pixels::canvas::Pixel;
use crate::pixels::canvas::rows::{self, RUN};

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn join(channels: [Run; 3]) -> [Pixel; RUN] {
    rows::avx2::join(cast(channels))
}

/// Three parts of the nearer row, and one of the further.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn mix_rows(near: [u8; HALF_RUN], far: [u8; HALF_RUN]) -> [u16; HALF_RUN] {
    let [near, far] = [_mm256_cvtepu8_epi16(cast(near)), _mm256_cvtepu8_epi16(cast(far))];
    cast(_mm256_add_epi16(thrice(near), far))
}

/// The same across, for the even and the odd pixels.
#[inline]
#[target_feature(enable = "avx2")]
fn upsample(sums: &HalfRun, across: Across) -> [__m256i; 2] {
    let from = |first: usize| pod_read_unaligned(cast_slice(&sums[first..][..HALF_RUN]));
    let own = from(1);
    let [before, after] = if across.is_smooth { [from(0), from(2)] } else { [own, own] };
    let mix = |further, rounding| {
        let sum = _mm256_add_epi16(thrice(own), further);
        _mm256_srli_epi16::<4>(_mm256_add_epi16(sum, _mm256_set1_epi16(rounding)))
    };
    [mix(before, across.rounding[0]), mix(after, across.rounding[1])]
}

#[inline]
#[target_feature(enable = "avx2")]
fn thrice(values: __m256i) -> __m256i {
    _mm256_mullo_epi16(values, _mm256_set1_epi16(3))
}

/// Converts a run that has a byte of each component for each pixel.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn convert_full(samples: [Run; 3]) -> [Run; 3] {
    let [y, cb, cr]: [__m256i; 3] = cast(samples);
    let low = |samples| _mm256_unpacklo_epi8(samples, _mm256_setzero_si256());
    let high = |samples| _mm256_unpackhi_epi8(samples, _mm256_setzero_si256());
    let low = to_rgb([low(y), low(cb), low(cr)]);
    let high = to_rgb([high(y), high(cb), high(cr)]);
    let clip = |c: usize| _mm256_packus_epi16(low[c], high[c]);
    cast([clip(0), clip(1), clip(2)])
}

/// Converts a run whose chroma samples each cover two pixels.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn convert_halved(y: Run, [cb, cr]: [&HalfRun; 2], across: Across, ycbcr: bool) -> [Run; 3] {
    const ALTERNATE: [u8; 16] = [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15];
    let y = cast(y);
    let [cb, cr] = [upsample(cb, across), upsample(cr, across)];
    let even = [_mm256_and_si256(y, _mm256_set1_epi16(255)), cb[0], cr[0]];
    let odd = [_mm256_srli_epi16::<8>(y), cb[1], cr[1]];
    let [even, odd] = if ycbcr { [to_rgb(even), to_rgb(odd)] } else { [even, odd] };
    let clip = |c: usize| _mm256_shuffle_epi8(_mm256_packus_epi16(even[c], odd[c]), cast([ALTERNATE; 2]));
    cast([clip(0), clip(1), clip(2)])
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
