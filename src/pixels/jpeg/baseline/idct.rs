//! libjpeg's accurate integer inverse DCT and its reduced forms, with the same rounding.

use std::arch::x86_64::*;

use super::Plane;
use super::huffman::Block;

type BlockRows = [__m256i; 8];

/// Turns one row of MCUs, `down` blocks high, into samples, and clears its blocks.
///
/// It declines values far beyond any image's, on which libjpeg's 16-bit arithmetic wraps around.
#[target_feature(enable = "avx2")]
pub(super) fn transform(plane: &mut Plane, down: usize, mcu_row: usize, steps: &Block) -> Option<()> {
    let stride = plane.stride;
    let side = plane.side;
    let bands = plane.samples[mcu_row * down * side * stride..].chunks_exact_mut(side * stride);
    for (blocks, out) in plane.blocks.chunks_exact_mut(plane.across).zip(bands).take(down) {
        match side {
            1 => {
                for (block, out) in blocks.iter_mut().zip(out) {
                    let level = i64::from(std::mem::take(&mut block[0])) * i64::from(steps[0]);
                    *out = (level.abs() < 2048).then_some(sample(level, 3))?;
                }
                continue;
            }
            2 => {
                for (i, block) in blocks.iter().enumerate() {
                    two_by_two(block, steps, &mut out[2 * i..], stride)?;
                }
            }
            _ => {
                for (i, pair) in blocks.as_chunks().0.iter().enumerate() {
                    eight_by_eight(pair, steps, &mut out[16 * i..], stride)?;
                }
            }
        }
        blocks.as_flattened_mut().fill(0);
    }
    Some(())
}

fn sample(value: i64, bits: u32) -> u8 {
    (((value + (1 << (bits - 1))) >> bits) + 128).clamp(0, 255) as u8
}

/// Each half of a block is its mean, plus or minus a weighted sum of the odd frequencies.
#[inline]
#[target_feature(enable = "avx2")]
fn two_by_two(block: &Block, steps: &Block, out: &mut [u8], stride: usize) -> Option<()> {
    const ODD: [i32; 8] = [0, 29692, 0, -10426, 0, 6967, 0, -5906];
    let widen = |block: &Block, y: usize| _mm256_cvtepi16_epi32(bytemuck::cast(block.as_chunks::<8>().0[y]));
    let mean = _mm256_mullo_epi32(widen(block, 0), widen(steps, 0));
    let mut odd = _mm256_setzero_si256();
    let mut bits = _mm256_abs_epi32(mean);
    for y in [1, 3, 5, 7] {
        let row = _mm256_mullo_epi32(widen(block, y), widen(steps, y));
        bits = _mm256_or_si256(bits, _mm256_abs_epi32(row));
        odd = _mm256_add_epi32(odd, _mm256_mullo_epi32(row, _mm256_set1_epi32(ODD[y])));
    }
    let even = _mm256_add_epi32(_mm256_slli_epi32::<15>(mean), _mm256_set1_epi32(1 << 12));
    for (y, half) in [_mm256_add_epi32(even, odd), _mm256_sub_epi32(even, odd)].into_iter().enumerate() {
        let row: [i32; 8] = bytemuck::cast(_mm256_srai_epi32::<13>(half));
        let term = |x: usize| i64::from(row[x]) * i64::from(ODD[x]);
        let even = i64::from(row[0]) << 15;
        let odd = term(1) + term(3) + term(5) + term(7);
        out[y * stride..][..2].copy_from_slice(&[sample(even + odd, 20), sample(even - odd, 20)]);
    }
    let is_in_range = _mm256_testz_si256(bits, _mm256_set1_epi32(-2048)) == 1;
    if is_in_range { Some(()) } else { None }
}

