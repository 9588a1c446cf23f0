//! The steps for one run of pixels, in NEON, which every processor of this kind has.

use std::arch::aarch64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

use super::{Across, HALF_RUN, HalfRun, Run};
use crate::pixels::canvas::rows::RUN;
use crate::pixels::canvas::{Pixel, pixel};

#[inline(always)]
pub(super) fn join([red, green, blue]: [Run; 3]) -> [Pixel; RUN] {
    std::array::from_fn(|x| pixel([red[x], green[x], blue[x]]))
}

/// Three parts of the nearer row, and one of the further.
#[inline(always)]
pub(super) fn mix_rows(near: [u8; HALF_RUN], far: [u8; HALF_RUN]) -> [u16; HALF_RUN] {
    std::array::from_fn(|x| 3 * u16::from(near[x]) + u16::from(far[x]))
}

/// Converts a run that has a byte of each component for each pixel.
#[inline(always)]
pub(super) fn convert_full(samples: [Run; 3]) -> [Run; 3] {
    let samples: [[uint8x8_t; RUN / 8]; 3] = cast(samples);
    let mut channels = samples;
    for eight in 0..RUN / 8 {
        // SAFETY: the processor has NEON.
        let rgb =
            unsafe { to_rgb(samples.map(|own| cast(vmovl_u8(own[eight])))).map(|own| vqmovun_s16(own)) };
        [channels[0][eight], channels[1][eight], channels[2][eight]] = rgb;
    }
    cast(channels)
}

/// Converts a run whose chroma samples each cover two pixels.
#[inline(always)]
pub(super) fn convert_halved(y: Run, [cb, cr]: [&HalfRun; 2], across: Across, ycbcr: bool) -> [Run; 3] {
    let mut channels = [[[0u8; 16]; 2]; 3];
    for (half, y) in cast::<_, [uint16x8_t; 2]>(y).into_iter().enumerate() {
        // SAFETY: the processor has NEON.
        unsafe {
            let [cb, cr] = [upsample(&cb[8 * half..], across), upsample(&cr[8 * half..], across)];
            let even = [cast(vandq_u16(y, vdupq_n_u16(255))), cb[0], cr[0]];
            let odd = [cast(vshrq_n_u16::<8>(y)), cb[1], cr[1]];
            let [even, odd] = if ycbcr { [to_rgb(even), to_rgb(odd)] } else { [even, odd] };
            for (channel, (even, odd)) in channels.iter_mut().zip(even.into_iter().zip(odd)) {
                let pairs = vzip_u8(vqmovun_s16(even), vqmovun_s16(odd));
                channel[half] = cast([pairs.0, pairs.1]);
            }
        }
    }
    cast(channels)
}

/// The chroma of eight even pixels, and of the odd ones after them.
#[inline]
#[target_feature(enable = "neon")]
fn upsample(sums: &[u16], across: Across) -> [int16x8_t; 2] {
    let from = |first: usize| pod_read_unaligned(cast_slice(&sums[first..][..8]));
    let own = from(1);
    let [before, after] = if across.is_smooth { [from(0), from(2)] } else { [own, own] };
    let mix =
        |further, rounding| vshrq_n_s16::<4>(vaddq_s16(vmlaq_n_s16(further, own, 3), vdupq_n_s16(rounding)));
    [mix(before, across.rounding[0]), mix(after, across.rounding[1])]
}

/// Converts 8 pixels of 16-bit numbers, and does not clip them. The factors are explained in `avx2.rs`.
#[inline]
#[target_feature(enable = "neon")]
fn to_rgb([y, cb, cr]: [int16x8_t; 3]) -> [int16x8_t; 3] {
    let cb = vsubq_s16(cb, vdupq_n_s16(128));
    let cr = vsubq_s16(cr, vdupq_n_s16(128));
    let red = vaddq_s16(cr, vqrdmulhq_n_s16(cr, 13173));
    let blue = vaddq_s16(vaddq_s16(cb, cb), vqrdmulhq_n_s16(cb, -7471));
    let low = vmlal_n_s16(vmull_n_s16(vget_low_s16(cb), -22554), vget_low_s16(cr), 18734);
    let high = vmlal_high_n_s16(vmull_high_n_s16(cb, -22554), cr, 18734);
    let green = vsubq_s16(vrshrn_high_n_s32::<16>(vrshrn_n_s32::<16>(low), high), cr);
    [vaddq_s16(y, red), vaddq_s16(y, green), vaddq_s16(y, blue)]
}
