//! Masks and boxes, drawn over a preview.

use tch::{Device, Kind, Tensor, kind::Element};

use crate::error::{Result, require};
use crate::pixels::Picture;
use crate::set::boxes::Boxes;

const COLOURS: [[u8; 3]; 10] = [
    [0, 200, 255],
    [255, 40, 40],
    [40, 230, 40],
    [255, 220, 0],
    [60, 80, 255],
    [255, 60, 255],
    [255, 140, 0],
    [0, 255, 190],
    [160, 60, 255],
    [170, 255, 0],
];

fn colour(id: i64) -> [u8; 3] {
    COLOURS[id.rem_euclid(COLOURS.len() as i64) as usize]
}

fn on_host<T: Element + Copy>(tensor: &Tensor) -> Result<Vec<T>> {
    Ok(tensor.f_to_device(Device::Cpu)?.f_reshape([-1])?.try_into()?)
}

/// Tints each id but 0 with its colour, and stripes what is ignored.
pub(crate) fn draw_mask(picture: &mut Picture, mask: &Tensor, ignored: i64) -> Result<()> {
    let width = picture.width();
    let ids: Vec<i64> = on_host(&mask.f_to_kind(Kind::Int64)?)?;
    require!(ids.len() == picture.pixels().len(), "the masks no longer have the size of the images");
    for (at, (pixel, id)) in picture.pixels_mut().iter_mut().zip(ids).enumerate() {
        let is_on_stripe = (at % width + at / width).is_multiple_of(4);
        let tint = match id {
            id if id == ignored && is_on_stripe => [255; 3],
            id if id == ignored || id == 0 => continue,
            id => colour(id),
        };
        *pixel = std::array::from_fn(|channel| pixel[channel].midpoint(tint[channel]));
    }
    Ok(())
}

/// Outlines the boxes of one image.
pub(crate) fn draw_boxes(picture: &mut Picture, boxes: &Boxes, image: usize) -> Result<()> {
    let start = boxes.offsets.f_int64_value(&[image as i64])?;
    let count = boxes.offsets.f_int64_value(&[image as i64 + 1])? - start;
    let values: Vec<f32> = on_host(&boxes.values.f_narrow(0, start, count)?)?;
    let labels: Vec<i64> = on_host(&boxes.labels.f_narrow(0, start, count)?)?;
    let width = picture.width();
    let height = picture.height();
    for (&[left, top, right, bottom], label) in values.as_chunks().0.iter().zip(labels) {
        let [left, right] = [left, right.ceil() - 1.0].map(|x| (x as usize).min(width - 1));
        let [top, bottom] = [top, bottom.ceil() - 1.0].map(|y| (y as usize).min(height - 1));
        let across = (left..=right).flat_map(|x| [(x, top), (x, bottom)]);
        let down = (top..=bottom).flat_map(|y| [(left, y), (right, y)]);
        across.chain(down).for_each(|(x, y)| picture.pixels_mut()[y * width + x] = colour(label));
    }
    Ok(())
}
