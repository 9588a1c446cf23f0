//! libjpeg's accurate integer inverse DCT and its reduced forms, with the same rounding.

use std::arch::x86_64::*;

use super::huffman::Block;
use super::vector::Simd;

/// The most blocks that are transformed at once. A row of blocks must be padded to a multiple of it.
pub(super) const MOST_ABREAST: usize = 4;

/// Turns a row of `count` blocks into `side` rows of samples. `block` gives each, and `steps` are the quantisation's.
///
/// It declines values far beyond any image's, on which libjpeg's 16-bit arithmetic wraps around.
#[inline(always)]
pub(super) fn transform<'a, S: Simd>(
    simd: S,
    block: impl Fn(usize) -> &'a Block,
    count: usize,
    steps: &Block,
    side: usize,
    out: &mut [u8],
    stride: usize,
) -> Option<()> {
    match side {
        1 => {
            for (x, out) in out[..count].iter_mut().enumerate() {
                let level = i64::from(block(x)[0]) * i64::from(steps[0]);
                *out = (level.abs() < 2048).then_some(sample(level, 3))?;
            }
        }
        2 => {
            for x in 0..count {
                // SAFETY: each instruction set includes AVX2.
                unsafe { two_by_two(block(x), steps, &mut out[2 * x..], stride) }?;
            }
        }
        _ => {
            let abreast = S::WIDTH / 4;
            for x in (0..count).step_by(abreast) {
                let blocks = [block(x), block(x + 1), block(x + 2 % abreast), block(x + 3 % abreast)];
                eight_by_eight(simd, &blocks, steps, &mut out[8 * x..], stride)?;
            }
        }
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

/// Blocks side by side, one in each 128 bits of the vectors.
#[inline(always)]
fn eight_by_eight<S: Simd>(
    simd: S,
    blocks: &[&Block; 4],
    steps: &Block,
    out: &mut [u8],
    stride: usize,
) -> Option<()> {
    let mut rows = [simd.splat(0); 8];
    for (y, row) in rows.iter_mut().enumerate() {
        let steps = simd.repeat(bytemuck::cast(steps.as_chunks::<8>().0[y]));
        *row = simd.mul_16(simd.load_rows(blocks, y), steps);
    }
    let rows = pass(simd, rows, 11);
    let mut bits = simd.splat(0);
    for row in rows {
        bits = simd.or(bits, simd.abs_16(row));
    }
    let columns = pass(simd, transpose(simd, rows), 18);
    for (pair, rows) in to_rows_of_bytes(simd, columns).into_iter().enumerate() {
        let samples = simd.add_8(rows, simd.splat(0x8080_8080));
        simd.store_two_rows(samples, &mut out[2 * pair * stride..], stride);
    }
    let is_in_range = simd.has_none(bits, simd.splat(0xC000_C000));
    (simd.count(is_in_range) == S::WIDTH).then_some(())
}

/// The transform down each column, which then drops `shift` bits.
#[inline(always)]
fn pass<S: Simd>(simd: S, rows: [S::Vector; 8], shift: u32) -> [S::Vector; 8] {
    let mut left = [rows[0]; 4];
    let mut right = left;
    for (pair, (a, b)) in [(0, 4), (2, 6), (1, 3), (5, 7)].into_iter().enumerate() {
        left[pair] = simd.zip_low_16(rows[a], rows[b]);
        right[pair] = simd.zip_high_16(rows[a], rows[b]);
    }
    let mut out = four_columns(simd, left, shift);
    let right = four_columns(simd, right, shift);
    for y in 0..8 {
        out[y] = simd.narrow_to_16(out[y], right[y]);
    }
    out
}

/// libjpeg's butterflies, multiplied out, which is exact. It takes pairs of rows, as their names say.
#[inline(always)]
fn four_columns<S: Simd>(simd: S, [r04, r26, r13, r57]: [S::Vector; 4], shift: u32) -> [S::Vector; 8] {
    /// For each of the upper four rows, the weights of rows 1, 3, 5 and 7.
    const ODD: [[[i16; 2]; 2]; 4] = [
        [[11363, 9633], [6437, 2260]],
        [[9633, -2259], [-11362, -6436]],
        [[6437, -11362], [2261, 9633]],
        [[2260, -6436], [9633, -11363]],
    ];
    let rounding = simd.splat(1 << (shift - 1));
    let sum = simd.add(dot(simd, r04, [8192, 8192]), rounding);
    let difference = simd.add(dot(simd, r04, [8192, -8192]), rounding);
    let outer = dot(simd, r26, [10703, 4433]);
    let inner = dot(simd, r26, [4433, -10704]);
    let even = [
        simd.add(sum, outer),
        simd.add(difference, inner),
        simd.sub(difference, inner),
        simd.sub(sum, outer),
    ];

    let mut out = [rounding; 8];
    for y in 0..4 {
        let odd = simd.add(dot(simd, r13, ODD[y][0]), dot(simd, r57, ODD[y][1]));
        out[y] = simd.shift_right_signed(simd.add(even[y], odd), simd.splat(shift));
        out[7 - y] = simd.shift_right_signed(simd.sub(even[y], odd), simd.splat(shift));
    }
    out
}

#[inline(always)]
fn dot<S: Simd>(simd: S, pairs: S::Vector, weights: [i16; 2]) -> S::Vector {
    simd.dot_16(pairs, simd.splat(bytemuck::cast(weights)))
}

#[inline(always)]
fn transpose<S: Simd>(simd: S, mut rows: [S::Vector; 8]) -> [S::Vector; 8] {
    // Three perfect shuffles of 64 values swap the row and column bits of their places.
    for _ in 0..3 {
        let before = rows;
        for i in 0..4 {
            rows[2 * i] = simd.zip_low_16(before[i], before[i + 4]);
            rows[2 * i + 1] = simd.zip_high_16(before[i], before[i + 4]);
        }
    }
    rows
}

/// Narrows the columns of a block to bytes, and transposes those, two rows to a vector.
#[inline(always)]
fn to_rows_of_bytes<S: Simd>(simd: S, columns: [S::Vector; 8]) -> [S::Vector; 4] {
    let mut pairs = [columns[0]; 4];
    for i in 0..4 {
        pairs[i] = simd.narrow_to_8(columns[2 * i], columns[2 * i + 1]);
    }
    for _ in 0..3 {
        let before = pairs;
        for i in 0..2 {
            pairs[2 * i] = simd.zip_low_8(before[i], before[i + 2]);
            pairs[2 * i + 1] = simd.zip_high_8(before[i], before[i + 2]);
        }
    }
    pairs
}