/// Two blocks side by side, one in each half of the vectors.
#[inline]
#[target_feature(enable = "avx2")]
fn eight_by_eight([left, right]: &[Block; 2], steps: &Block, out: &mut [u8], stride: usize) -> Option<()> {
    let row = |block: &Block, y: usize| bytemuck::cast::<_, __m128i>(block.as_chunks::<8>().0[y]);
    let mut rows = [_mm256_setzero_si256(); 8];
    for (y, values) in rows.iter_mut().enumerate() {
        *values = _mm256_mullo_epi16(
            _mm256_set_m128i(row(right, y), row(left, y)),
            _mm256_broadcastsi128_si256(row(steps, y)),
        );
    }
    let rows = pass::<11>(rows);
    let mut bits = _mm256_setzero_si256();
    for row in rows {
        bits = _mm256_or_si256(bits, _mm256_abs_epi16(row));
    }
    let rows = transpose(pass::<18>(transpose(rows)));
    for y in [0, 2, 4, 6] {
        let bytes = _mm256_add_epi8(_mm256_packs_epi16(rows[y], rows[y + 1]), _mm256_set1_epi8(-128));
        let [upper, lower]: [[u8; 16]; 2] = bytemuck::cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(bytes));
        out[y * stride..][..16].copy_from_slice(&upper);
        out[(y + 1) * stride..][..16].copy_from_slice(&lower);
    }
    let is_in_range = _mm256_testz_si256(bits, _mm256_set1_epi16(-1 << 14)) == 1;
    if is_in_range { Some(()) } else { None }
}

/// The transform down each column. libjpeg's butterflies are multiplied out, which is exact.
#[inline]
#[target_feature(enable = "avx2")]
fn pass<const SHIFT: i32>(r: BlockRows) -> BlockRows {
    let dot = |pairs, weights: [i16; 2]| _mm256_madd_epi16(pairs, _mm256_set1_epi32(bytemuck::cast(weights)));
    let half = |[r04, r26, r13, r57]: [__m256i; 4]| {
        let rounding = _mm256_set1_epi32(1 << (SHIFT - 1));
        let sum = _mm256_add_epi32(dot(r04, [8192, 8192]), rounding);
        let difference = _mm256_add_epi32(dot(r04, [8192, -8192]), rounding);
        let outer = dot(r26, [10703, 4433]);
        let inner = dot(r26, [4433, -10704]);
        let both = |even, first, second| {
            let odd = _mm256_add_epi32(dot(r13, first), dot(r57, second));
            (
                _mm256_srai_epi32::<SHIFT>(_mm256_add_epi32(even, odd)),
                _mm256_srai_epi32::<SHIFT>(_mm256_sub_epi32(even, odd)),
            )
        };
        let (a, h) = both(_mm256_add_epi32(sum, outer), [11363, 9633], [6437, 2260]);
        let (b, g) = both(_mm256_add_epi32(difference, inner), [9633, -2259], [-11362, -6436]);
        let (c, f) = both(_mm256_sub_epi32(difference, inner), [6437, -11362], [2261, 9633]);
        let (d, e) = both(_mm256_sub_epi32(sum, outer), [2260, -6436], [9633, -11363]);
        [a, b, c, d, e, f, g, h]
    };
    let low = |a: usize, b: usize| _mm256_unpacklo_epi16(r[a], r[b]);
    let high = |a: usize, b: usize| _mm256_unpackhi_epi16(r[a], r[b]);
    let mut low = half([low(0, 4), low(2, 6), low(1, 3), low(5, 7)]);
    let high = half([high(0, 4), high(2, 6), high(1, 3), high(5, 7)]);
    for y in 0..8 {
        low[y] = _mm256_packs_epi32(low[y], high[y]);
    }
    low
}

#[inline]
#[target_feature(enable = "avx2")]
fn transpose(mut rows: BlockRows) -> BlockRows {
    // Three perfect shuffles of 64 values swap the row and column bits of their places.
    for _ in 0..3 {
        let before = rows;
        for i in 0..4 {
            rows[2 * i] = _mm256_unpacklo_epi16(before[i], before[i + 4]);
            rows[2 * i + 1] = _mm256_unpackhi_epi16(before[i], before[i + 4]);
        }
    }
    rows
}
