//! The steps in AVX-512, where a vector is one register and a shuffle reaches all of its 64 bytes.

use std::arch::x86_64::*;
use std::mem::transmute;

use bytemuck::cast;

use super::steps::{INTO_PAIRS, LANES, Lanes, Steps, Window};

#[derive(Clone, Copy)]
pub(super) struct Avx512(());

impl Avx512 {
    #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni")]
    pub(super) fn new() -> Self {
        Self(())
    }
}

type Vector = __m512i;

impl Steps for Avx512 {
    type Vector = Vector;

    const WINDOW: Window = Window { len: 64, lanes: 16 };
    const NEAR_WINDOW: Window = Window { len: 32, lanes: 16 };

    #[inline(always)]
    fn compile(self, work: impl FnOnce()) {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni")]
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
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_set1_epi32(value) }
    }

    #[inline(always)]
    fn channel(self, pixels: Vector, colour: usize) -> Vector {
        let shifted = self.shift(pixels, self.splat(8 * colour as i32));
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_and_si512(shifted, _mm512_set1_epi32(255)) }
    }

    #[inline(always)]
    fn interleave(self, upper: &[u8; LANES], lower: &[u8; LANES]) -> Vector {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let [upper, lower] = [_mm512_cvtepu8_epi32(cast(*upper)), _mm512_cvtepu8_epi32(cast(*lower))];
            _mm512_or_si512(upper, _mm512_slli_epi32::<16>(lower))
        }
    }

    #[inline(always)]
    unsafe fn pick_pairs(self, row: *const u8, windows: [u32; 4], near: bool, places: Vector) -> Vector {
        const LOWER_BYTES: __mmask64 = 0x5555_5555_5555_5555;
        // SAFETY: `self` proves AVX-512, and the caller vouches for the window.
        unsafe {
            let first = row.add(windows[0] as usize);
            let window = if near {
                _mm512_zextsi256_si512(_mm256_loadu_si256(first.cast()))
            } else {
                _mm512_loadu_si512(first.cast())
            };
            _mm512_maskz_permutexvar_epi8(LOWER_BYTES, places, window)
        }
    }

    #[inline(always)]
    unsafe fn pick_eights(self, row: *const u8, [a, b, c, d]: [u32; 4]) -> Vector {
        // SAFETY: `self` proves AVX-512, and the caller vouches for the starts.
        unsafe {
            let eight = |start: u32| row.add(start as usize).cast::<i64>().read_unaligned();
            _mm512_cvtepu8_epi16(_mm256_setr_epi64x(eight(a), eight(b), eight(c), eight(d)))
        }
    }

    #[inline(always)]
    fn add_products(self, sums: Vector, pairs: Vector, weights: Vector) -> Vector {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_dpwssd_epi32(sums, pairs, weights) }
    }

    #[inline(always)]
    fn add_fours(self, [a, b, c, d]: [Vector; 4]) -> Vector {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let ab = _mm512_add_epi32(_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
            let cd = _mm512_add_epi32(_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
            _mm512_add_epi32(_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd))
        }
    }

    #[inline(always)]
    fn shift(self, sums: Vector, bits: Vector) -> Vector {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_srav_epi32(sums, bits) }
    }

    #[inline(always)]
    fn to_pairs(self, upper: Vector, lower: Vector) -> Vector {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let not_negative = _mm512_packus_epi32(upper, lower);
            let clipped = _mm512_min_epu16(not_negative, _mm512_set1_epi16(255));
            _mm512_shuffle_epi8(clipped, _mm512_broadcast_i32x4(cast(INTO_PAIRS)))
        }
    }

    #[inline(always)]
    fn to_bytes(self, levels: Vector) -> __m128i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cvtusepi32_epi8(_mm512_max_epi32(levels, _mm512_setzero_si512())) }
    }

    #[inline(always)]
    fn to_floats(self, levels: Vector, scale: f32, bias: f32) -> Vector {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let not_negative = _mm512_max_epi32(levels, _mm512_setzero_si512());
            let clipped = _mm512_min_epi32(not_negative, _mm512_set1_epi32(255));
            let scaled = _mm512_mul_ps(_mm512_cvtepi32_ps(clipped), _mm512_set1_ps(scale));
            _mm512_castps_si512(_mm512_add_ps(scaled, _mm512_set1_ps(bias)))
        }
    }

    #[inline(always)]
    fn to_f16(self, floats: Vector) -> __m256i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm512_castsi512_ps(floats)) }
    }

    #[inline(always)]
    fn to_bf16(self, floats: Vector) -> __m256i {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let is_odd = _mm512_and_si512(_mm512_srli_epi32::<16>(floats), _mm512_set1_epi32(1));
            let rounding = _mm512_add_epi32(is_odd, _mm512_set1_epi32(0x7FFF));
            _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(_mm512_add_epi32(floats, rounding)))
        }
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut Lanes, vector: Vector) {
        // SAFETY: `self` proves AVX-512, and the caller vouches for the memory and the fence.
        unsafe { _mm512_stream_si512(to.cast(), vector) }
    }
}
