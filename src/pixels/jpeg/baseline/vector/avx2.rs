//! Vectors of 256 bits.

use std::arch::asm;
use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::choices::{CHOSEN, RANKS, of_row};
use super::{Block, BlockBytes, Simd, instructions};
use crate::pixels::simd::InstructionSet;

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn new() -> Option<Self> {
        (InstructionSet::current() != InstructionSet::Plain).then_some(Self(()))
    }
}

impl Simd for Avx2 {
    type Vector = __m256i;
    type Mask = __m256;
    const WIDTH: usize = 8;

    instructions! {
        opaque(vector) = hide;
        add(a, b) = _mm256_add_epi32;
        sub(a, b) = _mm256_sub_epi32;
        and(a, b) = _mm256_and_si256;
        and_not(a, b) = _mm256_andnot_si256;
        or(a, b) = _mm256_or_si256;
        min_unsigned(a, b) = _mm256_min_epu32;
        max_signed(a, b) = _mm256_max_epi32;
        shift_left(a, bits) = _mm256_sllv_epi32;
        shift_right(a, bits) = _mm256_srlv_epi32;
        shift_right_signed(a, bits) = _mm256_srav_epi32;
        join_halves(high, low) = _mm256_blend_epi16::<0b0101_0101>;
        look_up_8(table, indices) = _mm256_shuffle_epi8;
        min_8(a, b) = _mm256_min_epu8;
        add_16(a, b) = _mm256_add_epi16;
        mul_16(a, b) = _mm256_mullo_epi16;
        abs_16(a) = _mm256_abs_epi16;
        dot_16(a, b) = _mm256_madd_epi16;
        zip_low_16(a, b) = _mm256_unpacklo_epi16;
        zip_high_16(a, b) = _mm256_unpackhi_epi16;
        zip_low_8(a, b) = _mm256_unpacklo_epi8;
        zip_high_8(a, b) = _mm256_unpackhi_epi8;
        narrow_to_16(a, b) = _mm256_packs_epi32;
        narrow_to_8(a, b) = _mm256_packs_epi16;
        add_8(a, b) = _mm256_add_epi8;
    }

    #[inline(always)]
    fn apart<T>(self, work: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "avx2,bmi1,bmi2,movbe,popcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe { with_avx2(work) }
    }

    #[inline(always)]
    fn splat(self, value: u32) -> __m256i {
        cast([value; 8])
    }

    #[inline(always)]
    fn repeat(self, bytes: [u8; 16]) -> __m256i {
        cast([bytes; 2])
    }

    #[inline(always)]
    fn load(self, values: &[u32]) -> __m256i {
        pod_read_unaligned(cast_slice(&values[..8]))
    }

    #[inline(always)]
    fn store(self, vector: __m256i, values: &mut [u32]) {
        cast_slice_mut(&mut values[..8]).copy_from_slice(&cast::<_, [u8; 32]>(vector));
    }

    #[inline(always)]
    fn shift_left_64(self, [high, low]: [__m256i; 2], bits: __m256i) -> [__m256i; 2] {
        [self.or(self.shift_left(high, bits), self.top_bits(low, bits)), self.shift_left(low, bits)]
    }

    #[inline(always)]
    fn top_bits(self, a: __m256i, count: __m256i) -> __m256i {
        self.shift_right(a, self.sub(self.splat(32), count))
    }

    #[inline(always)]
    fn is_negative(self, a: __m256i) -> __m256 {
        cast(self.shift_right_signed(a, self.splat(31)))
    }

    #[inline(always)]
    fn has_none(self, a: __m256i, bits: __m256i) -> __m256 {
        // SAFETY: `self` proves that the processor has AVX2.
        cast(unsafe { _mm256_cmpeq_epi32(self.and(a, bits), self.splat(0)) })
    }

    #[inline(always)]
    fn select(self, mask: __m256, yes: __m256i, no: __m256i) -> __m256i {
        // SAFETY: `self` proves that the processor has AVX2.
        cast(unsafe { _mm256_blendv_ps(cast(no), cast(yes), mask) })
    }

