//! A batch as a list of images with no padding, for detectors that size each image themselves.

use tch::Tensor;

use crate::error::Result;
use crate::set::columns::Placement;

/// A view of each image of `[n, C, H, W]`, and the point of the batch at which each begins.
pub(in crate::eval) fn without_padding(
    images: &Tensor,
    placements: &[Placement],
) -> Result<(Vec<Tensor>, Vec<[f64; 2]>)> {
    let (_, _, height, width) = images.size4()?;
    let mut views = Vec::new();
    let mut origins = Vec::new();
    for (image, placement) in images.f_unbind(0)?.iter().zip(placements) {
        let [left, top, right, bottom] = placement.frame().map(|edge| edge.round() as i64);
        let [left, right] = [left, right].map(|edge| edge.clamp(0, width));
        let [top, bottom] = [top, bottom].map(|edge| edge.clamp(0, height));
        views.push(image.f_narrow(1, top, bottom - top)?.f_narrow(2, left, right - left)?);
        origins.push([left as f64, top as f64]);
    }
    Ok((views, origins))
}
