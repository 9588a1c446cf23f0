//! Plain loops, compiled a second time for the processor's widest vectors.

#[cfg(target_arch = "x86_64")]
use crate::pixels::simd::InstructionSet;

/// Runs `work`, which must be `#[inline(always)]` like all that it calls. Rust never fuses or reorders
/// arithmetic, so both builds give the same bytes.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if InstructionSet::current() != InstructionSet::Plain {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: every other set includes AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// `value as u8`, which compilers do not vectorise.
#[inline(always)]
pub(crate) fn level(value: f32) -> u32 {
    /// Adding it leaves a small whole number in the lowest bits.
    const SHIFT: f32 = (1 << 23) as f32;
    (smaller(larger(value, 0.0), 255.0).trunc() + SHIFT).to_bits() & 255
}

/// `value.clamp(least, most) as i32`, which compilers do not vectorise.
#[inline(always)]
pub(crate) fn whole_part(value: f64, least: f64, most: f64) -> i32 {
    /// Adding it leaves a small whole number of either sign in the lowest bits.
    const SHIFT: f64 = (3u64 << 51) as f64;
    let not_below = if value > least { value } else { least };
    let within = if not_below < most { not_below } else { most };
    (within.trunc() + SHIFT).to_bits() as i32
}

/// One instruction, where `max` also looks for NaN.
#[inline(always)]
pub(crate) fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(crate) fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}