    #[inline(always)]
    fn add_if(self, mask: __m256, a: __m256i, b: __m256i) -> __m256i {
        self.add(a, self.and(cast(mask), b))
    }

    #[inline(always)]
    fn count(self, mask: __m256) -> usize {
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe { _mm256_movemask_ps(mask) }.count_ones() as usize
    }

    #[inline(always)]
    fn compress(self, mask: __m256, a: __m256i) -> __m256i {
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe {
            let places = CHOSEN[usize::from(_mm256_movemask_ps(mask) as u8)];
            _mm256_permutevar8x32_epi32(a, _mm256_cvtepu8_epi32(cast([places, [0; 8]])))
        }
    }

    #[inline(always)]
    fn find_ff(self, bytes: &[u8; 64]) -> u64 {
        let [lower, upper]: [__m256i; 2] = cast(*bytes);
        // SAFETY: `self` proves that the processor has AVX2.
        let lower = unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(lower, self.splat(u32::MAX))) };
        // SAFETY: `self` proves that the processor has AVX2.
        let upper = unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(upper, self.splat(u32::MAX))) };
        cast([lower, upper])
    }

    #[inline(always)]
    fn fetch(self, table: &[u32; 1 << 16], indices: &[u32]) -> __m256i {
        let mut entries = [self.splat(0); 8];
        for (entry, index) in entries.iter_mut().zip(&indices[..8]) {
            *entry = self.opaque(self.splat(table[usize::from(load_index(index))]));
        }
        let [a, b, c, d, e, f, g, h] = entries;
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe {
            let ab = _mm256_blend_epi32::<0b1010_1010>(a, b);
            let cd = _mm256_blend_epi32::<0b1010_1010>(c, d);
            let ef = _mm256_blend_epi32::<0b1010_1010>(e, f);
            let gh = _mm256_blend_epi32::<0b1010_1010>(g, h);
            let abcd = _mm256_blend_epi32::<0b1100_1100>(ab, cd);
            let efgh = _mm256_blend_epi32::<0b1100_1100>(ef, gh);
            _mm256_blend_epi32::<0b1111_0000>(abcd, efgh)
        }
    }

    #[inline(always)]
    fn fetch_64(self, data: &[u8], offsets: __m256i) -> [__m256i; 2] {
        let last = data.len().checked_sub(8).expect("the data is padded");
        let mut within = [0; 8];
        self.store(self.min_unsigned(offsets, self.splat(last as u32)), &mut within);
        let mut loaded = [self.splat(0); 8];
        for (loaded, offset) in loaded.iter_mut().zip(&within) {
            // SAFETY: eight bytes follow the last offset. The volatile read has the reason of `load_index`.
            let bytes = unsafe {
                data.as_ptr().add(std::ptr::read_volatile(offset) as usize).cast::<u64>().read_unaligned()
            };
            *loaded = self.opaque(cast([bytes; 4]));
        }
        let [a, b, c, d, e, f, g, h] = loaded;
        let to_big_endian = self.repeat([3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12]);
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe {
            let ab = _mm256_blend_epi32::<0b1100_1100>(a, b);
            let cd = _mm256_blend_epi32::<0b1100_1100>(c, d);
            let ef = _mm256_blend_epi32::<0b1100_1100>(e, f);
            let gh = _mm256_blend_epi32::<0b1100_1100>(g, h);
            let abef = cast(_mm256_blend_epi32::<0b1111_0000>(ab, ef));
            let cdgh = cast(_mm256_blend_epi32::<0b1111_0000>(cd, gh));
            let upper = self.opaque(cast(_mm256_shuffle_ps::<0b10_00_10_00>(abef, cdgh)));
            let lower = self.opaque(cast(_mm256_shuffle_ps::<0b11_01_11_01>(abef, cdgh)));
            [self.look_up_8(upper, to_big_endian), self.look_up_8(lower, to_big_endian)]
        }
    }

    #[inline(always)]
    fn store_transposed(self, vectors: [__m256i; 8], out: &mut [u32], stride: usize) {
        let out = &mut out[..7 * stride + 8];
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe {
            let mut fours = vectors;
            for half in [0, 4] {
                let [a, b, c, d] = [vectors[half], vectors[half + 1], vectors[half + 2], vectors[half + 3]];
                let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
                fours[half] = _mm256_unpacklo_epi64(ab_low, cd_low);
                fours[half + 1] = _mm256_unpackhi_epi64(ab_low, cd_low);
                fours[half + 2] = _mm256_unpacklo_epi64(ab_high, cd_high);
                fours[half + 3] = _mm256_unpackhi_epi64(ab_high, cd_high);
            }
            for n in 0..4 {
                let (first, second) = (fours[n], fours[n + 4]);
                self.store(_mm256_permute2x128_si256::<0x20>(first, second), &mut out[n * stride..]);
                self.store(_mm256_permute2x128_si256::<0x31>(first, second), &mut out[(n + 4) * stride..]);
            }
        }
    }

    #[inline(always)]
    fn load_rows(self, blocks: &[&Block; 4], row: usize) -> __m256i {
        let of = |block: &Block| cast(block.as_chunks::<8>().0[row]);
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe { _mm256_set_m128i(of(blocks[1]), of(blocks[0])) }
    }

    #[inline(always)]
    fn store_two_rows(self, rows: __m256i, out: &mut [u8], stride: usize) {
        // SAFETY: `self` proves that the processor has AVX2.
        let [upper, lower]: [[u8; 16]; 2] = cast(unsafe { _mm256_permute4x64_epi64::<0b11_01_10_00>(rows) });
        out[..16].copy_from_slice(&upper);
        out[stride..][..16].copy_from_slice(&lower);
    }

    #[inline(always)]
    fn compact(self, block: &Block, values: &mut BlockBytes) -> Option<u64> {
        let [first, b, c, d]: [__m256i; 4] = cast(*block);
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe {
            let a = _mm256_insert_epi16::<0>(first, 0);
            let sizes =
                self.or(self.or(self.abs_16(a), self.abs_16(b)), self.or(self.abs_16(c), self.abs_16(d)));
            if _mm256_testz_si256(sizes, _mm256_set1_epi16(!127)) == 0 {
                return None;
            }
            let upper = _mm256_permute4x64_epi64::<0b11_01_10_00>(self.narrow_to_8(a, b));
            let lower = _mm256_permute4x64_epi64::<0b11_01_10_00>(self.narrow_to_8(c, d));
            let upper_zeros = _mm256_movemask_epi8(_mm256_cmpeq_epi8(upper, self.splat(0)));
            let lower_zeros = _mm256_movemask_epi8(_mm256_cmpeq_epi8(lower, self.splat(0)));
            let places = !cast::<_, u64>([upper_zeros, lower_zeros]);
            for (row, bytes) in cast::<_, [[u8; 8]; 8]>([upper, lower]).into_iter().enumerate() {
                let (choice, above) = of_row(places, row);
                let chosen = _mm_shuffle_epi8(cast([bytes, [0; 8]]), cast([CHOSEN[choice], [0; 8]]));
                values[above..above + 8].copy_from_slice(&_mm_cvtsi128_si64(chosen).to_le_bytes());
            }
            Some(places)
        }
    }

    #[inline(always)]
    fn expand(self, places: u64, values: &BlockBytes, block: &mut Block) {
        for (row, out) in block.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let (choice, above) = of_row(places, row);
            let bytes: [u8; 8] = pod_read_unaligned(&values[above..above + 8]);
            // SAFETY: `self` proves that the processor has AVX2.
            *out = cast(unsafe {
                _mm_cvtepi8_epi16(_mm_shuffle_epi8(cast([bytes, [0; 8]]), cast([RANKS[choice], [0; 8]])))
            });
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn hide(mut vector: __m256i) -> __m256i {
    // SAFETY: it is no instruction.
    unsafe { asm!("/* {0} */", inout(ymm_reg) vector, options(pure, nomem, nostack, preserves_flags)) };
    vector
}

/// The low 16 bits. The compiler would take them out of the vector that was stored there, which is slower.
#[inline(always)]
fn load_index(index: &u32) -> u16 {
    // SAFETY: they are the first half of a valid `u32`.
    unsafe { std::ptr::from_ref(index).cast::<u16>().read_volatile() }
}
