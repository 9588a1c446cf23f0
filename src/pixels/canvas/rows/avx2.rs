//! From pixels to channels and back.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::RUN;
use crate::pixels::canvas::Pixel;

/// Splits the first `len` of `pixels` into channels, which must have room for whole runs.
#[target_feature(enable = "avx2")]
pub(crate) fn split_row(pixels: &[Pixel], len: usize, [red, green, blue]: [&mut [u8]; 3]) {
    let runs = len.div_ceil(RUN);
    // A last run that is not whole reads on into the next row, if there is one.
    let (whole, rest) = pixels[..pixels.len().min(runs * RUN)].as_chunks::<RUN>();
    let red = &mut red.as_chunks_mut().0[..runs];
    let green = &mut green.as_chunks_mut().0[..runs];
    let blue = &mut blue.as_chunks_mut().0[..runs];
    for (((run, red), green), blue) in whole.iter().zip(&mut *red).zip(&mut *green).zip(&mut *blue) {
        [*red, *green, *blue] = split(run);
    }
    if !rest.is_empty() {
        let mut run = [0; RUN];
        run[..rest.len()].copy_from_slice(rest);
        [red[runs - 1], green[runs - 1], blue[runs - 1]] = split(&run);
    }
}

/// Fills `out` from channels that hold whole runs.
#[target_feature(enable = "avx2")]
pub(crate) fn join_row([red, green, blue]: [&[u8]; 3], out: &mut [Pixel]) {
    let run = |channel: &[u8], i: usize| cast(channel.as_chunks::<RUN>().0[i]);
    let pixels = |i: usize| join([run(red, i), run(green, i), run(blue, i)]);
    let (whole, rest) = out.as_chunks_mut::<RUN>();
    for (i, to) in whole.iter_mut().enumerate() {
        *to = pixels(i);
    }
    if !rest.is_empty() {
        rest.copy_from_slice(&pixels(whole.len())[..rest.len()]);
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn split(pixels: &[Pixel; RUN]) -> [[u8; RUN]; 3] {
    const BY_CHANNEL: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];
    // Shuffles stay within each half of a register, so the first 16 pixels go to the lower halves.
    let fours: [__m128i; 8] = cast(*pixels);
    let by_channel =
        |i: usize| _mm256_shuffle_epi8(_mm256_set_m128i(fours[i + 4], fours[i]), cast([BY_CHANNEL; 2]));
    let [a, b, c, d] = [by_channel(0), by_channel(1), by_channel(2), by_channel(3)];
    let red_green = [_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)];
    let blue_unused = [_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)];
    let red = _mm256_unpacklo_epi64(red_green[0], red_green[1]);
    let green = _mm256_unpackhi_epi64(red_green[0], red_green[1]);
    let blue = _mm256_unpacklo_epi64(blue_unused[0], blue_unused[1]);
    cast([red, green, blue])
}

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn join([red, green, blue]: [__m256i; 3]) -> [Pixel; RUN] {
    let unused = _mm256_setzero_si256();
    let pixels = |red_green, blue_unused| {
        [_mm256_unpacklo_epi16(red_green, blue_unused), _mm256_unpackhi_epi16(red_green, blue_unused)]
    };
    // Each of these has four of the first 16 pixels in its lower half, and four of the last 16 in its upper half.
    let [a, b] = pixels(_mm256_unpacklo_epi8(red, green), _mm256_unpacklo_epi8(blue, unused));
    let [c, d] = pixels(_mm256_unpackhi_epi8(red, green), _mm256_unpackhi_epi8(blue, unused));
    cast([
        _mm256_permute2x128_si256::<0x20>(a, b),
        _mm256_permute2x128_si256::<0x20>(c, d),
        _mm256_permute2x128_si256::<0x31>(a, b),
        _mm256_permute2x128_si256::<0x31>(c, d),
    ])
}
