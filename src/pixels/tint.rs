//! The colours in which a preview shows masks and boxes.

use super::picture::Picture;
use crate::error::{Result, require};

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

pub(crate) fn colour_of_id(id: i64) -> [u8; 3] {
    COLOURS[id.rem_euclid(COLOURS.len() as i64) as usize]
}

impl Picture {
    /// Tints each pixel by its id, unless that is 0, and stripes what is ignored.
    pub(crate) fn tint(&mut self, ids: &[i64], ignored: i64) -> Result<()> {
        let width = self.width();
        require!(ids.len() == self.pixels().len(), "the masks no longer have the size of the images");
        for (at, (pixel, &id)) in self.pixels_mut().iter_mut().zip(ids).enumerate() {
            let is_on_stripe = (at % width + at / width).is_multiple_of(4);
            let tint = match id {
                id if id == ignored && is_on_stripe => [255; 3],
                id if id == ignored || id == 0 => continue,
                id => colour_of_id(id),
            };
            *pixel = std::array::from_fn(|channel| pixel[channel].midpoint(tint[channel]));
        }
        Ok(())
    }
}
