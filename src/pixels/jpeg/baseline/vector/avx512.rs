//! Vectors of 512 bits.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Avx2, Block, BlockBytes, Simd, instructions};
use crate::pixels::simd::InstructionSet;

#[derive(Clone, Copy)]
pub(crate) struct Avx512 {
    halves: Avx2,
}

impl Avx512 {
    pub(crate) fn new() -> Option<Self> {
        let halves = Avx2::new()?;
        (InstructionSet::current() == InstructionSet::Avx512).then_some(Self { halves })
    }

    #[inline(always)]
    fn join(self, lower: __m256i, upper: __m256i) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_inserti64x4::<1>(_mm512_castsi256_si512(lower), upper) }
    }

    #[inline(always)]
    fn split(self, vector: __m512i) -> [__m256i; 2] {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { [_mm512_castsi512_si256(vector), _mm512_extracti64x4_epi64::<1>(vector)] }
    }
}

impl Simd for Avx512 {
    type Vector = __m512i;
    type Mask = __mmask16;
    const WIDTH: usize = 16;

    instructions! {
        add(a, b) = _mm512_add_epi32;
        sub(a, b) = _mm512_sub_epi32;
        and(a, b) = _mm512_and_si512;
        and_not(a, b) = _mm512_andnot_si512;
        or(a, b) = _mm512_or_si512;
        min_unsigned(a, b) = _mm512_min_epu32;
        max_signed(a, b) = _mm512_max_epi32;
        shift_left(a, bits) = _mm512_sllv_epi32;
        shift_right(a, bits) = _mm512_srlv_epi32;
        shift_right_signed(a, bits) = _mm512_srav_epi32;
        look_up_8(table, indices) = _mm512_shuffle_epi8;
        min_8(a, b) = _mm512_min_epu8;
        add_16(a, b) = _mm512_add_epi16;
        mul_16(a, b) = _mm512_mullo_epi16;
        abs_16(a) = _mm512_abs_epi16;
        dot_16(a, b) = _mm512_madd_epi16;
        zip_low_16(a, b) = _mm512_unpacklo_epi16;
        zip_high_16(a, b) = _mm512_unpackhi_epi16;
        zip_low_8(a, b) = _mm512_unpacklo_epi8;
        zip_high_8(a, b) = _mm512_unpackhi_epi8;
        narrow_to_16(a, b) = _mm512_packs_epi32;
        narrow_to_8(a, b) = _mm512_packs_epi16;
        add_8(a, b) = _mm512_add_epi8;
    }

