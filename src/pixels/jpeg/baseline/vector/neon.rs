//! Vectors of 128 bits.

use std::arch::aarch64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::choices::{CHOSEN, RANKS, of_row};
use super::{Block, BlockBytes, Simd, instructions};
use crate::pixels::simd::InstructionSet;

#[derive(Clone, Copy)]
pub(crate) struct Neon(());

impl Neon {
    pub(crate) fn new() -> Option<Self> {
        (InstructionSet::current() == InstructionSet::Neon).then_some(Self(()))
    }

    /// A bit for each byte of these, which are all ones or all zeros.
    #[inline(always)]
    fn bits_of(self, [a, b, c, d]: [uint8x16_t; 4]) -> u64 {
        let weights: uint8x16_t = cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 2]);
        // SAFETY: `self` proves that the processor has NEON.
        unsafe {
            let first = vpaddq_u8(vandq_u8(a, weights), vandq_u8(b, weights));
            let second = vpaddq_u8(vandq_u8(c, weights), vandq_u8(d, weights));
            let fours = vpaddq_u8(first, second);
            cast(vget_low_u8(vpaddq_u8(fours, fours)))
        }
    }
}

impl Simd for Neon {
    type Vector = uint32x4_t;
    type Mask = uint32x4_t;
    const WIDTH: usize = 4;

    instructions! {
        add(a, b) = vaddq_u32;
        sub(a, b) = vsubq_u32;
        and(a, b) = vandq_u32;
        and_not(a, b) = |a, b| vbicq_u32(b, a);
        or(a, b) = vorrq_u32;
        min_unsigned(a, b) = vminq_u32;
        max_signed(a, b) = |a, b| cast(vmaxq_s32(cast(a), cast(b)));
        shift_left(a, bits) = |a, bits| vshlq_u32(a, cast(bits));
        shift_right(a, bits) = |a, bits| vshlq_u32(a, vnegq_s32(cast(bits)));
        shift_right_signed(a, bits) = |a, bits| cast(vshlq_s32(cast(a), vnegq_s32(cast(bits))));
        top_bits(a, count) = |a, count| vshlq_u32(a, vsubq_s32(cast(count), vdupq_n_s32(32)));
        join_halves(high, low) = |high, low| vbslq_u32(vdupq_n_u32(0xFFFF), low, high);
        look_up_8(table, indices) = |table, indices| cast(vqtbl1q_u8(cast(table), vandq_u8(cast(indices), vdupq_n_u8(0x8F))));
        is_negative(a) = |a| vcltzq_s32(cast(a));
        has_none(a, bits) = |a, bits| vceqzq_u32(vandq_u32(a, bits));
        select(mask, yes, no) = vbslq_u32;
        add_if(mask, a, b) = |mask, a, b| vaddq_u32(a, vandq_u32(mask, b));
        min_8(a, b) = |a, b| cast(vminq_u8(cast(a), cast(b)));
        add_16(a, b) = |a, b| cast(vaddq_u16(cast(a), cast(b)));
        mul_16(a, b) = |a, b| cast(vmulq_u16(cast(a), cast(b)));
        abs_16(a) = |a| cast(vabsq_s16(cast(a)));
        zip_low_16(a, b) = |a, b| cast(vzip1q_u16(cast(a), cast(b)));
        zip_high_16(a, b) = |a, b| cast(vzip2q_u16(cast(a), cast(b)));
        zip_low_8(a, b) = |a, b| cast(vzip1q_u8(cast(a), cast(b)));
        zip_high_8(a, b) = |a, b| cast(vzip2q_u8(cast(a), cast(b)));
        narrow_to_16(a, b) = |a, b| cast(vqmovn_high_s32(vqmovn_s32(cast(a)), cast(b)));
        narrow_to_8(a, b) = |a, b| cast(vqmovn_high_s16(vqmovn_s16(cast(a)), cast(b)));
        add_8(a, b) = |a, b| cast(vaddq_u8(cast(a), cast(b)));
    }

    #[inline(never)]
    fn apart<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn opaque(self, vector: uint32x4_t) -> uint32x4_t {
        vector
    }

    #[inline(always)]
    fn splat(self, value: u32) -> uint32x4_t {
        cast([value; 4])
    }

    #[inline(always)]
    fn repeat(self, bytes: [u8; 16]) -> uint32x4_t {
        cast(bytes)
    }

    #[inline(always)]
    fn load(self, values: &[u32]) -> uint32x4_t {
        pod_read_unaligned(cast_slice(&values[..4]))
    }

    #[inline(always)]
    fn store(self, vector: uint32x4_t, values: &mut [u32]) {
        cast_slice_mut(&mut values[..4]).copy_from_slice(&cast::<_, [u8; 16]>(vector));
    }

    #[inline(always)]
    fn shift_left_64(self, [high, low]: [uint32x4_t; 2], bits: uint32x4_t) -> [uint32x4_t; 2] {
        [self.or(self.shift_left(high, bits), self.top_bits(low, bits)), self.shift_left(low, bits)]
    }

    #[inline(always)]
    fn count(self, mask: uint32x4_t) -> usize {
        // SAFETY: `self` proves that the processor has NEON.
        unsafe { vaddvq_u32(mask) }.wrapping_neg() as usize
    }

