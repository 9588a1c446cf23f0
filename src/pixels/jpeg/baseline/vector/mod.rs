//! The vector instructions that the decoder uses, so that it is written once for AVX2, AVX-512 and NEON.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod choices;
#[cfg(target_arch = "aarch64")]
mod neon;

#[cfg(target_arch = "aarch64")]
pub(super) use neon::Neon;
#[cfg(target_arch = "x86_64")]
pub(super) use {avx2::Avx2, avx512::Avx512};

use super::huffman::Block;

/// The elements of the narrowest vector that this kind of processor has.
pub(super) const NARROWEST: usize = if cfg!(target_arch = "x86_64") { 8 } else { 4 };

/// Room for a byte for each coefficient of a block.
pub(super) type BlockBytes = [u8; 64];

/// Evaluates an `Option` with `simd` as the widest instruction set that the processor has. It is `None` without any.
macro_rules! with_widest {
    (|$simd:ident| $work:expr) => {{
        use $crate::pixels::jpeg::baseline::vector;
        #[cfg(target_arch = "x86_64")]
        let outcome = match vector::Avx512::new() {
            Some($simd) => $work,
            None => vector::Avx2::new().and_then(|$simd| $work),
        };
        #[cfg(target_arch = "aarch64")]
        let outcome = vector::Neon::new().and_then(|$simd| $work);
        outcome
    }};
}
pub(super) use with_widest;

/// An instruction set. A value of it is the proof that the processor has it.
///
/// A method works on each 32-bit element of a vector, unless its name ends in another number of bits. Functions
/// that are generic over it must be `#[inline(always)]`, so that they are compiled with their caller's instructions.
pub(super) trait Simd: Copy {
    type Vector: Copy;
    /// A yes or no for each element.
    type Mask: Copy;
    /// The elements of a vector.
    const WIDTH: usize;

    /// Runs `work`, which must be `#[inline(always)]`, in a function of its own that may use these instructions.
    fn apart<T>(self, work: impl FnOnce() -> T) -> T;

    /// The same vector, of which the compiler then knows nothing, so that it keeps the instructions around it.
    fn opaque(self, vector: Self::Vector) -> Self::Vector;
    fn splat(self, value: u32) -> Self::Vector;
    /// The same 16 bytes in each 128 bits.
    fn repeat(self, bytes: [u8; 16]) -> Self::Vector;
    fn load(self, values: &[u32]) -> Self::Vector;
    fn store(self, vector: Self::Vector, values: &mut [u32]);

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The bits of `b` that `a` lacks.
    fn and_not(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn min_unsigned(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max_signed(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_left(self, a: Self::Vector, bits: Self::Vector) -> Self::Vector;
    fn shift_right(self, a: Self::Vector, bits: Self::Vector) -> Self::Vector;
    fn shift_right_signed(self, a: Self::Vector, bits: Self::Vector) -> Self::Vector;
    /// Shifts numbers of 64 bits, given as their upper and lower halves, by fewer than 32 bits.
    fn shift_left_64(self, halves: [Self::Vector; 2], bits: Self::Vector) -> [Self::Vector; 2];
    /// The highest `count` bits, which must be fewer than 32.
    fn top_bits(self, a: Self::Vector, count: Self::Vector) -> Self::Vector;
    /// The upper 16 bits of `high` with the lower 16 of `low`.
    fn join_halves(self, high: Self::Vector, low: Self::Vector) -> Self::Vector;
    /// The byte of `table` for each byte of `indices`, within each 128 bits. An index of 128 or more gives 0.
    fn look_up_8(self, table: Self::Vector, indices: Self::Vector) -> Self::Vector;

    fn is_negative(self, a: Self::Vector) -> Self::Mask;
    /// Whether `a` has none of these bits.
    fn has_none(self, a: Self::Vector, bits: Self::Vector) -> Self::Mask;
    fn select(self, mask: Self::Mask, yes: Self::Vector, no: Self::Vector) -> Self::Vector;
    fn add_if(self, mask: Self::Mask, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn count(self, mask: Self::Mask) -> usize;
    /// Moves the chosen elements to the front.
    fn compress(self, mask: Self::Mask, a: Self::Vector) -> Self::Vector;

    /// A bit for each byte that is 0xFF.
    fn find_ff(self, bytes: &[u8; 64]) -> u64;

    /// The entry of `table` for each index. It uses plain loads, since gather instructions are slower than those on
    /// AMD's processors, and on Intel's that have the fix for Downfall.
    fn fetch(self, table: &[u32; 1 << 16], indices: &[u32]) -> Self::Vector;
    /// The 64 bits of `data` from each offset on, as a big-endian number: its upper and its lower half. An offset
    /// that is too near the end counts as the last that is not.
    fn fetch_64(self, data: &[u8], offsets: Self::Vector) -> [Self::Vector; 2];
    /// Stores the eight values of element `n` at `out[n * stride..]`.
    fn store_transposed(self, vectors: [Self::Vector; 8], out: &mut [u32], stride: usize);

    fn min_8(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn add_16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul_16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn abs_16(self, a: Self::Vector) -> Self::Vector;
    /// Multiplies 16-bit values, and adds each two neighbours into 32 bits.
    fn dot_16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Takes values from `a` and `b` in turn, from the lower half of each 128 bits.
    fn zip_low_16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn zip_high_16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn zip_low_8(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn zip_high_8(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Narrows with saturation. Each 128 bits get those of `a`, and then those of `b`.
    fn narrow_to_16(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn narrow_to_8(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn add_8(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// One row of each of the first blocks, in 128 bits each.
    fn load_rows(self, blocks: &[&Block; 4], row: usize) -> Self::Vector;
    /// Stores the lower 8 bytes of each 128 bits side by side in `out`, and the upper 8 likewise from `stride` on.
    fn store_two_rows(self, rows: Self::Vector, out: &mut [u8], stride: usize);

    /// Writes a block's AC coefficients that are not 0 side by side, a byte each, and gives a bit for the place of each.
    /// It gives `None` if one needs more than a byte.
    fn compact(self, block: &Block, values: &mut BlockBytes) -> Option<u64>;
    /// The reverse. The other coefficients become 0.
    fn expand(self, places: u64, values: &BlockBytes, block: &mut Block);
}

/// Implements methods of [`Simd`] that are one instruction.
macro_rules! instructions {
    ($($method:ident($($vector:ident),+) = $intrinsic:expr;)+) => {$(
        #[inline(always)]
        fn $method(self, $($vector: Self::Vector),+) -> Self::Vector {
            // SAFETY: `self` proves that the processor has the instruction.
            unsafe { $intrinsic($($vector),+) }
        }
    )+};
}
use instructions;
