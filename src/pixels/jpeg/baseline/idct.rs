//! libjpeg's accurate integer inverse DCT and its reduced forms, with the same rounding.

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
    if side == 1 {
        for (x, out) in out[..count].iter_mut().enumerate() {
            let level = i32::from(block(x)[0]) * i32::from(steps[0]);
            *out = (level.abs() < 2048).then_some((((level + 4) >> 3) + 128).clamp(0, 255) as u8)?;
        }
        return Some(());
    }
    let abreast = S::WIDTH / 4;
    for x in (0..count).step_by(abreast) {
        let blocks = [block(x), block(x + 1), block(x + 2 % abreast), block(x + 3 % abreast)];
        if side == 2 {
            two_by_two(simd, &blocks, steps, &mut out[2 * x..], stride)?;
        } else {
            eight_by_eight(simd, &blocks, steps, &mut out[8 * x..], stride)?;
        }
    }
    Some(())
}

/// One row of each block, times its steps.
#[inline(always)]
fn dequantised<S: Simd>(simd: S, blocks: &[&Block; 4], steps: &Block, row: usize) -> S::Vector {
    simd.mul_16(simd.load_rows(blocks, row), simd.repeat(bytemuck::cast(steps.as_chunks::<8>().0[row])))
}

/// The weights of the frequencies 1, 3, 5 and 7 in a block of 2 x 2. That of the mean is twice `HALF`.
const ODD_OF_TWO: [i16; 4] = [29692, -10426, 6967, -5906];
const HALF: i16 = 1 << 14;

/// Each half of a block is its mean, plus or minus a weighted sum of the odd frequencies. The blocks lie as in
/// [`eight_by_eight`].
#[inline(always)]
fn two_by_two<S: Simd>(
    simd: S,
    blocks: &[&Block; 4],
    steps: &Block,
    out: &mut [u8],
    stride: usize,
) -> Option<()> {
    let mut rows = [simd.splat(0); 5];
    let mut bits = simd.splat(0);
    for (row, y) in rows.iter_mut().zip([0, 1, 3, 5, 7]) {
        *row = dequantised(simd, blocks, steps, y);
        bits = simd.or(bits, simd.abs_16(*row));
    }
    let [r0, r1, r3, r5, r7] = rows;
    let left = halves_down(simd, [simd.zip_low_16(r0, r0), simd.zip_low_16(r1, r3), simd.zip_low_16(r5, r7)]);
    let right =
        halves_down(simd, [simd.zip_high_16(r0, r0), simd.zip_high_16(r1, r3), simd.zip_high_16(r5, r7)]);
    let upper = halves_across(simd, simd.narrow_to_16(left[0], right[0]));
    let lower = halves_across(simd, simd.narrow_to_16(left[1], right[1]));

    let spread_out = simd.add_8(simd.narrow_to_8(upper, lower), simd.splat(0x8080_8080));
    let mut samples = [0; 4 * MOST_ABREAST];
    simd.store(simd.look_up_8(spread_out, simd.splat(u32::from_le_bytes([0, 4, 8, 12]))), &mut samples);
    for (x, samples) in samples[..S::WIDTH].iter().step_by(4).enumerate() {
        let [a, b, c, d] = samples.to_le_bytes();
        out[2 * x..][..2].copy_from_slice(&[a, b]);
        out[stride + 2 * x..][..2].copy_from_slice(&[c, d]);
    }
    let is_in_range = simd.has_none(bits, simd.splat(0xF800_F800));
    (simd.count(is_in_range) == S::WIDTH).then_some(())
}

/// The upper and the lower half of four columns. It takes pairs of rows, as their names say.
#[inline(always)]
fn halves_down<S: Simd>(simd: S, [r00, r13, r57]: [S::Vector; 3]) -> [S::Vector; 2] {
    let [w1, w3, w5, w7] = ODD_OF_TWO;
    let even = simd.add(dot(simd, r00, [HALF, HALF]), simd.splat(1 << 12));
    let odd = simd.add(dot(simd, r13, [w1, w3]), dot(simd, r57, [w5, w7]));
    let shift = simd.splat(13);
    [simd.shift_right_signed(simd.add(even, odd), shift), simd.shift_right_signed(simd.sub(even, odd), shift)]
}

/// The left and the right half of each block's row, as the first and the fifth of its 16-bit values.
#[inline(always)]
fn halves_across<S: Simd>(simd: S, row: S::Vector) -> S::Vector {
    let [w1, w3, w5, w7] = ODD_OF_TWO;
    let terms = simd.dot_16(row, simd.repeat(bytemuck::cast([0, w1, 0, w3, 0, w5, 0, w7])));
    let pairs = simd.add(
        terms,
        simd.look_up_8(terms, simd.repeat([8, 9, 10, 11, 12, 13, 14, 15, 0, 0, 0, 0, 0, 0, 0, 0])),
    );
    let odd = simd.add(pairs, simd.look_up_8(pairs, simd.splat(u32::from_le_bytes([4, 5, 6, 7]))));
    let half_mean = dot(simd, row, [HALF, 0]);
    let even = simd.add(simd.add(half_mean, half_mean), simd.splat(1 << 19));
    let left = simd.shift_right_signed(simd.add(even, odd), simd.splat(20));
    let right = simd.shift_right_signed(simd.sub(even, odd), simd.splat(20));
    simd.narrow_to_16(left, right)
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
        *row = dequantised(simd, blocks, steps, y);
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
