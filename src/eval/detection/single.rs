//! A batch's images one by one, as torchvision's detectors get them in Python.

use tch::{Kind, Tensor};

use crate::device;
use crate::error::Result;
use crate::eval::batches::Lend;
use crate::images::ImageBatch;
use crate::parallel;
use crate::render::originals::Originals;
use crate::set::columns::Placement;

/// One image with no padding.
pub(in crate::eval) struct SingleImage {
    /// `[3, H, W]`, from 0 to 1.
    pub pixels: Tensor,
    pub place: Place,
}

/// Where a single image lies in its batch.
#[derive(Clone, Copy, Debug)]
pub(in crate::eval) struct Place {
    origin: [f64; 2],
    /// The batch's pixels for each of its own.
    scale: [f64; 2],
}

impl Place {
    pub(super) fn in_batch(&self, point: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| self.origin[axis] + self.scale[axis] * point[axis])
    }
}

/// Each image at its own size. Where the user has had the pixels changed, those of the batch are cut out instead.
pub(in crate::eval) fn single_images(
    batch: &ImageBatch,
    is_mapped: bool,
    lend: Lend,
) -> Result<Vec<SingleImage>> {
    let placements = batch.placements()?;
    let are_unchanged = !is_mapped && placements.iter().all(|image| image.is_whole);
    match &batch.originals {
        Some(originals) if are_unchanged => at_own_size(batch, originals, &placements),
        _ => cut_out(batch, &placements, lend),
    }
}

fn at_own_size(
    batch: &ImageBatch,
    originals: &Originals,
    placements: &[Placement],
) -> Result<Vec<SingleImage>> {
    let pictures = parallel::try_map(parallel::cores(), placements, |image| originals.picture(image.id))?;
    let kind = if batch.images.f_is_floating_point()? { batch.images.f_kind()? } else { Kind::Float };
    let mut images = Vec::new();
    for (picture, placement) in pictures.iter().zip(placements) {
        let [width, height] = [picture.width(), picture.height()];
        let bytes = Tensor::f_from_slice(picture.pixels().as_flattened())?;
        let bytes = device::send(&bytes, batch.images.device())?;
        let planes = bytes.f_view([height as i64, width as i64, 3])?.f_permute([2, 0, 1])?.f_contiguous()?;
        let [left, top, right, bottom] = placement.frame();
        let scale = [(right - left) / width as f64, (bottom - top) / height as f64];
        images.push(SingleImage {
            pixels: planes.f_to_kind(kind)?.f_div_scalar(255)?,
            place: Place { origin: [left, top], scale },
        });
    }
    Ok(images)
}

fn cut_out(batch: &ImageBatch, placements: &[Placement], lend: Lend) -> Result<Vec<SingleImage>> {
    let padded = match batch.columns.facts().packing {
        Some(packing) if packing.kind != Kind::Uint8 => packing.unnormalised(&batch.images)?,
        _ => lend(&batch.images)?,
    };
    let (_, _, height, width) = padded.size4()?;
    let mut images = Vec::new();
    for (image, placement) in padded.f_unbind(0)?.iter().zip(placements) {
        let [left, top, right, bottom] = placement.frame().map(|edge| edge.round() as i64);
        let [left, right] = [left, right].map(|edge| edge.clamp(0, width));
        let [top, bottom] = [top, bottom].map(|edge| edge.clamp(0, height));
        images.push(SingleImage {
            pixels: image.f_narrow(1, top, bottom - top)?.f_narrow(2, left, right - left)?,
            place: Place { origin: [left as f64, top as f64], scale: [1.0; 2] },
        });
    }
    Ok(images)
}