    #[inline(always)]
    fn apart<T>(self, work: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(
            enable = "avx2,bmi1,bmi2,movbe,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi2"
        )]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { with_avx512(work) }
    }

    #[inline(always)]
    fn opaque(self, vector: __m512i) -> __m512i {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn hide(mut vector: __m512i) -> __m512i {
            // SAFETY: it is no instruction.
            unsafe {
                std::arch::asm!("/* {0} */", inout(zmm_reg) vector, options(pure, nomem, nostack, preserves_flags))
            };
            vector
        }
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { hide(vector) }
    }

    #[inline(always)]
    fn splat(self, value: u32) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_set1_epi32(value as i32) }
    }

    #[inline(always)]
    fn repeat(self, bytes: [u8; 16]) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_broadcast_i32x4(cast(bytes)) }
    }

    #[inline(always)]
    fn load(self, values: &[u32]) -> __m512i {
        // SAFETY: the slice has a vector's length.
        unsafe { _mm512_loadu_si512(values[..16].as_ptr().cast()) }
    }

    #[inline(always)]
    fn store(self, vector: __m512i, values: &mut [u32]) {
        // SAFETY: the slice has a vector's length.
        unsafe { _mm512_storeu_si512(values[..16].as_mut_ptr().cast(), vector) }
    }

    #[inline(always)]
    fn shift_left_64(self, [high, low]: [__m512i; 2], bits: __m512i) -> [__m512i; 2] {
        // SAFETY: `self` proves that the processor has AVX-512.
        [unsafe { _mm512_shldv_epi32(high, low, bits) }, self.shift_left(low, bits)]
    }

    #[inline(always)]
    fn top_bits(self, a: __m512i, count: __m512i) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_shldv_epi32(self.splat(0), a, count) }
    }

    #[inline(always)]
    fn join_halves(self, high: __m512i, low: __m512i) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_mask_blend_epi16(0x5555_5555, high, low) }
    }

    #[inline(always)]
    fn is_negative(self, a: __m512i) -> __mmask16 {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_movepi32_mask(a) }
    }

    #[inline(always)]
    fn has_none(self, a: __m512i, bits: __m512i) -> __mmask16 {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_testn_epi32_mask(a, bits) }
    }

    #[inline(always)]
    fn select(self, mask: __mmask16, yes: __m512i, no: __m512i) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_mask_blend_epi32(mask, no, yes) }
    }

    #[inline(always)]
    fn add_if(self, mask: __mmask16, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_mask_add_epi32(a, mask, a, b) }
    }

    #[inline(always)]
    fn count(self, mask: __mmask16) -> usize {
        mask.count_ones() as usize
    }

    #[inline(always)]
    fn compress(self, mask: __mmask16, a: __m512i) -> __m512i {
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe { _mm512_mask_compress_epi32(a, mask, a) }
    }

    #[inline(always)]
    fn find_ff(self, bytes: &[u8; 64]) -> u64 {
        // SAFETY: the array has a vector's length.
        unsafe { _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(bytes.as_ptr().cast()), self.splat(u32::MAX)) }
    }

    #[inline(always)]
    fn fetch(self, table: &[u32; 1 << 16], indices: &[u32]) -> __m512i {
        self.join(self.halves.fetch(table, indices), self.halves.fetch(table, &indices[8..]))
    }

    #[inline(always)]
    fn fetch_64(self, data: &[u8], offsets: __m512i) -> [__m512i; 2] {
        let [first, second] = self.split(offsets);
        let first = self.halves.fetch_64(data, first);
        let second = self.halves.fetch_64(data, second);
        [self.join(first[0], second[0]), self.join(first[1], second[1])]
    }

    #[inline(always)]
    fn store_transposed(self, vectors: [__m512i; 8], out: &mut [u32], stride: usize) {
        let out = &mut out[..15 * stride + 8];
        // SAFETY: `self` proves that the processor has AVX-512.
        unsafe {
            let mut fours = vectors;
            for half in [0, 4] {
                let [a, b, c, d] = [vectors[half], vectors[half + 1], vectors[half + 2], vectors[half + 3]];
                let (ab_low, ab_high) = (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
                let (cd_low, cd_high) = (_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
                fours[half] = _mm512_unpacklo_epi64(ab_low, cd_low);
                fours[half + 1] = _mm512_unpackhi_epi64(ab_low, cd_low);
                fours[half + 2] = _mm512_unpacklo_epi64(ab_high, cd_high);
                fours[half + 3] = _mm512_unpackhi_epi64(ab_high, cd_high);
            }
            let of_lower_half = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);
            let of_upper_half = _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15);
            for (first, order) in [(0, of_lower_half), (8, of_upper_half)] {
                for n in 0..4 {
                    let [lower, upper] = self.split(_mm512_permutex2var_epi64(fours[n], order, fours[n + 4]));
                    self.halves.store(lower, &mut out[(first + n) * stride..]);
                    self.halves.store(upper, &mut out[(first + n + 4) * stride..]);
                }
            }
        }
    }

    #[inline(always)]
    fn load_rows(self, &[a, b, c, d]: &[&Block; 4], row: usize) -> __m512i {
        self.join(self.halves.load_rows(&[a, b, a, b], row), self.halves.load_rows(&[c, d, c, d], row))
    }

    #[inline(always)]
    fn store_two_rows(self, rows: __m512i, out: &mut [u8], stride: usize) {
        // SAFETY: `self` proves that the processor has AVX-512.
        let rows = unsafe { _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), rows) };
        let [upper, lower]: [[u8; 32]; 2] = cast(self.split(rows));
        out[..32].copy_from_slice(&upper);
        out[stride..][..32].copy_from_slice(&lower);
    }

    #[inline(always)]
    fn compact(self, block: &Block, values: &mut BlockBytes) -> Option<u64> {
        // SAFETY: `self` proves that the processor has AVX-512, and a block is two vectors.
        unsafe {
            let upper = _mm512_maskz_loadu_epi16(!1, block.as_ptr());
            let lower = _mm512_loadu_epi16(block[32..].as_ptr());
            let sizes = self.or(self.abs_16(upper), self.abs_16(lower));
            if _mm512_test_epi16_mask(sizes, _mm512_set1_epi16(!127)) != 0 {
                return None;
            }
            let in_order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
            let bytes = _mm512_permutexvar_epi64(in_order, self.narrow_to_8(upper, lower));
            let places = _mm512_test_epi8_mask(bytes, bytes);
            _mm512_storeu_si512(values.as_mut_ptr().cast(), _mm512_mask_compress_epi8(bytes, places, bytes));
            Some(places)
        }
    }

    #[inline(always)]
    fn expand(self, places: u64, values: &BlockBytes, block: &mut Block) {
        // SAFETY: `self` proves that the processor has AVX-512. The values are one vector, and a block is two.
        unsafe {
            let bytes =
                _mm512_maskz_expand_epi8(places, self.opaque(_mm512_loadu_si512(values.as_ptr().cast())));
            let [upper, lower] = self.split(bytes);
            _mm512_storeu_epi16(block.as_mut_ptr(), _mm512_cvtepi8_epi16(upper));
            _mm512_storeu_epi16(block[32..].as_mut_ptr(), _mm512_cvtepi8_epi16(lower));
        }
    }
}
