//! A batch of patches.

use std::ops::Index;

use tch::Tensor;

use crate::error::Result;
use crate::pixels::{Packing, Picture};
use crate::random::Rng;
use crate::render::columns::BatchColumns;
use crate::render::mix::{Mix, Mixable};
use crate::render::preview::preview;

/// A batch of patches, on the loader's device. `batch[name]` gives any [`tensor`](Self::tensor), and panics if there is none.
///
/// See the [example of the module](crate::slides).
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
    /// The set's further columns.
    pub columns: BatchColumns,
    pub(super) packing: Packing,
}

impl PatchBatch {
    /// A tensor by its name, which is that of a column or of one of the fields above.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        match (name, &self.masks) {
            ("images", _) => Ok(&self.images),
            ("labels", _) => Ok(&self.labels),
            ("ids", _) => Ok(&self.ids),
            ("coords", _) => Ok(&self.coords),
            ("slides", _) => Ok(&self.slides),
            ("masks", Some(masks)) => Ok(masks),
            _ => self.columns.tensor(name),
        }
    }

    /// Each sample's text in the column of that name.
    pub fn text(&self, name: &str) -> Result<&[String]> {
        self.columns.text(name)
    }

    /// A contact sheet of the patches as a model sees them, with normalisation undone and any masks over them.
    pub fn preview(&self) -> Result<Picture> {
        preview(&self.packing, &self.views, &self.columns, |name| self.tensor(name))
    }

    /// As [`ImageBatch::mix`](crate::images::ImageBatch::mix).
    pub fn mix(mut self, mix: Mix, rng: &mut Rng) -> Result<Self> {
        let Self { images, views, labels, columns, packing, .. } = &mut self;
        let has_views = !views.is_empty();
        mix.apply(Mixable { images, has_views, labels, columns, layout: packing.layout }, rng)?;
        Ok(self)
    }
}

impl Index<&str> for PatchBatch {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.tensor(name).unwrap_or_else(|error| panic!("{error}"))
    }
}
