//! What a column knows of the pictures that it goes along with.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::pixels::Packing;
use crate::pixels::decode::Decoding;
use crate::pixels::orientation::Orientation;

/// The settings of a reader that its columns depend on.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReaderFacts {
    /// The width and height of the batch's images.
    pub size: (usize, usize),
    pub drawn_on: Option<DrawnOn>,
    pub decoding: Decoding,
    /// Whether workers write final values, as on the CPU. For a GPU they write fewer bytes, which it then converts.
    pub is_fused: bool,
    /// The format of the images, if they are pictures.
    pub packing: Option<Packing>,
    /// A box of which less than this share is left is dropped.
    pub least_visible: f64,
}

impl ReaderFacts {
    /// How the picture that a photo's targets were drawn on is turned upright, given how the photo is.
    pub(crate) fn turn_of_targets(&self, of_photo: Orientation) -> Orientation {
        if self.drawn_on == Some(DrawnOn::Stored) { of_photo } else { Orientation::default() }
    }
}

/// The picture that a photo's masks and boxes were drawn on. It parses from `upright` or `stored`.
///
/// ```no_run
/// # let set: tch_feed::images::ImageSet = todo!();
/// use tch_feed::images::{DrawnOn, ImageReader};
///
/// let reader = ImageReader::train(set, 512).targets_drawn_on(DrawnOn::Stored);
/// ```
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
