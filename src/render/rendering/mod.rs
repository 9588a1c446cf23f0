//! From decoded pixels to the batch, by the shortest way that an image's draws allow.

use crate::error::Result;
use crate::pixels::canvas::motion::Motion;
use crate::pixels::canvas::resize::one_pass::OnePass;
use crate::pixels::canvas::rows::RowSource;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::{Canvas, Decoded};
use crate::pixels::decode::Opened;
use crate::pixels::views::{Deliver, Outgoing, change_all, crop_all};
use crate::pixels::{Draws, Packing};

/// The views of one image while they are rendered. One of the `crop` methods comes first, and then `finish`.
pub(super) struct Rendering<'a> {
    draws: &'a Draws<'a>,
    /// For a single view that has no padding and no change but a flip, and so can go straight into the batch.
    straight: Option<OnePass>,
    is_delivered: bool,
    scratch: &'a mut Scratch,
    deliver: Deliver<'a>,
}

impl<'a> Rendering<'a> {
    pub(super) fn new(
        draws: &'a Draws,
        packing: &Packing,
        scratch: &'a mut Scratch,
        deliver: Deliver<'a>,
    ) -> Self {
        let straight = match &draws.views[..] {
            [view] if packing.is_planar() && !view.crop.is_padded() => {
                view.changes.as_flip().and_then(|flips| view.crop.in_one_pass(draws.shrink, flips))
            }
            _ => None,
        };
        Self { draws, straight, is_delivered: false, scratch, deliver }
    }

    /// Crops each view from pixels that are decoded already.
    pub(super) fn crop(&mut self, source: Decoded) {
        match self.straight.as_ref().and_then(|pass| pass.rows_of(source)) {
            Some(mut rows) => self.deliver_straight(&mut rows),
            None => crop_all(&self.draws.views, source, self.scratch),
        }
    }

    /// Decodes once what the views need, and crops each.
    pub(super) fn decode_and_crop(&mut self, mut opened: Opened) -> Result<()> {
        if self.crop_while_decoding(&mut opened) {
            return Ok(());
        }
        let shrink = self.draws.shrink;
        let held = opened.decode(shrink, self.draws.needs(), &mut self.scratch.decoded)?;
        let pixels = std::mem::take(&mut self.scratch.decoded);
        self.crop(Decoded { pixels: &pixels, held, shrink });
        self.scratch.decoded = pixels;
        Ok(())
    }

    /// The same for a single view, whose crop is also wanted as it is before any change.
    pub(super) fn decode_and_copy_crop(&mut self, opened: Opened) -> Result<Canvas> {
        self.straight = None;
        self.decode_and_crop(opened)?;
        Ok(self.scratch.crops[0].compact())
    }

    /// Resizes a single view from the decoder's own rows, if it can. Several would each convert the colours again.
    fn crop_while_decoding(&mut self, opened: &mut Opened) -> bool {
        let Draws { shrink, ref views, .. } = *self.draws;
        let ([view], Some(wanted)) = (&views[..], self.draws.needs()) else { return false };
        if self.straight.is_some() {
            return opened.decode_rows(shrink, wanted, &mut |rows| self.deliver_straight(rows));
        }
        let Some(pass) = view.crop.in_one_pass(shrink, false) else { return false };
        let Scratch { crops, spare, resizer, .. } = self.scratch;
        crops.resize_with(crops.len().max(1), Canvas::default);
        opened.decode_rows(shrink, wanted, &mut |rows| {
            pass.render(rows, resizer, &mut crops[0]);
            view.crop.pad(&mut crops[0], spare);
        })
    }

    fn deliver_straight(&mut self, rows: &mut dyn RowSource) {
        let pass = self.straight.as_ref().expect("the view goes straight");
        (self.deliver)(0, Outgoing::InOnePass { pass, rows, resizer: &mut self.scratch.resizer });
        self.is_delivered = true;
    }

    /// Gives back the memory of the decoded image.
    pub(super) fn free_decoded(&mut self) {
        self.scratch.decoded = Canvas::default();
    }

    /// Changes and delivers the views that are not in the batch yet. Gives the last view's motions.
    pub(super) fn finish(self) -> Result<Vec<Motion>> {
        if self.is_delivered {
            return Ok(self.draws.views[0].changes.motions());
        }
        change_all(&self.draws.views, self.scratch, self.deliver)
    }
}

#[cfg(all(test, feature = "turbojpeg"))]
mod tests;
