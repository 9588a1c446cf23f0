//! The two passes in NEON. They give the same bytes as the plain ones in `kernel`.

use std::arch::aarch64::*;

use super::kernel::Kernel;
use crate::pixels::canvas::Pixel;

/// The pixels in a vector.
const LANES: usize = 4;

/// For each of four pixels, the sums of its channels.
type Accumulators = [int32x4_t; LANES];

/// The channels of two pixels.
#[inline]
#[target_feature(enable = "neon")]
fn widen(pixels: [Pixel; 2]) -> int16x8_t {
    vreinterpretq_s16_u16(vmovl_u8(bytemuck::cast(pixels)))
}

#[inline]
#[target_feature(enable = "neon")]
fn round(kernel: &Kernel, sums: Accumulators) -> [Pixel; LANES] {
    let shift = vdupq_n_s32(-(kernel.bits as i32));
    let narrow = |sum| vqmovn_s32(vshlq_s32(sum, shift));
    let first = vqmovun_s16(vcombine_s16(narrow(sums[0]), narrow(sums[1])));
    let second = vqmovun_s16(vcombine_s16(narrow(sums[2]), narrow(sums[3])));
    bytemuck::cast([first, second])
}

/// The starts of blocks of 4 that cover `0..len`, where the last may overlap the one before.
fn blocks(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(LANES)).map(move |block| (block * LANES).min(len - LANES))
}

/// Takes four rows at once, since they have the same weights.
#[target_feature(enable = "neon")]
pub(super) fn across(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    let height = source.len() / width;
    let out_width = kernel.starts.len();
    if height < LANES {
        return super::kernel::across(kernel, source, width, out);
    }
    for y in blocks(height) {
        for x in 0..out_width {
            let (start, weights) = kernel.run(x);
            let windows: [&[Pixel]; LANES] =
                std::array::from_fn(|row| &source[(y + row) * width + start..][..weights.len()]);
            let mut sums = [vdupq_n_s32(kernel.half()); LANES];
            let (pairs, odd) = weights.as_chunks::<2>();
            for (pair, &[left, right]) in pairs.iter().enumerate() {
                for (sum, window) in sums.iter_mut().zip(windows) {
                    let channels = widen(window.as_chunks().0[pair]);
                    *sum = vmlal_n_s16(*sum, vget_low_s16(channels), left);
                    *sum = vmlal_high_n_s16(*sum, channels, right);
                }
            }
            if let [last] = *odd {
                for (sum, window) in sums.iter_mut().zip(windows) {
                    let channels = widen([window[weights.len() - 1], 0]);
                    *sum = vmlal_n_s16(*sum, vget_low_s16(channels), last);
                }
            }
            for (row, pixel) in round(kernel, sums).into_iter().enumerate() {
                out[(y + row) * out_width + x] = pixel;
            }
        }
    }
}

#[target_feature(enable = "neon")]
pub(super) fn down(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    if width < LANES {
        return super::kernel::down(kernel, source, width, out);
    }
    for (y, to) in out.chunks_exact_mut(width).enumerate() {
        let (start, weights) = kernel.run(y);
        for x in blocks(width) {
            let mut sums = [vdupq_n_s32(kernel.half()); LANES];
            for (row, &weight) in (start..).zip(weights) {
                let pairs = source[row * width + x..][..LANES].as_chunks().0;
                for (sums, &pair) in sums.as_chunks_mut::<2>().0.iter_mut().zip(pairs) {
                    let channels = widen(pair);
                    sums[0] = vmlal_n_s16(sums[0], vget_low_s16(channels), weight);
                    sums[1] = vmlal_high_n_s16(sums[1], channels, weight);
                }
            }
            to[x..x + LANES].copy_from_slice(&round(kernel, sums));
        }
    }
}
