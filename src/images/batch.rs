//! A batch of images.

use tch::Tensor;

use crate::error::{Result, require};
use crate::pixels::{Packing, Picture};
use crate::random::Rng;
use crate::render::mix::{LabelKind, Mix, Mixable};
use crate::render::overlay;
use crate::set::boxes::Boxes;

/// A batch of images, on the loader's device.
#[derive(Debug)]
#[non_exhaustive]
pub struct ImageBatch {
    /// `[n, C, H, W]`, in the reader's [`PixelFormat`](crate::pixels::PixelFormat).
    pub images: Tensor,
    /// `[n, views, C, H, W]` for each group of [`Views`](crate::pixels::Views), if the reader has any. `images`
    /// is then the first view, in the same memory.
    pub views: Vec<Tensor>,
    /// `[n]`, i64: class numbers, or -1 where there are no labels. After [`mixup`](Self::mixup) or
    /// [`cutmix`](Self::cutmix) it is `[n, classes]`, f32: each class's share. For other
    /// [`Targets`](super::Targets) it is `[n, k]`, f32.
    pub labels: Tensor,
    /// `[n]`, i64: positions in the [`ImageSet`](super::ImageSet).
    pub ids: Tensor,
    /// `[n, H, W]`, i64, if the set has [`Masks`](super::Masks). Padding has their ignored id.
    pub masks: Option<Tensor>,
    /// If the set has boxes. They are clipped to the image, and those with nothing left are dropped.
    pub boxes: Option<Boxes>,
    pub(crate) ignored_id: i64,
    pub(super) packing: Packing,
    pub(super) label_kind: LabelKind,
}

impl ImageBatch {
    /// A contact sheet of the images as a model sees them, with normalisation undone. Masks and boxes are
    /// drawn over them. With views, each sample has a row.
    pub fn preview(&self) -> Result<Picture> {
        if !self.views.is_empty() {
            return self.packing.sheet_of_views(&self.views);
        }
        self.packing.contact_sheet(&self.images, |index, picture| {
            if let Some(masks) = &self.masks {
                overlay::draw_mask(picture, &masks.f_get(index as i64)?, self.ignored_id)?;
            }
            self.boxes.iter().try_for_each(|boxes| overlay::draw_boxes(picture, boxes, index))
        })
    }

    /// Mixup, on the batch's device: blends each image with that at its place in the reversed batch, by one share drawn
    /// from Beta(alpha, alpha). Call it in a [`map`](crate::LoaderBuilder::map) hook, and train with
    /// `cross_entropy_loss`, which takes the soft labels.
    pub fn mixup(mut self, alpha: f64, rng: &mut Rng) -> Result<Self> {
        self.mixable()?.mixup(alpha, rng)?;
        Ok(self)
    }

    /// CutMix, as [`mixup`](Self::mixup): pastes one random box from that image, and mixes
    /// the labels by the box's area.
    pub fn cutmix(mut self, alpha: f64, rng: &mut Rng) -> Result<Self> {
        self.mixable()?.cutmix(alpha, rng)?;
        Ok(self)
    }

    /// Whichever of [`mixup`](Self::mixup) and [`cutmix`](Self::cutmix) the [`Mix`] draws, with its label smoothing.
    pub fn mix(mut self, mix: Mix, rng: &mut Rng) -> Result<Self> {
        mix.apply(self.mixable()?, rng)?;
        Ok(self)
    }

    fn mixable(&mut self) -> Result<Mixable<'_>> {
        require!(self.views.is_empty(), "views cannot be mixed");
        require!(
            self.masks.is_none() && self.boxes.is_none(),
            "masks and boxes cannot follow Mixup or CutMix"
        );
        let Self { images, labels, packing, label_kind, .. } = self;
        Ok(Mixable { images, labels, layout: packing.layout, label_kind: *label_kind })
    }
}
