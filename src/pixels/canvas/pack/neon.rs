//! Three channels of bytes or floats in NEON, whose loads and stores split and join channels by themselves.

use std::arch::aarch64::*;

use tch::Kind;

use crate::pixels::canvas::Pixel;
use crate::pixels::format::{Layout, Packing};
use crate::pixels::simd::InstructionSet;

/// The pixels of one step.
const GROUP: usize = 16;

pub(super) fn takes(packing: &Packing, kind: Kind, pixels: &[Pixel]) -> bool {
    InstructionSet::current() == InstructionSet::Neon
        && matches!(kind, Kind::Uint8 | Kind::Float)
        && packing.order.sources().len() == 3
        && pixels.len() >= GROUP
}

#[target_feature(enable = "neon")]
pub(super) fn write(packing: &Packing, kind: Kind, pixels: &[Pixel], out: &mut [u8]) {
    let len = pixels.len();
    let is_planar = packing.layout == Layout::Chw;
    // The last group may overlap the one before.
    let starts = (0..len).step_by(GROUP).map(|at| at.min(len - GROUP));
    if kind == Kind::Uint8 {
        for at in starts {
            store_bytes(split(packing, &pixels[at..]), is_planar, at, out);
        }
        return;
    }
    let out = bytemuck::cast_slice_mut(out);
    for at in starts {
        let channels = split(packing, &pixels[at..]);
        let [first, second, third] =
            [0, 1, 2].map(|c| normalise(channels[c], packing.scale[c], packing.bias[c]));
        for quarter in 0..4 {
            store_floats([first[quarter], second[quarter], third[quarter]], is_planar, at + 4 * quarter, out);
        }
    }
}

/// The channels of the first 16 pixels, in the output's order.
#[inline]
#[target_feature(enable = "neon")]
fn split(packing: &Packing, pixels: &[Pixel]) -> [uint8x16_t; 3] {
    // SAFETY: it reads the 64 bytes of that slice.
    let uint8x16x4_t(red, green, blue, _) = unsafe { vld4q_u8(pixels[..GROUP].as_ptr().cast()) };
    [0, 1, 2].map(|channel| [red, green, blue][packing.order.sources()[channel]])
}

/// A fused multiply-add would round differently from the plain loop.
#[inline]
#[target_feature(enable = "neon")]
fn normalise(levels: uint8x16_t, scale: f32, bias: f32) -> [float32x4_t; 4] {
    let low = vmovl_u8(vget_low_u8(levels));
    let high = vmovl_high_u8(levels);
    let quarters = [
        vmovl_u16(vget_low_u16(low)),
        vmovl_high_u16(low),
        vmovl_u16(vget_low_u16(high)),
        vmovl_high_u16(high),
    ];
    quarters.map(|levels| vaddq_f32(vmulq_n_f32(vcvtq_f32_u32(levels), scale), vdupq_n_f32(bias)))
}

#[inline]
#[target_feature(enable = "neon")]
fn store_bytes(channels: [uint8x16_t; 3], is_planar: bool, at: usize, out: &mut [u8]) {
    if is_planar {
        return store_planes(channels, at, out);
    }
    let [first, second, third] = channels;
    // SAFETY: it writes the 48 bytes of that slice.
    unsafe { vst3q_u8(out[3 * at..][..3 * GROUP].as_mut_ptr(), uint8x16x3_t(first, second, third)) }
}

#[inline]
#[target_feature(enable = "neon")]
fn store_floats(channels: [float32x4_t; 3], is_planar: bool, at: usize, out: &mut [f32]) {
    if is_planar {
        return store_planes(channels, at, out);
    }
    let [first, second, third] = channels;
    // SAFETY: it writes the 12 floats of that slice.
    unsafe { vst3q_f32(out[3 * at..][..12].as_mut_ptr(), float32x4x3_t(first, second, third)) }
}

#[inline(always)]
fn store_planes<V: bytemuck::Pod, T: bytemuck::Pod>(channels: [V; 3], at: usize, out: &mut [T]) {
    let plane = out.len() / 3;
    for (number, vector) in channels.iter().enumerate() {
        let values: &[T] = bytemuck::cast_slice(std::slice::from_ref(vector));
        out[number * plane + at..][..values.len()].copy_from_slice(values);
    }
}
