//! A batch of patches.

use tch::Tensor;

use super::patches::IGNORED_ID;
use crate::error::{Result, require};
use crate::pixels::{Packing, Picture};
use crate::random::Rng;
use crate::render::mix::{LabelKind, Mix, Mixable};
use crate::render::overlay;

/// A batch of patches, on the loader's device.
#[derive(Debug)]
#[non_exhaustive]
pub struct PatchBatch {
    /// `[n, C, H, W]`, in the reader's [`PixelFormat`](crate::pixels::PixelFormat).
    pub images: Tensor,
    /// `[n, views, C, H, W]` for each group of [`Views`](crate::pixels::Views), or for the
    /// [`concentric`](super::SlideReader::concentric) scales. `images` is then the first view, in the same memory.
    pub views: Vec<Tensor>,
    /// `[n]`, i64 for classes and -1 where there are no labels, or `[n, ..shape]`, f32 for values.
    pub labels: Tensor,
    /// `[n]`, i64: positions in the [`PatchSet`](super::PatchSet).
    pub ids: Tensor,
    /// `[n, 2]`, i64: x and y at level 0.
    pub coords: Tensor,
    /// `[n]`, i64: positions in [`PatchSet::slides`](super::PatchSet::slides).
    pub slides: Tensor,
    /// `[n, H, W]`, i64, if the set has [masks](super::PatchSet::with_masks). What a warp uncovers is 255.
    pub masks: Option<Tensor>,
    pub(super) packing: Packing,
    pub(super) label_kind: LabelKind,
}

impl PatchBatch {
    /// A contact sheet of the patches as a model sees them, with normalisation undone and any masks over them.
    pub fn preview(&self) -> Result<Picture> {
        if self.views.is_empty() {
            self.packing.contact_sheet(&self.images, |index, picture| {
                self.masks.iter().try_for_each(|masks| {
                    overlay::draw_mask(picture, &masks.f_get(index as i64)?, IGNORED_ID)
                })
            })
        } else {
            self.packing.sheet_of_views(&self.views)
        }
    }

    /// As [`ImageBatch::mix`](crate::images::ImageBatch::mix).
    pub fn mix(mut self, mix: Mix, rng: &mut Rng) -> Result<Self> {
        require!(self.views.is_empty(), "views cannot be mixed");
        require!(self.masks.is_none(), "masks cannot follow Mixup or CutMix");
        let Self { images, labels, packing, label_kind, .. } = &mut self;
        mix.apply(Mixable { images, labels, layout: packing.layout, label_kind: *label_kind }, rng)?;
        Ok(self)
    }
}
