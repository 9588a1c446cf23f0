//! A set's images at their own size, for a model that resizes them itself.

use std::fmt;

use super::value_range::RangeJudge;
use crate::error::Result;
use crate::pixels::Picture;
use crate::pixels::canvas::Canvas;
use crate::pixels::decode::Decoding;
use crate::set::ImageSet;

pub(crate) struct Originals {
    set: ImageSet,
    decoding: Decoding,
    range_judge: RangeJudge,
}

impl Originals {
    pub(crate) fn new(set: ImageSet, decoding: Decoding) -> Self {
        Self { set, decoding, range_judge: RangeJudge::default() }
    }

    /// Reads the image again, and decodes all of it as the reader would.
    pub(crate) fn picture(&self, id: usize) -> Result<Picture> {
        let decode = || {
            let data = self.set.read(id)?;
            let choose_range = |flat| self.range_judge.choose(flat, &self.set, id, self.decoding);
            let mut canvas = Canvas::default();
            self.decoding.open(&data)?.choosing_range(&choose_range).decode_whole(&mut canvas)?;
            Result::<_>::Ok(Picture::of(&canvas))
        };
        decode().map_err(|error| error.at(&self.set.path(id)).of_sample(id))
    }
}

impl fmt::Debug for Originals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.set.fmt(f)
    }
}
