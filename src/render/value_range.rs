//! The range of values of a set whose images have more than 8 bits, where the user gave none.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Mutex;

use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::pixels::canvas::{Canvas, rgb};
use crate::pixels::decode::Decoding;
use crate::pixels::decode::depth::{Flat, ValueRange};
use crate::set::ImageSet;
use crate::sync::lock;

/// How many images are looked at, evenly spread over the set.
const PROBES: usize = 64;

/// Judges the images that the usual range of their type does not suit. A verdict depends on the image and its set alone,
/// and not on which image came first.
#[derive(Default)]
pub(crate) struct RangeJudge {
    /// For each of the sets that were joined, whether it has images that use all of 16 bits, once that has been looked into.
    uses_all_bits: Mutex<HashMap<usize, bool>>,
}

impl RangeJudge {
    pub(crate) fn choose(
        &self,
        flat: Flat,
        set: &ImageSet,
        id: usize,
        decoding: Decoding,
    ) -> Result<ValueRange> {
        if flat.is_dark && self.uses_all_bits(set, id, decoding)? {
            return Ok(flat.usual);
        }
        // It is no bad sample to skip, since the others are like it.
        flat.stated.ok_or_else(|| {
            let outcome = if flat.is_dark { "nearly black" } else { "clipped" };
            Error::settings(format!("the image would come out {outcome}: {flat}"))
                .hint(message!("give the values of black and white with {}", Setting::ValueRange))
        })
    }

    /// All that a verdict on this image takes from its set.
    pub(crate) fn uses_all_bits(&self, set: &ImageSet, id: usize, decoding: Decoding) -> Result<bool> {
        let part = set.columns.part_of(id);
        let mut known = lock(&self.uses_all_bits);
        let uses_all_bits =
            known.get(&part).copied().map_or_else(|| has_bright_images(set, part, decoding), Ok)?;
        known.insert(part, uses_all_bits);
        Ok(uses_all_bits)
    }
}

/// Whether a fair share of the deep images reach high. One alone may be a stray among images of 12 bits.
fn has_bright_images(set: &ImageSet, part: usize, decoding: Decoding) -> Result<bool> {
    let (mut deep, mut bright) = (0, 0);
    let mut canvas = Canvas::default();
    let ids: Vec<_> = (0..set.len()).filter(|&id| set.columns.part_of(id) == part).collect();
    for &id in ids.iter().step_by(ids.len().div_ceil(PROBES)) {
        let is_flat = Cell::new(false);
        let note = |flat: Flat| {
            is_flat.set(true);
            Ok(flat.usual)
        };
        let mut probe = || {
            let data = set.read(id)?;
            let opened = decoding.open(&data)?;
            if !opened.is_deep() {
                return Ok(false);
            }
            deep += 1;
            opened.choosing_range(&note).decode_whole(&mut canvas)?;
            Result::<_>::Ok(!is_flat.get() && canvas.pixels().iter().any(|&pixel| rgb(pixel) != [0; 3]))
        };
        match probe() {
            Ok(true) => bright += 1,
            Err(error) if !error.is_skippable() => return Err(error),
            // A bad sample is named when its turn comes.
            _ => {}
        }
    }
    Ok(bright > 0 && 4 * bright >= deep)
}
