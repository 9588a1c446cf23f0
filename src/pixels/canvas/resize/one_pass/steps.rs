//! The vector steps that the pass is written in. Each instruction set implements them.

use std::arch::x86_64::{__m128i, __m256i};

/// The lanes of a vector, and so the pixels that are worked on at once.
pub(super) const LANES: usize = 16;

/// A vector in memory. It fills one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct Lanes(pub [i32; LANES]);

// SAFETY: it is integers with no padding.
unsafe impl bytemuck::Zeroable for Lanes {}
// SAFETY: it is integers with no padding.
unsafe impl bytemuck::Pod for Lanes {}

/// Two 16-bit numbers in one lane.
pub(super) fn pair([first, second]: [i16; 2]) -> i32 {
    bytemuck::cast([first, second])
}

/// Samples of a row that are loaded at once, for some lanes to choose from.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub len: usize,
    pub lanes: usize,
}

/// A value of an implementing type proves that the processor has its instructions.
///
/// A step becomes its few instructions only where it is inlined into [`Steps::compile`], so whatever lies between the
/// two must be `#[inline(always)]`.
pub(super) trait Steps: Copy {
    /// 16 lanes of 32 bits.
    type Vector: Copy;

    /// The most that a shuffle can choose from.
    const WINDOW: Window;

    /// One that is cheaper to load, and is enough where output pixels lie less than two source pixels apart.
    const NEAR_WINDOW: Window;

    /// Runs `work` in a function of its own that is compiled for these instructions.
    fn compile(self, work: impl FnOnce());

    fn load(self, lanes: &Lanes) -> Self::Vector;

    fn lanes(self, vector: Self::Vector) -> Lanes;

    fn splat(self, value: i32) -> Self::Vector;

    /// The levels of red (0), green (1) or blue (2), from a canvas's pixel in each lane.
    fn channel(self, pixels: Self::Vector, colour: usize) -> Self::Vector;

    /// Makes a pair of two rows' samples in each lane.
    fn interleave(self, upper: &[u8; LANES], lower: &[u8; LANES]) -> Self::Vector;

    /// A pair of samples in each lane, from the lane's window of `row`. Each half of a lane of `places` holds a
    /// sample's place in that window, and 0x80 in its upper byte.
    ///
    /// # Safety
    ///
    /// A whole window, `near` or not, must be readable from `row` plus each of `windows`, which has one for each four
    /// lanes.
    unsafe fn pick_pairs(
        self,
        row: *const u8,
        windows: [u32; 4],
        near: bool,
        places: Self::Vector,
    ) -> Self::Vector;

    /// Eight samples from each of four starts, as pairs in four lanes each.
    ///
    /// # Safety
    ///
    /// 16 bytes must be readable from `row` plus each of `starts`.
    unsafe fn pick_eights(self, row: *const u8, starts: [u32; 4]) -> Self::Vector;

    /// Adds to each lane of `sums` its two samples times its two weights.
    fn add_products(self, sums: Self::Vector, pairs: Self::Vector, weights: Self::Vector) -> Self::Vector;

    /// Lane `4 * i + j` is the sum of the lanes from `4 * i` to `4 * i + 3` of `parts[j]`.
    fn add_fours(self, parts: [Self::Vector; 4]) -> Self::Vector;

    /// Drops the fraction bits. That leaves levels, which may still lie outside of 0 to 255.
    fn shift(self, sums: Self::Vector, bits: Self::Vector) -> Self::Vector;

    /// Clips two rows' levels, and makes a pair of them in each lane.
    fn to_pairs(self, upper: Self::Vector, lower: Self::Vector) -> Self::Vector;

    /// Clips levels.
    fn to_bytes(self, levels: Self::Vector) -> __m128i;

    /// Clips levels, and gives the bits of `level * scale + bias`, rounded after each operation.
    fn to_floats(self, levels: Self::Vector, scale: f32, bias: f32) -> Self::Vector;

    /// Rounds floats to the nearest, and ties to even.
    fn to_f16(self, floats: Self::Vector) -> __m256i;

    /// Rounds finite floats to the nearest, and ties to even.
    fn to_bf16(self, floats: Self::Vector) -> __m256i;

    /// Stores a vector without first reading its cache line from memory.
    ///
    /// # Safety
    ///
    /// `to` must be aligned and writable, and `_mm_sfence` must follow before anything else touches it.
    unsafe fn stream(self, to: *mut Lanes, vector: Self::Vector);
}

/// For a byte shuffle that turns the 16-bit numbers `a0 a1 a2 a3 b0 b1 b2 b3` into `a0 b0 a1 b1 a2 b2 a3 b3`.
pub(super) const INTO_PAIRS: [u8; 16] = [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15];
