//! The two passes in AVX2. They give the same bytes as the plain ones in `kernel`.

use std::arch::x86_64::*;

use super::kernel::Kernel;
use crate::pixels::canvas::Pixel;

/// Rows that the pass across takes at once: one for each pixel of a vector.
const BAND: usize = 8;

/// Eight pixels, each the weighted sum of `weights.len()` vectors that `load` gives by number.
#[inline]
#[target_feature(enable = "avx2")]
fn blend(kernel: &Kernel, weights: &[i16], load: impl Fn(usize) -> __m256i) -> __m256i {
    let zero = _mm256_setzero_si256();
    let mut sums = [_mm256_set1_epi32(kernel.half()); 4];
    let mut add = |a, b, pair: [i16; 2]| {
        let pair = _mm256_set1_epi32(bytemuck::cast(pair));
        let low = _mm256_unpacklo_epi8(a, b);
        let high = _mm256_unpackhi_epi8(a, b);
        sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), pair));
        sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), pair));
        sums[2] = _mm256_add_epi32(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), pair));
        sums[3] = _mm256_add_epi32(sums[3], _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), pair));
    };
    let (pairs, odd) = weights.as_chunks::<2>();
    for (i, &pair) in pairs.iter().enumerate() {
        add(load(2 * i), load(2 * i + 1), pair);
    }
    if let [last] = *odd {
        add(load(weights.len() - 1), zero, [last, 0]);
    }
    let bits = _mm256_set1_epi32(kernel.bits as i32);
    let low = _mm256_packs_epi32(_mm256_srav_epi32(sums[0], bits), _mm256_srav_epi32(sums[1], bits));
    let high = _mm256_packs_epi32(_mm256_srav_epi32(sums[2], bits), _mm256_srav_epi32(sums[3], bits));
    _mm256_packus_epi16(low, high)
}

#[inline]
#[target_feature(enable = "avx2")]
fn transpose(r: [__m256i; 8]) -> [__m256i; 8] {
    let pairs = |i: usize| (_mm256_unpacklo_epi32(r[i], r[i + 1]), _mm256_unpackhi_epi32(r[i], r[i + 1]));
    let quads = |i: usize| {
        let (a, b) = pairs(i);
        let (c, d) = pairs(i + 2);
        [
            _mm256_unpacklo_epi64(a, c),
            _mm256_unpackhi_epi64(a, c),
            _mm256_unpacklo_epi64(b, d),
            _mm256_unpackhi_epi64(b, d),
        ]
    };
    let top = quads(0);
    let bottom = quads(4);
    let low = |i: usize| _mm256_permute2x128_si256::<0x20>(top[i], bottom[i]);
    let high = |i: usize| _mm256_permute2x128_si256::<0x31>(top[i], bottom[i]);
    [low(0), low(1), low(2), low(3), high(0), high(1), high(2), high(3)]
}

#[inline(always)]
fn load(pixels: &[Pixel], at: usize) -> __m256i {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&pixels[at..at + 8]))
}

#[inline(always)]
fn store(pixels: &mut [Pixel], at: usize, vector: __m256i) {
    pixels[at..at + 8].copy_from_slice(&bytemuck::cast::<_, [Pixel; 8]>(vector));
}

/// The starts of blocks of 8 that cover `0..len`, where the last may overlap the one before.
fn blocks(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(8)).map(move |block| (block * 8).min(len - 8))
}

/// Turns each band of 8 rows into columns, so that one vector holds one source column and every
/// lane has the same weights, as in the pass down.
#[target_feature(enable = "avx2")]
pub(super) fn across(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    let height = source.len() / width;
    let out_width = kernel.starts.len();
    if height < BAND || width < 8 || out_width < 8 {
        return super::kernel::across(kernel, source, width, out);
    }
    let (last, last_weights) = kernel.run(out_width - 1);
    let left = (kernel.starts[0] as usize).min(width - 8);
    let span = (last + last_weights.len() - left).max(8);
    let mut columns = vec![_mm256_setzero_si256(); span];
    for y in blocks(height) {
        let from = &source[y * width + left..];
        let to = &mut out[y * out_width..];
        for x in blocks(span) {
            let row = |i: usize| load(from, i * width + x);
            columns[x..x + 8].copy_from_slice(&transpose([
                row(0),
                row(1),
                row(2),
                row(3),
                row(4),
                row(5),
                row(6),
                row(7),
            ]));
        }
        for x in blocks(out_width) {
            let mut block = [_mm256_setzero_si256(); 8];
            for (i, column) in block.iter_mut().enumerate() {
                let (start, weights) = kernel.run(x + i);
                let window = &columns[start - left..][..weights.len()];
                *column = blend(kernel, weights, |tap| window[tap]);
            }
            for (i, row) in transpose(block).into_iter().enumerate() {
                store(to, i * out_width + x, row);
            }
        }
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn down(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    if width < 8 {
        return super::kernel::down(kernel, source, width, out);
    }
    for (y, to) in out.chunks_exact_mut(width).enumerate() {
        let (start, weights) = kernel.run(y);
        let rows = &source[start * width..][..weights.len() * width];
        for x in blocks(width) {
            // SAFETY: `tap < weights.len()` and `x + 8 <= width`, so the 8 pixels are within `rows`.
            let load = |tap: usize| unsafe { _mm256_loadu_si256(rows.as_ptr().add(tap * width + x).cast()) };
            store(to, x, blend(kernel, weights, load));
        }
    }
}
