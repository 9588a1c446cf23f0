//! A batch of images, and the augmentations that mix its samples.

use tch::{Kind, Tensor};

use crate::error::{Error, Result, require};
use crate::pixels::{Layout, Packing, Picture};
use crate::random::Rng;

/// A batch of images, on the loader's device.
#[derive(Debug)]
#[non_exhaustive]
pub struct ImageBatch {
    /// `[n, C, H, W]`, in the reader's [`PixelFormat`](crate::pixels::PixelFormat).
    pub images: Tensor,
    /// `[n]`, i64: class numbers, or -1 where there are no labels. After [`mixup`](Self::mixup) or
    /// [`cutmix`](Self::cutmix) it is `[n, classes]`, f32: each class's share.
    pub labels: Tensor,
    /// `[n]`, i64: positions in the [`ImageSet`](super::ImageSet).
    pub ids: Tensor,
    pub(super) packing: Packing,
    pub(super) classes: Option<usize>,
}

impl ImageBatch {
    /// A contact sheet of the images as a model sees them, with normalisation undone.
    pub fn preview(&self) -> Result<Picture> {
        self.packing.contact_sheet(&self.images)
    }

    /// Mixup, on the batch's device: blends each image with the one before it, by one share drawn
    /// from Beta(alpha, alpha). Call it in a [`map`](crate::LoaderBuilder::map) hook, and train with
    /// `cross_entropy_loss`, which takes the soft labels.
    pub fn mixup(mut self, alpha: f64, rng: &mut Rng) -> Result<Self> {
        require!(self.images.f_kind()? != Kind::Uint8, "Mixup needs float images, not Uint8");
        let own = share(alpha, rng)?;
        self.images = blend(&self.images, own)?;
        self.with_labels_mixed(own)
    }

    /// CutMix, as [`mixup`](Self::mixup): pastes one random box from the image before, and mixes
    /// the labels by the box's area.
    pub fn cutmix(mut self, alpha: f64, rng: &mut Rng) -> Result<Self> {
        let reach = (1.0 - share(alpha, rng)?).sqrt() / 2.0;
        let size = self.images.size4()?;
        let axes = if self.packing.layout == Layout::Hwc {
            [(1, size.1), (2, size.2)]
        } else {
            [(2, size.2), (3, size.3)]
        };
        let mut copy = self.images.f_empty_like()?;
        copy.f_copy_(&self.images)?;
        self.images = copy;
        let mut area = self.images.shallow_clone();
        let mut pasted = 1.0;
        for (axis, len) in axes {
            let centre = rng.below(len as usize) as i64;
            let half = (reach * len as f64) as i64;
            let start = (centre - half).max(0);
            let end = (centre + half).min(len);
            area = area.f_narrow(axis, start, end - start)?;
            pasted *= (end - start) as f64 / len as f64;
        }
        area.f_copy_(&area.f_roll([1], [0])?)?;
        self.with_labels_mixed(1.0 - pasted)
    }

    fn with_labels_mixed(mut self, own: f64) -> Result<Self> {
        if self.labels.dim() == 1 {
            let classes = self.classes.ok_or_else(|| Error::settings("Mixup and CutMix need labels"))?;
            let all = Tensor::f_arange(classes as i64, (Kind::Int64, self.labels.device()))?;
            self.labels = self.labels.f_unsqueeze(1)?.f_eq_tensor(&all)?.f_to_kind(Kind::Float)?;
        }
        self.labels = blend(&self.labels, own)?;
        Ok(self)
    }
}

fn share(alpha: f64, rng: &mut Rng) -> Result<f64> {
    require!((1e-6..=1e6).contains(&alpha), "alpha is {alpha}, but must be from 0.000001 to 1000000");
    Ok(rng.symmetric_beta(alpha))
}

fn blend(rows: &Tensor, own: f64) -> Result<Tensor> {
    Ok(rows.f_lerp(&rows.f_roll([1], [0])?, 1.0 - own)?)
}
