//! The two passes in AVX2. They give the same bytes as the plain ones in `kernel`.

use std::arch::x86_64::*;

use super::kernel::Kernel;
use crate::pixels::canvas::Pixel;

/// Rows that the pass across takes at once: one for each pixel of a vector.
const BAND: usize = 8;

/// The sums of eight pixels' channels.
#[derive(Clone, Copy)]
struct Accumulators([__m256i; 4]);

impl Accumulators {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new(kernel: &Kernel) -> Self {
        Self([_mm256_set1_epi32(kernel.half()); 4])
    }

    /// Adds two vectors of pixels, each times its weight.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn add(&mut self, a: __m256i, b: __m256i, weights: [i16; 2]) {
        let zero = _mm256_setzero_si256();
        let weights = _mm256_set1_epi32(bytemuck::cast(weights));
        let low = _mm256_unpacklo_epi8(a, b);
        let high = _mm256_unpackhi_epi8(a, b);
        let pairs = [
            _mm256_unpacklo_epi8(low, zero),
            _mm256_unpackhi_epi8(low, zero),
            _mm256_unpacklo_epi8(high, zero),
            _mm256_unpackhi_epi8(high, zero),
        ];
        for (sum, pairs) in self.0.iter_mut().zip(pairs) {
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, weights));
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn round(self, bits: u32) -> __m256i {
        let Self(sums) = self;
        let bits = _mm256_set1_epi32(bits as i32);
        let low = _mm256_packs_epi32(_mm256_srav_epi32(sums[0], bits), _mm256_srav_epi32(sums[1], bits));
        let high = _mm256_packs_epi32(_mm256_srav_epi32(sums[2], bits), _mm256_srav_epi32(sums[3], bits));
        _mm256_packus_epi16(low, high)
    }
}

/// In place of a number of pairs of weights that is compiled in.
const ANY: usize = 0;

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

/// The starts of blocks of 8 that cover `0..len`, where the last may overlap the one before.
fn blocks(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(8)).map(move |block| (block * 8).min(len - 8))
}

#[target_feature(enable = "avx2")]
pub(super) fn across(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    if source.len() / width < BAND || width < 8 || kernel.starts.len() < 8 {
        return super::kernel::across(kernel, source, width, out);
    }
    match kernel.taps / 2 {
        1 => across_bands::<1>(kernel, source, width, out),
        2 => across_bands::<2>(kernel, source, width, out),
        3 => across_bands::<3>(kernel, source, width, out),
        _ => across_bands::<ANY>(kernel, source, width, out),
    }
}

/// Turns each band of 8 rows into columns, so that one vector holds one source column and every
/// lane has the same weights, as in the pass down.
#[target_feature(enable = "avx2")]
fn across_bands<const PAIRS: usize>(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    let taps = if PAIRS == ANY { kernel.taps } else { 2 * PAIRS };
    let out_width = kernel.starts.len();
    let (last, last_weights) = kernel.run(out_width - 1);
    let left = (kernel.starts[0] as usize).min(width - 8);
    let span = (last + last_weights.len() - left).max(8);
    // Runs are taken whole, and their weights of zero may lie past the source.
    let mut columns = vec![_mm256_setzero_si256(); span + taps];
    let mut blended = vec![_mm256_setzero_si256(); out_width];
    let half = Accumulators::new(kernel);
    let bits = kernel.bits;
    for y in blocks(source.len() / width) {
        let from = &source[y * width + left..][..7 * width + span];
        for x in blocks(span) {
            // SAFETY: `x + 8 <= span`, so the 8 pixels are within `from`.
            let row = |i: usize| unsafe { _mm256_loadu_si256(from.as_ptr().add(i * width + x).cast()) };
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
        let runs = kernel.starts.iter().zip(kernel.weights.chunks_exact(taps));
        for (column, (&start, weights)) in blended.iter_mut().zip(runs) {
            let window = columns[start as usize - left..][..taps].as_chunks().0;
            let mut sums = half;
            for (&[a, b], &pair) in window.iter().zip(weights.as_chunks().0) {
                sums.add(a, b, pair);
            }
            *column = sums.round(bits);
        }
        let to = &mut out[y * out_width..][..BAND * out_width];
        for x in blocks(out_width) {
            let block = *blended[x..].first_chunk().expect("a block has 8");
            for (i, row) in transpose(block).into_iter().enumerate() {
                // SAFETY: `x + 8 <= out_width`, so the 8 pixels are within `to`.
                unsafe { _mm256_storeu_si256(to.as_mut_ptr().add(i * out_width + x).cast(), row) };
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
        match kernel.counts[y].div_ceil(2) {
            1 => down_to_row::<1>(kernel, y, source, to),
            2 => down_to_row::<2>(kernel, y, source, to),
            3 => down_to_row::<3>(kernel, y, source, to),
            _ => down_to_row::<ANY>(kernel, y, source, to),
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn down_to_row<const PAIRS: usize>(kernel: &Kernel, y: usize, source: &[Pixel], to: &mut [Pixel]) {
    let width = to.len();
    let (start, counted) = kernel.run(y);
    let pairs = if PAIRS == ANY { counted.len().div_ceil(2) } else { PAIRS };
    let weights = &kernel.weights[y * kernel.taps..].as_chunks().0[..pairs];
    let rows = &source[start * width..][..counted.len() * width];
    let last = counted.len().checked_sub(1).expect("a run has a weight");
    let half = Accumulators::new(kernel);
    let bits = kernel.bits;
    for x in blocks(width) {
        // SAFETY: the row is at most the last and `x + 8 <= width`, so the 8 pixels are within `rows`.
        let load =
            |tap: usize| unsafe { _mm256_loadu_si256(rows.as_ptr().add(tap.min(last) * width + x).cast()) };
        let mut sums = half;
        for (number, &pair) in weights.iter().enumerate() {
            sums.add(load(2 * number), load(2 * number + 1), pair);
        }
        to[x..x + 8].copy_from_slice(&bytemuck::cast::<_, [Pixel; 8]>(sums.round(bits)));
    }
}
