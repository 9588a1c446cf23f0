//! Boxes as users give and get them.

use std::sync::Arc;

use tch::Tensor;

use super::ImageSet;
use super::targets::{LabelledBox, SampleBoxes};
use crate::error::{Result, require};
use crate::table::Ragged;

/// The m boxes of a batch of n images, end to end, on the loader's device.
#[derive(Debug)]
#[non_exhaustive]
pub struct Boxes {
    /// `[m, 4]`, f32: left, top, right and bottom, in pixels of the batch's images.
    pub values: Tensor,
    /// `[m]`, i64. From COCO's JSON they are the ids of its categories.
    pub labels: Tensor,
    /// `[n + 1]`, i64: image `i` has the boxes from `offsets[i]` up to `offsets[i + 1]`.
    pub offsets: Tensor,
}

impl ImageSet {
    /// Gives each sample its boxes: left, top, right and bottom in the image's pixels, with a label. To read
    /// COCO's JSON, see [`Listing::boxes`](super::Listing::boxes).
    pub fn with_boxes(
        mut self,
        boxes: impl IntoIterator<Item = impl IntoIterator<Item = ([f32; 4], u32)>>,
    ) -> Result<Self> {
        let labelled = |(corners, label)| LabelledBox { corners, label };
        let boxes: Ragged<_> = boxes.into_iter().map(|row| row.into_iter().map(labelled)).collect();
        require!(
            boxes.len() == self.len(),
            "there are {} images, but {} lists of boxes",
            self.len(),
            boxes.len()
        );
        for (id, row) in boxes.rows().enumerate() {
            for &LabelledBox { corners: corners @ [left, top, right, bottom], .. } in row {
                let is_sound =
                    left <= right && top <= bottom && corners.iter().all(|value| value.is_finite());
                require!(
                    is_sound,
                    "image {id} has the box {corners:?}, which is no left, top, right and bottom"
                );
            }
        }
        self.targets.boxes = Some(Arc::new(SampleBoxes {
            boxes,
            notes: vec![Default::default(); self.len()],
            must_lie_inside: false,
            classes: Arc::default(),
        }));
        Ok(self)
    }

    /// The names of the boxes' classes, by label. A label that COCO's JSON skips has an empty name.
    pub fn box_classes(&self) -> &[String] {
        self.targets.boxes.as_ref().map_or(&[], |boxes| &boxes.classes)
    }
}
