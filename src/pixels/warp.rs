//! Augmentations that move pixels.

use super::canvas::Canvas;

pub(super) fn flip_horizontally(image: &mut Canvas) {
    let width = image.width;
    image.pixels_mut().chunks_exact_mut(width).for_each(<[_]>::reverse);
}

pub(super) fn flip_vertically(image: &mut Canvas) {
    let width = image.width;
    let mut rows = image.pixels_mut().chunks_exact_mut(width);
    while let (Some(top), Some(bottom)) = (rows.next(), rows.next_back()) {
        top.swap_with_slice(bottom);
    }
}

/// Turns anticlockwise about the centre, on the same canvas, with nearest pixels and black corners.
/// It works in 16.16 fixed point, as Pillow does.
pub(super) fn rotate(image: &mut Canvas, degrees: f64, spare: &mut Canvas) {
    std::mem::swap(image, spare);
    let width = spare.width;
    let height = spare.height;
    let (sin, cos) = (-degrees.rem_euclid(360.0).to_radians()).sin_cos();
    let fixed = |value: f64| (value * 65536.0 + 0.5).floor() as i64;
    let middle_x = width as f64 / 2.0;
    let middle_y = height as f64 / 2.0;
    let first_x = fixed(middle_x + cos * (0.5 - middle_x) + sin * (0.5 - middle_y));
    let first_y = fixed(middle_y - sin * (0.5 - middle_x) + cos * (0.5 - middle_y));
    let source = spare.pixels();
    let [cos, sin, minus_sin] = [cos, sin, -sin].map(fixed);
    for (y, row) in (0..).zip(image.reshape(width, height).chunks_exact_mut(width)) {
        for (x, pixel) in (0..).zip(row) {
            let from_x = ((first_x + x * cos + y * sin) >> 16) as usize;
            let from_y = ((first_y + x * minus_sin + y * cos) >> 16) as usize;
            *pixel = if from_x < width && from_y < height { source[from_y * width + from_x] } else { 0 };
        }
    }
}