    #[inline(always)]
    fn compress(self, mask: uint32x4_t, a: uint32x4_t) -> uint32x4_t {
        // SAFETY: `self` proves that the processor has NEON.
        unsafe {
            let choice = vaddvq_u32(vandq_u32(mask, cast([1u32, 2, 4, 8])));
            let places = vmovl_u16(vget_low_u16(vmovl_u8(cast(CHOSEN[usize::from(choice as u8)]))));
            // An element's four bytes.
            self.look_up_8(a, vmlaq_n_u32(self.splat(0x0302_0100), places, 0x0404_0404))
        }
    }

    #[inline(always)]
    fn find_ff(self, bytes: &[u8; 64]) -> u64 {
        // SAFETY: `self` proves that the processor has NEON.
        let is_ff = |bytes| unsafe { vceqq_u8(bytes, vdupq_n_u8(0xFF)) };
        self.bits_of(cast::<_, [uint8x16_t; 4]>(*bytes).map(is_ff))
    }

    #[inline(always)]
    fn fetch(self, table: &[u32; 1 << 16], indices: &[u32]) -> uint32x4_t {
        cast([0, 1, 2, 3].map(|lane| table[usize::from(indices[lane] as u16)]))
    }

    #[inline(always)]
    fn fetch_64(self, data: &[u8], offsets: uint32x4_t) -> [uint32x4_t; 2] {
        let last = data.len().checked_sub(8).expect("the data is padded");
        let load =
            |offset: u32| u64::from_be_bytes(pod_read_unaligned(&data[last.min(offset as usize)..][..8]));
        let [first, second]: [uint32x4_t; 2] = cast(cast::<_, [u32; 4]>(offsets).map(load));
        // SAFETY: `self` proves that the processor has NEON.
        unsafe { [vuzp2q_u32(first, second), vuzp1q_u32(first, second)] }
    }

    #[inline(always)]
    fn store_transposed(self, vectors: [uint32x4_t; 8], out: &mut [u32], stride: usize) {
        for (half, &[a, b, c, d]) in vectors.as_chunks().0.iter().enumerate() {
            // SAFETY: `self` proves that the processor has NEON.
            let elements = unsafe {
                let [ac_low, ac_high] = [vzip1q_u32(a, c), vzip2q_u32(a, c)];
                let [bd_low, bd_high] = [vzip1q_u32(b, d), vzip2q_u32(b, d)];
                let low = [vzip1q_u32(ac_low, bd_low), vzip2q_u32(ac_low, bd_low)];
                [low[0], low[1], vzip1q_u32(ac_high, bd_high), vzip2q_u32(ac_high, bd_high)]
            };
            for (n, values) in elements.into_iter().enumerate() {
                self.store(values, &mut out[n * stride + 4 * half..]);
            }
        }
    }

    #[inline(always)]
    fn dot_16(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        let [a, b]: [int16x8_t; 2] = cast([a, b]);
        // SAFETY: `self` proves that the processor has NEON.
        cast(unsafe { vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)) })
    }

    #[inline(always)]
    fn load_rows(self, blocks: &[&Block; 4], row: usize) -> uint32x4_t {
        cast(blocks[0].as_chunks::<8>().0[row])
    }

    #[inline(always)]
    fn store_two_rows(self, rows: uint32x4_t, out: &mut [u8], stride: usize) {
        let [upper, lower]: [[u8; 8]; 2] = cast(rows);
        out[..8].copy_from_slice(&upper);
        out[stride..][..8].copy_from_slice(&lower);
    }

    #[inline(always)]
    fn compact(self, block: &Block, values: &mut BlockBytes) -> Option<u64> {
        let mut rows: [int16x8_t; 8] = cast(*block);
        // SAFETY: `self` proves that the processor has NEON.
        unsafe {
            rows[0] = vsetq_lane_s16::<0>(0, rows[0]);
            let sizes = rows.into_iter().fold(vdupq_n_s16(0), |sizes, row| vorrq_s16(sizes, vabsq_s16(row)));
            if vmaxvq_u16(cast(sizes)) > 127 {
                return None;
            }
            let rows = rows.map(|row| vmovn_s16(row));
            let places = self.bits_of(cast::<_, [uint8x16_t; 4]>(rows).map(|bytes| vtstq_u8(bytes, bytes)));
            for (row, bytes) in rows.into_iter().enumerate() {
                let (choice, above) = of_row(places, row);
                let chosen: [u8; 8] = cast(vtbl1_s8(bytes, cast(CHOSEN[choice])));
                values[above..above + 8].copy_from_slice(&chosen);
            }
            Some(places)
        }
    }

    #[inline(always)]
    fn expand(self, places: u64, values: &BlockBytes, block: &mut Block) {
        for (row, out) in block.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let (choice, above) = of_row(places, row);
            let bytes = pod_read_unaligned(&values[above..above + 8]);
            // SAFETY: `self` proves that the processor has NEON.
            *out = cast(unsafe { vmovl_s8(vtbl1_s8(bytes, cast(RANKS[choice]))) });
        }
    }
}
