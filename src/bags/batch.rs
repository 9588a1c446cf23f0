//! A batch of bags.

use std::ops::Index;

use tch::Tensor;

use crate::error::Result;
use crate::render::columns::BatchColumns;

/// A batch of n bags with m patches in all, on the loader's device. The longest has l. `batch[name]` gives any
/// [`tensor`](Self::tensor), and panics if there is none.
///
/// See the [example of the module](crate::bags).
#[derive(Debug)]
#[non_exhaustive]
pub struct BagBatch {
    /// `[m, d]`, or if [padded](super::BagReader::padded) `[n, l, d]` with zeros after each bag's own.
    pub features: Tensor,
    /// `[m, 2]` or `[n, l, 2]`, i64: x and y as the file has them, or -1 if it has none.
    pub coords: Tensor,
    /// `[n + 1]`, i64: bag `i` has `offsets[i + 1] - offsets[i]` patches, which unless padded start at `offsets[i]`.
    pub offsets: Tensor,
    /// `[n, l]`, bool, if padded: true for a patch, and false for padding.
    pub mask: Option<Tensor>,
    /// `[n]`: i64 for classes and -1 where there are no labels, or f32 for values. With [`targets`](crate::slides::Cohort::targets) it is `[n, k]`.
    pub labels: Tensor,
    /// `[n]`, i64: positions in the [`BagSet`](super::BagSet).
    pub ids: Tensor,
    /// The set's further columns.
    pub columns: BatchColumns,
}

impl BagBatch {
    /// A tensor by its name, which is that of a column or of one of the fields above.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        match (name, &self.mask) {
            ("features", _) => Ok(&self.features),
            ("coords", _) => Ok(&self.coords),
            ("offsets", _) => Ok(&self.offsets),
            ("labels", _) => Ok(&self.labels),
            ("ids", _) => Ok(&self.ids),
            ("mask", Some(mask)) => Ok(mask),
            _ => self.columns.tensor(name),
        }
    }

    /// Each bag's text in the column of that name.
    pub fn text(&self, name: &str) -> Result<&[String]> {
        self.columns.text(name)
    }

    /// A model that is made for one bag at a time may leave that axis out of its outputs.
    pub(crate) fn with_axis_of_bags(&self, outputs: Tensor) -> Result<Tensor> {
        Ok(if self.ids.numel() == 1 && outputs.dim() == 1 { outputs.f_unsqueeze(0)? } else { outputs })
    }

    /// With what `change` makes of each tensor.
    pub(crate) fn map(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self {
            features: change(&self.features)?,
            coords: change(&self.coords)?,
            offsets: change(&self.offsets)?,
            mask: self.mask.as_ref().map(&change).transpose()?,
            labels: change(&self.labels)?,
            ids: change(&self.ids)?,
            columns: self.columns.map(&change)?,
        })
    }
}

impl Index<&str> for BagBatch {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.tensor(name).unwrap_or_else(|error| panic!("{error}"))
    }
}
