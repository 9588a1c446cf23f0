//! Masks and boxes of photos that their EXIF tag turns.

use std::str::FromStr;

use super::targets::SampleBoxes;
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result};
use crate::pixels::data::ImageData;
use crate::pixels::decode::Decoding;
use crate::pixels::mask::Mask;
use crate::pixels::trail::Trail;

fn say_which() -> Message {
    message!("its EXIF tag turns it, so {}", Setting::DrawnOn.set_to_one_of(&["upright", "stored"]))
}

/// The picture that a photo's masks and boxes were drawn on. It parses from `upright` or `stored`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DrawnOn {
    /// As viewers show it, whatever size is stated beside the boxes. Label Studio has stated the stored one.
    Upright,
    /// As its pixels lie in the file, which is how Pillow opens it. The targets are then turned with the photo.
    Stored,
}

impl FromStr for DrawnOn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_lowercase() {
            "upright" => Ok(Self::Upright),
            "stored" => Ok(Self::Stored),
            _ => Err(Error::settings(format!(
                "targets are drawn on the upright or the stored picture, not {text:?}"
            ))),
        }
    }
}

/// The mask, as it lies on the upright image. `decoding` is the image's, and says whether a mask's own tag counts.
pub(crate) fn upright_mask(
    data: &ImageData,
    trail: &Trail,
    drawn_on: Option<DrawnOn>,
    decoding: Decoding,
) -> Result<Mask> {
    let own = Decoding { drops_bands: true, ..decoding }.open(data).map(|opened| opened.header.orientation);
    let inherited = Some(trail.orientation).filter(|_| drawn_on == Some(DrawnOn::Stored));
    if let Some(orientation) = own.ok().into_iter().chain(inherited).find(|each| !each.is_upright()) {
        let stored = Mask::decode(data, orientation.size(trail.size))?;
        let mut ids = vec![0; stored.ids.len()];
        orientation.apply(&stored.ids, stored.width, &mut ids);
        return Ok(Mask { ids, width: trail.size.0 });
    }
    let stored_size = trail.orientation.size(trail.size);
    Mask::decode(data, trail.size).map_err(|error| {
        let fits_stored = stored_size != trail.size && Mask::decode(data, stored_size).is_ok();
        if fits_stored {
            error.hint(message!("the image's EXIF tag turns it, so {}", Setting::DrawnOn.set_to("stored")))
        } else {
            error
        }
    })
}

/// A sample's boxes with their labels, as they lie on the upright image. It fails if they do not fit that.
pub(crate) fn upright_boxes(
    all: &SampleBoxes,
    id: usize,
    trail: &Trail,
    drawn_on: Option<DrawnOn>,
) -> Result<Vec<([f32; 4], u32)>> {
    let (width, height) = trail.size;
    let stored_size = trail.orientation.size(trail.size);
    let may_be_stored = drawn_on.is_none() && stored_size != trail.size;
    let notes = &all.notes[id];
    if let Some(fault) = &notes.fault {
        return Err(Error::data(fault));
    }
    if let Some(stated) = notes.stated_size
        && stated != trail.size
        && (stated != stored_size || drawn_on.is_none())
    {
        let error = Error::data(format!(
            "the image is {width} x {height}, but its boxes are for {} x {}",
            stated.0, stated.1
        ));
        return Err(match stated {
            _ if stated == stored_size => error.hint(say_which()),
            _ if stated == (height, width) => {
                error.hint("if it has an EXIF tag that turns it, leave that on")
            }
            _ => error,
        });
    }

    let mut boxes = Vec::new();
    for each in all.boxes.row(id) {
        let is_stored = drawn_on == Some(DrawnOn::Stored);
        let corners =
            if is_stored { trail.orientation.upright_box(each.corners, trail.size) } else { each.corners };
        if all.must_lie_inside && !lies_inside(corners, trail.size) {
            let error = Error::data(format!(
                "its box from {:?} to {:?} reaches outside its {width} x {height} pixels",
                &corners[..2],
                &corners[2..]
            ));
            let usual = message!(
                "COCO's boxes are left, top, width and height; if these are, {}",
                Setting::ClipBoxes.set()
            );
            return Err(error.hint(if may_be_stored { say_which() } else { usual }));
        }
        boxes.push((corners, each.label));
    }
    Ok(boxes)
}

/// Annotators overshoot the edge a little.
fn lies_inside([left, top, right, bottom]: [f32; 4], (width, height): (usize, usize)) -> bool {
    let fits = |start: f32, end: f32, len: usize| {
        let slack = 2.0 + 0.02 * len as f32;
        start >= -slack && end <= len as f32 + slack
    };
    fits(left, right, width) && fits(top, bottom, height)
}
