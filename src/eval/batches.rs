//! What a validation needs of a batch, and the model's answers to one.

use anyhow::Context;
use tch::{Kind, Tensor};

use super::own_size::WholeMask;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::images::ImageBatch;
use crate::kinds;
use crate::set::columns::MASKS;

/// A batch with one input and one label for each sample. Implement it for what a
/// [`map`](crate::LoaderBuilder::map) hook of yours returns, to validate on that.
///
/// ```
/// use tch_feed::eval::Classifiable;
/// use tch_feed::tch::Tensor;
///
/// struct Embedded {
///     features: Tensor,
///     labels: Tensor,
///     ids: Tensor,
/// }
///
/// impl Classifiable for Embedded {
///     fn input(&self) -> anyhow::Result<&Tensor> {
///         Ok(&self.features)
///     }
///
///     fn labels(&self) -> anyhow::Result<&Tensor> {
///         Ok(&self.labels)
///     }
///
///     fn ids(&self) -> anyhow::Result<&Tensor> {
///         Ok(&self.ids)
///     }
/// }
/// ```
pub trait Classifiable {
    /// What the model is given.
    fn input(&self) -> anyhow::Result<&Tensor>;

    /// `[n]`, of any integer type: each sample's class, or a negative number for none. For several classes or
    /// values it is `[n, k]`.
    fn labels(&self) -> anyhow::Result<&Tensor>;

    /// `[n]`, i64: what the predictions call each sample.
    fn ids(&self) -> anyhow::Result<&Tensor>;
}

macro_rules! images_with_labels {
    ($batch:ty) => {
        impl Classifiable for $batch {
            fn input(&self) -> anyhow::Result<&Tensor> {
                Ok(&self.images)
            }

            fn labels(&self) -> anyhow::Result<&Tensor> {
                Ok(&self.labels)
            }

            fn ids(&self) -> anyhow::Result<&Tensor> {
                Ok(&self.ids)
            }
        }
    };
}

images_with_labels!(ImageBatch);
#[cfg(feature = "slides")]
images_with_labels!(crate::slides::PatchBatch);

/// The first field is the input, and the second the label.
impl Classifiable for crate::dataset::DatasetBatch {
    fn input(&self) -> anyhow::Result<&Tensor> {
        self.tensors.first().context("the data set has no field for the input")
    }

    fn labels(&self) -> anyhow::Result<&Tensor> {
        self.tensors.get(1).context("the data set has no second field for the label")
    }

    fn ids(&self) -> anyhow::Result<&Tensor> {
        Ok(&self.ids)
    }
}

/// How an input is handed to the model.
pub(super) type Lend = fn(&Tensor) -> Result<Tensor>;

/// A model's answers to one batch. The shapes are those of classification. Other tasks have their own.
pub(super) struct Scored {
    /// `[samples * queries, classes]`.
    pub logits: Tensor,
    /// `[samples, queries]`. Outside episodes a sample is one query.
    pub labels: Tensor,
    /// `[samples * queries]`.
    pub ids: Tensor,
}

pub(super) fn wrong_shape(output: &Tensor, expected: String) -> Error {
    Error::model(format!("the model's output has the shape {:?}, but should have {expected}", output.size()))
}

/// A model's outputs beside labels of the same shape, both `[n, k]` and f32.
pub(super) fn score_vectors(
    batch: &impl Classifiable,
    lend: Lend,
    model: impl FnOnce(&Tensor) -> anyhow::Result<Tensor>,
) -> anyhow::Result<Scored> {
    beside_vectors(model(&lend(batch.input()?)?)?, batch.labels()?, batch.ids()?)
}

pub(super) fn beside_vectors(outputs: Tensor, labels: &Tensor, ids: &Tensor) -> anyhow::Result<Scored> {
    let size = labels.size();
    let is_class_numbers = size.len() == 1 && kinds::is_integer(labels.f_kind()?);
    if is_class_numbers || size.is_empty() {
        let error = Error::settings("the labels are class numbers or none, but each must be a vector");
        return Err(error.hint(message!("read them with {}", Setting::Targets)).into());
    }
    let labels = labels.f_reshape([size[0], -1])?.f_to_kind(Kind::Float)?;
    let is_one_each = outputs.size() == [size[0]] && outputs.numel() == labels.numel();
    if !is_one_each && outputs.size() != size && outputs.size() != labels.size() {
        return Err(wrong_shape(&outputs, format!("{size:?}, as the labels do")).into());
    }
    let logits = outputs.f_to_device(labels.device())?.f_to_kind(Kind::Float)?.f_reshape(labels.size())?;
    Ok(Scored { logits, labels, ids: ids.shallow_clone() })
}

/// A batch with a mask for each image. Implement it as you would [`Classifiable`].
///
/// See the [example of `Classifiable`](crate::eval::Classifiable).
pub trait Segmentable {
    /// What the model is given, and the `[n, H, W]` ids, of any integer type.
    fn images_and_masks(&self) -> anyhow::Result<(&Tensor, &Tensor)>;

    /// The id that is not counted. The default is 255.
    fn ignored_id(&self) -> i64 {
        255
    }

    // Users cannot name its type, so only this crate implements it.
    #[doc(hidden)]
    fn whole_masks(&self) -> Result<Option<Vec<WholeMask>>> {
        Ok(None)
    }
}

impl Segmentable for ImageBatch {
    fn images_and_masks(&self) -> anyhow::Result<(&Tensor, &Tensor)> {
        Ok((&self.images, self.masks.as_ref().context("the images have no masks")?))
    }

    fn ignored_id(&self) -> i64 {
        self.columns.column(MASKS).and_then(|masks| masks.kind().padding()).unwrap_or(-1)
    }

    fn whole_masks(&self) -> Result<Option<Vec<WholeMask>>> {
        WholeMask::of_batch(self)
    }
}

#[cfg(feature = "slides")]
impl Segmentable for crate::slides::PatchBatch {
    fn images_and_masks(&self) -> anyhow::Result<(&Tensor, &Tensor)> {
        Ok((&self.images, self.masks.as_ref().context("the patches have no masks")?))
    }
}
