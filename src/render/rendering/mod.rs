//! From decoded pixels to the batch, by the shortest way that an image's draws allow.

use super::cache::{Form, Wanted};
use crate::error::Result;
use crate::pixels::canvas::motion::Motion;
use crate::pixels::canvas::resize::one_pass::OnePass;
use crate::pixels::canvas::rows::RowSource;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::{Canvas, Decoded, Pixel, Rect};
use crate::pixels::decode::{ImageHeader, Opened};
use crate::pixels::views::{Deliver, Outgoing, View, change_all, crop_all};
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
    fn crop(&mut self, source: Decoded) {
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
        self.crop(Decoded { pixels: pixels.pixels(), held, shrink });
        self.scratch.decoded = pixels;
        Ok(())
    }

    /// The same, where `keep` gets what is wanted for a cache.
    pub(super) fn decode_and_keep(
        &mut self,
        opened: Opened,
        wanted: Wanted,
        keep: &dyn Fn(Form, &[u8]),
    ) -> Result<()> {
        if wanted.coefficients
            && let Some(recoded) = opened.recode()
            && self.crop_recoded(&recoded, opened.header)
        {
            keep(Form::Coefficients, &recoded);
            return Ok(());
        }
        match wanted.pixels {
            None => self.decode_and_crop(opened)?,
            Some(Form::Crop) => {
                self.straight = None;
                self.decode_and_crop(opened.checking_all(true))?;
                keep(Form::Crop, bytemuck::cast_slice(self.scratch.crops[0].pixels()));
            }
            Some(form) => {
                let mut whole = std::mem::take(&mut self.scratch.decoded);
                opened.decode(self.draws.shrink, None, &mut whole)?;
                keep(form, bytemuck::cast_slice(whole.pixels()));
                self.crop_whole(whole.pixels());
                self.scratch.decoded = whole;
            }
        }
        Ok(())
    }

    /// Crops each view from all pixels of the image, at the scale of the draws.
    pub(super) fn crop_whole(&mut self, pixels: &[Pixel]) {
        let Draws { size: (width, height), shrink, .. } = *self.draws;
        self.crop(Decoded {
            pixels,
            held: Rect::sized(width.div_ceil(shrink), height.div_ceil(shrink)),
            shrink,
        });
    }

    /// Crops each view from a JPEG's coefficients. Says whether it could: only libjpeg knows what absurd ones become.
    pub(super) fn crop_recoded(&mut self, recoded: &[u8], header: ImageHeader) -> bool {
        Opened::of_recoded(recoded, header).is_some_and(|opened| self.decode_and_crop(opened).is_ok())
    }

    /// Takes a single view as it is after its crop.
    pub(super) fn take_crop(&mut self, pixels: &[Pixel]) {
        let View { crop, changes } = &self.draws.views[0];
        if changes.is_empty() {
            (self.deliver)(0, Outgoing::Finished(pixels));
            self.is_delivered = true;
            return;
        }
        let crops = &mut self.scratch.crops;
        crops.resize_with(crops.len().max(1), Canvas::default);
        crops[0].reshape(crop.size.0, crop.size.1).copy_from_slice(pixels);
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
