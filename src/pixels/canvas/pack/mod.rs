//! A worker's last pass: split the channels, normalise and convert, straight into the batch.

#[cfg(target_arch = "aarch64")]
mod neon;

use bytemuck::cast_slice_mut;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use tch::Kind;

use super::wide::vectorised;
use super::{Pixel, luma};
use crate::pixels::format::{Layout, Packing};

pub(crate) fn write(packing: &Packing, kind: Kind, pixels: &[Pixel], out: &mut [u8]) {
    #[cfg(target_arch = "aarch64")]
    if neon::takes(packing, kind, pixels) {
        // SAFETY: it takes nothing on a processor without NEON.
        return unsafe { neon::write(packing, kind, pixels, out) };
    }
    #[cfg(target_arch = "x86_64")]
    if super::resize::one_pass::pack(packing, kind, pixels, out) {
        return;
    }
    vectorised(
        #[inline(always)]
        || write_plainly(packing, kind, pixels, out),
    );
}

#[inline(always)]
pub(super) fn write_plainly(packing: &Packing, kind: Kind, pixels: &[Pixel], out: &mut [u8]) {
    let float = |c: usize, value: u8| f32::from(value) * packing.scale[c] + packing.bias[c];
    match kind {
        Kind::Uint8 => arrange(packing, pixels, out, |_, value| value),
        Kind::Float => arrange(packing, pixels, cast_slice_mut(out), float),
        Kind::BFloat16 => {
            arrange(packing, pixels, cast_slice_mut(out), |c, value| bf16::from_f32(float(c, value)))
        }
        _ => {
            let mut tables = [[f16::ZERO; 256]; 3];
            for (c, table) in tables.iter_mut().enumerate() {
                table
                    .convert_from_f32_slice(&std::array::from_fn::<_, 256, _>(|value| float(c, value as u8)));
            }
            arrange(packing, pixels, cast_slice_mut(out), |c, value| tables[c][usize::from(value)]);
        }
    }
}

#[inline(always)]
fn arrange<T>(packing: &Packing, pixels: &[Pixel], out: &mut [T], value: impl Fn(usize, u8) -> T) {
    assert_eq!(out.len(), pixels.len() * packing.order.sources().len());
    match *packing.order.sources() {
        [a, b, c] if packing.layout != Layout::Chw => {
            for (to, from) in out.as_chunks_mut::<3>().0.iter_mut().zip(pixels) {
                *to = [
                    value(0, (from >> (8 * a)) as u8),
                    value(1, (from >> (8 * b)) as u8),
                    value(2, (from >> (8 * c)) as u8),
                ];
            }
        }
        [a, b, c] => {
            let (first, rest) = out.split_at_mut(pixels.len());
            let (second, third) = rest.split_at_mut(pixels.len());
            for (((x, y), z), from) in first.iter_mut().zip(second).zip(third).zip(pixels) {
                *x = value(0, (from >> (8 * a)) as u8);
                *y = value(1, (from >> (8 * b)) as u8);
                *z = value(2, (from >> (8 * c)) as u8);
            }
        }
        _ => {
            for (to, &from) in out.iter_mut().zip(pixels) {
                *to = value(0, luma(from));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;
    use crate::pixels::ChannelOrder;
    use crate::pixels::simd::for_each_instruction_set;

    #[test]
    fn simd_equals_the_plain_loops_in_every_format() {
        let mut rng = Rng::new(6);
        for _ in 0..2000 {
            let (kind, size) =
                [(Kind::Uint8, 1), (Kind::Float, 4), (Kind::Half, 2), (Kind::BFloat16, 2)][rng.below(4)];
            let layout = [Layout::Chw, Layout::Hwc][rng.below(2)];
            let order = ChannelOrder::ALL[rng.below(ChannelOrder::ALL.len())].0;
            let [scale, bias] =
                [0.01, -2.0].map(|unit| [(); 3].map(|()| unit * rng.below(1000) as f32 / 777.0));
            let packing = Packing { kind, layout, order, scale, bias };
            let pixels: Vec<Pixel> = (0..rng.below(70)).map(|_| rng.bits() as u32).collect();
            let len = pixels.len() * order.sources().len() * size;
            let [mut fast, mut plain] = [u32::MAX, 0].map(|stale| vec![stale; len.div_ceil(4)]);
            let [fast, plain] = [&mut fast, &mut plain].map(|words| &mut cast_slice_mut(words)[..len]);
            write_plainly(&packing, kind, &pixels, plain);
            for_each_instruction_set(|set| {
                fast.fill(u8::MAX);
                write(&packing, kind, &pixels, fast);
                assert_eq!(fast, plain, "{set:?} {kind:?} {layout:?} {order:?}");
            });
        }
    }
}
