//! The steps in AVX2, where a vector takes two registers and a shuffle reaches 16 bytes.

use std::arch::x86_64::*;
use std::mem::transmute;

use bytemuck::cast;

use super::steps::{INTO_PAIRS, LANES, Lanes, Steps, Window};

#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    #[target_feature(enable = "avx2,f16c")]
    pub(super) fn new() -> Self {
        Self(())
    }
}

type Vector = [__m256i; 2];

#[inline(always)]
fn halves(half: impl Fn(usize) -> __m256i) -> Vector {
    [half(0), half(1)]
}

impl Steps for Avx2 {
    type Vector = Vector;

    const WINDOW: Window = Window { len: 16, lanes: 4 };
    const NEAR_WINDOW: Window = Window { len: 16, lanes: 8 };

    #[inline(always)]
    fn compile(self, work: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx2,f16c")]
        fn compiled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves these features.
        unsafe { compiled(work) }
    }

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> Vector {
        // SAFETY: both types are 64 bytes of any value.
        unsafe { transmute::<Lanes, Vector>(*lanes) }
    }

    #[inline(always)]
    fn lanes(self, vector: Vector) -> Lanes {
        // SAFETY: both types are 64 bytes of any value.
        unsafe { transmute::<Vector, Lanes>(vector) }
    }

    #[inline(always)]
    fn splat(self, value: i32) -> Vector {
        // SAFETY: `self` proves AVX2.
        unsafe { [_mm256_set1_epi32(value); 2] }
    }

    #[inline(always)]
    fn channel(self, pixels: Vector, colour: usize) -> Vector {
        let shifted = self.shift(pixels, self.splat(8 * colour as i32));
        // SAFETY: `self` proves AVX2.
        halves(|i| unsafe { _mm256_and_si256(shifted[i], _mm256_set1_epi32(255)) })
    }

    #[inline(always)]
    fn interleave(self, upper: &[u8; LANES], lower: &[u8; LANES]) -> Vector {
        let [upper, lower] = [cast(*upper), cast(*lower)];
        // SAFETY: `self` proves AVX2.
        unsafe {
            [
                _mm256_cvtepu8_epi16(_mm_unpacklo_epi8(upper, lower)),
                _mm256_cvtepu8_epi16(_mm_unpackhi_epi8(upper, lower)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn pick_pairs(self, row: *const u8, windows: [u32; 4], near: bool, places: Vector) -> Vector {
        // SAFETY: `self` proves AVX2, and the caller vouches for the windows.
        halves(|i| unsafe {
            let low = row.add(windows[2 * i] as usize);
            let high = if near { low } else { row.add(windows[2 * i + 1] as usize) };
            let samples = _mm256_loadu2_m128i(high.cast(), low.cast());
            _mm256_shuffle_epi8(samples, places[i])
        })
    }

    #[inline(always)]
    unsafe fn pick_eights(self, row: *const u8, starts: [u32; 4]) -> Vector {
        // SAFETY: `self` proves AVX2, and the caller vouches for the starts.
        halves(|i| unsafe {
            let low = row.add(starts[2 * i] as usize);
            let high = row.add(starts[2 * i + 1] as usize);
            _mm256_unpacklo_epi8(_mm256_loadu2_m128i(high.cast(), low.cast()), _mm256_setzero_si256())
        })
    }

    #[inline(always)]
    fn add_products(self, sums: Vector, pairs: Vector, weights: Vector) -> Vector {
        // SAFETY: `self` proves AVX2.
        halves(|i| unsafe { _mm256_add_epi32(sums[i], _mm256_madd_epi16(pairs[i], weights[i])) })
    }

    #[inline(always)]
    fn add_fours(self, [a, b, c, d]: [Vector; 4]) -> Vector {
        // SAFETY: `self` proves AVX2.
        halves(|i| unsafe {
            let ab = _mm256_add_epi32(_mm256_unpacklo_epi32(a[i], b[i]), _mm256_unpackhi_epi32(a[i], b[i]));
            let cd = _mm256_add_epi32(_mm256_unpacklo_epi32(c[i], d[i]), _mm256_unpackhi_epi32(c[i], d[i]));
            _mm256_add_epi32(_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd))
        })
    }

    #[inline(always)]
    fn shift(self, sums: Vector, bits: Vector) -> Vector {
        // SAFETY: `self` proves AVX2.
        halves(|i| unsafe { _mm256_srav_epi32(sums[i], bits[i]) })
    }

    #[inline(always)]
    fn to_pairs(self, upper: Vector, lower: Vector) -> Vector {
        // SAFETY: `self` proves AVX2.
        halves(|i| unsafe {
            let not_negative = _mm256_packus_epi32(upper[i], lower[i]);
            let clipped = _mm256_min_epu16(not_negative, _mm256_set1_epi16(255));
            _mm256_shuffle_epi8(clipped, cast([INTO_PAIRS; 2]))
        })
    }

    #[inline(always)]
    fn to_bytes(self, [low, high]: Vector) -> __m128i {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let words = _mm256_packs_epi32(low, high);
            let bytes = _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
            _mm_shuffle_epi32::<0b11_01_10_00>(bytes)
        }
    }

    #[inline(always)]
    fn to_floats(self, levels: Vector, scale: f32, bias: f32) -> Vector {
        // SAFETY: `self` proves AVX2.
        halves(|i| unsafe {
            let not_negative = _mm256_max_epi32(levels[i], _mm256_setzero_si256());
            let clipped = _mm256_min_epi32(not_negative, _mm256_set1_epi32(255));
            let scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(clipped), _mm256_set1_ps(scale));
            _mm256_castps_si256(_mm256_add_ps(scaled, _mm256_set1_ps(bias)))
        })
    }

    #[inline(always)]
    fn to_f16(self, [low, high]: Vector) -> __m256i {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe {
            let low = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(low));
            let high = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(high));
            _mm256_set_m128i(high, low)
        }
    }

    #[inline(always)]
    fn to_bf16(self, floats: Vector) -> __m256i {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let [low, high] = halves(|i| {
                let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(floats[i]), _mm256_set1_epi32(1));
                let rounding = _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7FFF));
                _mm256_srli_epi32::<16>(_mm256_add_epi32(floats[i], rounding))
            });
            _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(low, high))
        }
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut Lanes, [low, high]: Vector) {
        // SAFETY: `self` proves AVX2, and the caller vouches for the memory and the fence.
        unsafe {
            _mm256_stream_si256(to.cast(), low);
            _mm256_stream_si256(to.cast::<__m256i>().add(1), high);
        }
    }
}
