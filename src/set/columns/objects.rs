//! What an annotation file says of an image's objects. Boxes are delivered from it, and detections scored against it.

use serde::{Deserialize, Serialize};

use super::reader_facts::{DrawnOn, ReaderFacts};
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::pixels::trail::Trail;

#[derive(Clone, Copy)]
pub(crate) struct LabelledBox {
    /// Left, top, right and bottom.
    pub corners: [f32; 4],
    pub label: u32,
    pub stated: Stated,
}

/// An object with all the digits of its file, by which a score may differ. Shards hold it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Stated {
    /// Left, top, width and height.
    pub bbox: [f64; 4],
    /// That of its outline if the file states it, and else that of the box.
    pub area: f64,
    pub is_crowd: bool,
    pub is_difficult: bool,
}

impl Stated {
    pub(crate) fn of_box(bbox: [f64; 4]) -> Self {
        Self { bbox, area: bbox[2] * bbox[3], is_crowd: false, is_difficult: false }
    }

    pub(crate) fn of_corners(corners: [f64; 4]) -> Self {
        let [left, top, right, bottom] = corners;
        Self::of_box([left, top, right - left, bottom - top])
    }

    /// From fractions of an image of this size to its pixels.
    pub(crate) fn scaled(self, (width, height): (usize, usize)) -> Self {
        let sides = [width as f64, height as f64];
        Self {
            bbox: [0, 1, 2, 3].map(|at| self.bbox[at] * sides[at % 2]),
            area: self.area * sides[0] * sides[1],
            ..self
        }
    }
}

impl LabelledBox {
    pub(crate) fn new(corners: [f32; 4], label: u32) -> Self {
        Self { corners, label, stated: Stated::of_corners(corners.map(f64::from)) }
    }

    pub(crate) fn of_stated(stated: Stated, label: u32) -> Self {
        let [left, top, width, height] = stated.bbox;
        Self { corners: [left, top, left + width, top + height].map(|value| value as f32), label, stated }
    }
}

/// What an annotation file says of one image, beside its boxes.
#[derive(Clone, Default)]
pub(crate) struct BoxNotes {
    /// The size of the image on which they were drawn.
    pub stated_size: Option<(usize, usize)>,
    /// Why they cannot be right.
    pub fault: Option<String>,
    /// Whether a box that reaches well outside its image makes that a bad sample. Otherwise it is clipped.
    pub must_lie_inside: bool,
    /// Whether they are in fractions of the image, as YOLO's are.
    pub are_fractions: bool,
    /// As JSON, for a file of results.
    pub image_id: Option<String>,
    /// Crowds that batches leave out. Scoring needs them.
    pub crowds: Vec<LabelledBox>,
}

impl BoxNotes {
    /// A box as it lies on the upright image. It fails if it has to lie inside that, and does not.
    pub(super) fn upright(&self, corners: [f32; 4], trail: &Trail, facts: &ReaderFacts) -> Result<[f32; 4]> {
        let drawn_on = facts.drawn_on;
        let turn = facts.turn_of_targets(trail.orientation);
        let (width, height) = if self.are_fractions { turn.size(trail.size) } else { (1, 1) };
        let corners = [0, 1, 2, 3].map(|at| corners[at] * [width, height][at % 2] as f32);
        let corners = turn.upright_box(corners, trail.size);
        if !self.must_lie_inside || lies_inside(corners, trail.size) {
            return Ok(corners);
        }
        let (width, height) = trail.size;
        let error = Error::data(format!(
            "its box from {:?} to {:?} reaches outside its {width} x {height} pixels",
            &corners[..2],
            &corners[2..]
        ));
        if drawn_on.is_none() && trail.orientation.size(trail.size) != trail.size {
            return Err(ask_which_picture(error));
        }
        let cure = Setting::ClipBoxes.set();
        let form = if self.are_fractions {
            "YOLO's boxes are a centre and a size, in fractions of the image"
        } else {
            "COCO's boxes are left, top, width and height, and VOC's are corners"
        };
        Err(error.hint(message!(
            "{form}; if yours are written otherwise, mend the file, and only if they truly overhang, {}",
            cure
        )))
    }

    /// Fails if the boxes are malformed, or were drawn on a picture of another size.
    pub(super) fn check(&self, trail: &Trail, drawn_on: Option<DrawnOn>) -> Result<()> {
        if let Some(fault) = &self.fault {
            return Err(Error::data(fault));
        }
        let Some(stated) = self.stated_size else { return Ok(()) };
        let (width, height) = trail.size;
        let is_of_stored_picture = stated == trail.orientation.size(trail.size);
        if stated == trail.size || (is_of_stored_picture && drawn_on.is_some()) {
            return Ok(());
        }
        let error = Error::data(format!(
            "the image is {width} x {height}, but its boxes are for {} x {}",
            stated.0, stated.1
        ));
        if is_of_stored_picture {
            Err(ask_which_picture(error))
        } else if stated == (height, width) {
            Err(error.hint("if it has an EXIF tag that turns it, leave that on"))
        } else {
            Err(error)
        }
    }
}

fn ask_which_picture(error: Error) -> Error {
    let cure = Setting::DrawnOn.set_to_one_of(&["upright", "stored"]);
    error.hint(message!("its EXIF tag turns it, so {}", cure))
}

/// People who draw boxes overshoot the edge a little.
fn lies_inside([left, top, right, bottom]: [f32; 4], (width, height): (usize, usize)) -> bool {
    let fits = |start: f32, end: f32, len: usize| {
        let slack = 2.0 + 0.02 * len as f32;
        start >= -slack && end <= len as f32 + slack
    };
    fits(left, right, width) && fits(top, bottom, height)
}
