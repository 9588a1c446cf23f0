//! Pillow's sharpness: a blend with the image smoothed over 3 by 3 pixels, apart from its border.

use bytemuck::{cast_slice, cast_slice_mut};

use super::colour::blend;
use super::wide::vectorised;
use super::{Canvas, Pixel};

pub(crate) fn sharpen(image: &mut Canvas, factor: f32, spare: &mut Canvas) {
    const PIXEL: usize = size_of::<Pixel>();
    if image.width < 3 {
        return;
    }
    spare.copy_from(image);
    let row_bytes = image.width * PIXEL;
    let inner = row_bytes - 2 * PIXEL;
    let source: &[u8] = cast_slice(spare.pixels());
    let rows = cast_slice_mut::<_, u8>(image.pixels_mut()).chunks_exact_mut(row_bytes).skip(1);
    let mut columns = vec![0u16; row_bytes];
    vectorised(
        #[inline(always)]
        || {
            for (row, around) in rows.zip(source.windows(3 * row_bytes).step_by(row_bytes)) {
                let (above, rest) = around.split_at(row_bytes);
                let (own, below) = rest.split_at(row_bytes);
                for (((sum, &a), &b), &c) in columns.iter_mut().zip(above).zip(own).zip(below) {
                    *sum = u16::from(a) + u16::from(b) + u16::from(c);
                }
                let [left, middle, right] = [0, PIXEL, 2 * PIXEL].map(|start| &columns[start..][..inner]);
                for (((value, left), middle), right) in
                    row[PIXEL..][..inner].iter_mut().zip(left).zip(middle).zip(right)
                {
                    let smooth = (left + middle + right + 4 * u16::from(*value) + 6) / 13;
                    *value = blend(f32::from(smooth), f32::from(*value), factor) as u8;
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;
    use crate::pixels::canvas::colour::plain_blend;
    use crate::pixels::canvas::{pixel, rgb};

    #[test]
    fn it_equals_the_filter_applied_pixel_by_pixel() {
        let mut rng = Rng::new(4);
        for _ in 0..200 {
            let width = 1 + rng.below(40);
            let height = 1 + rng.below(8);
            let factor = rng.uniform(0.0, 3.0) as f32;
            let mut image = Canvas::default();
            image.reshape(width, height).fill_with(|| rng.bits() as u32 >> 8);
            let source = image.pixels().to_vec();
            let mut plain = source.clone();
            for at in (1..height - 1).flat_map(|y| (1..width - 1).map(move |x| y * width + x)) {
                plain[at] = pixel(std::array::from_fn(|channel| {
                    let value = |at: usize| rgb(source[at])[channel];
                    let sum: f64 =
                        (0..9).map(|i| f64::from(value(at + i / 3 * width + i % 3 - width - 1))).sum();
                    plain_blend(((sum + 4.0 * f64::from(value(at))) / 13.0).round() as u8, value(at), factor)
                }));
            }
            sharpen(&mut image, factor, &mut Canvas::default());
            assert!(image.pixels() == plain);
        }
    }
}
