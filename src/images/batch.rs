//! A batch of images.

use std::ops::Index;
use std::sync::Arc;

use tch::Tensor;

use crate::error::{Error, Result};
use crate::pixels::{Packing, Picture};
use crate::random::Rng;
use crate::render::columns::BatchColumns;
use crate::render::mix::{Mix, Mixable};
use crate::render::originals::Originals;
use crate::render::preview::preview;
use crate::set::columns::Placement;

/// A batch of images, on the loader's device. `batch[name]` gives any [`tensor`](Self::tensor), and panics if there is none.
///
/// See the [example of the module](crate::images).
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
    /// The set's further columns.
    pub columns: BatchColumns,
    pub(crate) packing: Packing,
    /// If the set has boxes, and its reader only fits each image into the batch.
    pub(crate) originals: Option<Arc<Originals>>,
}

/// The m boxes of a batch of n images, end to end, on the loader's device. Their further tensors go by name, as
/// `batch["boxes.area"]`, `"boxes.crowd"`, `"boxes.difficult"`, `"boxes.masks"` and `"boxes.keypoints"`.
///
/// ```no_run
/// # let batch: tch_feed::images::ImageBatch = todo!();
/// if let Some(boxes) = &batch.boxes {
///     let end = boxes.offsets.int64_value(&[1]);
///     println!("the first image's boxes:\n{}", boxes.values.narrow(0, 0, end));
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Boxes {
    /// `[m, 4]`, f32: left, top, right and bottom, in pixels of the batch's images.
    pub values: Tensor,
    /// `[m]`, i64. From COCO's JSON they are the ids of its categories, unless you ask for other [`BoxLabels`](super::BoxLabels).
    pub labels: Tensor,
    /// `[n + 1]`, i64: image `i` has the boxes from `offsets[i]` up to `offsets[i + 1]`.
    pub offsets: Tensor,
}

impl Boxes {
    pub(super) fn take(columns: &mut BatchColumns) -> Option<Self> {
        Some(Self {
            labels: columns.remove("boxes.labels")?,
            offsets: columns.remove("boxes.offsets")?,
            values: columns.remove("boxes")?,
        })
    }
}

impl ImageBatch {
    /// A tensor by its name, which is that of a column or of one of the fields above.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        match (name, &self.masks, &self.boxes) {
            ("images", ..) => Ok(&self.images),
            ("labels", ..) => Ok(&self.labels),
            ("ids", ..) => Ok(&self.ids),
            ("masks", Some(masks), _) => Ok(masks),
            ("boxes", _, Some(boxes)) => Ok(&boxes.values),
            ("boxes.labels", _, Some(boxes)) => Ok(&boxes.labels),
            ("boxes.offsets", _, Some(boxes)) => Ok(&boxes.offsets),
            _ => self.columns.tensor(name),
        }
    }

    /// Each sample's text in the column of that name.
    pub fn text(&self, name: &str) -> Result<&[String]> {
        self.columns.text(name)
    }

    /// Where each image lies in the batch, so that predictions can be mapped back. They are on the host, so this never waits.
    pub fn placements(&self) -> Result<Vec<Placement>> {
        let not_told =
            || Err(Error::settings("the batch has no placements; set ImageReader::placements(true)"));
        self.columns.placements().unwrap_or_else(not_told)
    }

    /// A contact sheet of the images as a model sees them, with normalisation undone. Masks and boxes are
    /// drawn over them. With views, each sample has a row.
    pub fn preview(&self) -> Result<Picture> {
        preview(&self.packing, &self.views, &self.columns, |name| self.tensor(name))
    }

    /// Mixup, CutMix and label smoothing as the [`Mix`] says, on the batch's device. Call it in a
    /// [`map`](crate::LoaderBuilder::map) hook, and train with `cross_entropy_loss`, which takes the soft labels. Further
    /// columns of classes or values are mixed as the labels are, and others stay.
    pub fn mix(mut self, mix: Mix, rng: &mut Rng) -> Result<Self> {
        let Self { images, views, labels, columns, packing, .. } = &mut self;
        let has_views = !views.is_empty();
        mix.apply(Mixable { images, has_views, labels, columns, layout: packing.layout }, rng)?;
        Ok(self)
    }

    /// [`mix`](Self::mix) with nothing but [`Mix::mixup`].
    pub fn mixup(self, alpha: f64, rng: &mut Rng) -> Result<Self> {
        self.mix(Mix::always().mixup(alpha), rng)
    }

    /// [`mix`](Self::mix) with nothing but [`Mix::cutmix`].
    pub fn cutmix(self, alpha: f64, rng: &mut Rng) -> Result<Self> {
        self.mix(Mix::always().cutmix(alpha), rng)
    }
}

impl Index<&str> for ImageBatch {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.tensor(name).unwrap_or_else(|error| panic!("{error}"))
    }
}
