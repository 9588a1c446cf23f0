//! A batch of patches.

use tch::Tensor;

use crate::error::Result;
use crate::images::mix::{LabelKind, Mix, Mixable};
use crate::pixels::{Packing, Picture};
use crate::random::Rng;

/// A batch of patches, on the loader's device.
#[derive(Debug)]
#[non_exhaustive]
pub struct PatchBatch {
    /// `[n, C, H, W]`, in the reader's [`PixelFormat`](crate::pixels::PixelFormat).
    pub images: Tensor,
    /// `[n]`, i64 for classes and -1 where there are no labels, or `[n, ..shape]`, f32 for values.
    pub labels: Tensor,
    /// `[n]`, i64: positions in the [`PatchSet`](super::PatchSet).
    pub ids: Tensor,
    /// `[n, 2]`, i64: x and y at level 0.
    pub coords: Tensor,
    /// `[n]`, i64: positions in [`PatchSet::slides`](super::PatchSet::slides).
    pub slides: Tensor,
    pub(super) packing: Packing,
    pub(super) label_kind: LabelKind,
}

impl PatchBatch {
    /// A contact sheet of the patches as a model sees them, with normalisation undone.
    pub fn preview(&self) -> Result<Picture> {
        self.packing.contact_sheet(&self.images)
    }

    /// As [`ImageBatch::mix`](crate::images::ImageBatch::mix).
    pub fn mix(mut self, mix: Mix, rng: &mut Rng) -> Result<Self> {
        let Self { images, labels, packing, label_kind, .. } = &mut self;
        mix.apply(Mixable { images, labels, layout: packing.layout, label_kind: *label_kind }, rng)?;
        Ok(self)
    }
}
