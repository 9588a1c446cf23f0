//! Runs the encoder on each batch, while the features of earlier ones are copied from the device.

use tch::{Kind, Tensor};

use super::pooling::Pooling;
use crate::cure::{Setting, message};
use crate::device::Downloads;
use crate::error::{Error, Result};
use crate::loader::Loader;
use crate::model::watching_for_training;
use crate::packer::on_host;
use crate::progress;

/// The user's closure, from a batch's images to their features or tokens.
pub(crate) type Encode<'a> = &'a mut dyn FnMut(&Tensor) -> anyhow::Result<Tensor>;

pub(crate) struct Encoder<'a> {
    pub(super) encode: Encode<'a>,
    /// What tells it from other encoders. Feature files hold this text, so its form must never change.
    pub name: Option<String>,
    pub(super) pooling: Option<Pooling>,
    /// The number of features of a sample, once that is known.
    pub width: Option<usize>,
    pub(super) shows_progress: bool,
}

/// Some samples' ids, and `width` features for each.
#[derive(Default)]
pub(crate) struct Encoded {
    pub ids: Vec<i64>,
    pub features: Vec<f32>,
    pub width: usize,
}

impl Encoded {
    fn of([ids, features]: [Tensor; 2]) -> Result<Self> {
        Ok(Self { ids: on_host(&ids)?, features: on_host(&features)?, width: features.size2()?.1 as usize })
    }

    /// `name_of` gives what the error calls the sample with that id.
    pub(crate) fn require_finite(&self, name_of: impl Fn(i64) -> String) -> Result<()> {
        let Some(at) = self.features.iter().position(|value| !value.is_finite()) else { return Ok(()) };
        let sample = name_of(self.ids[at / self.width]);
        let message = format!("the encoder gave {} for {sample}, so no file is written", self.features[at]);
        Err(Error::model(message).hint("if it runs in half precision, try f32"))
    }
}

impl Encoder<'_> {
    /// Delivers the features of epoch 0, batch by batch and in order.
    pub(crate) fn encode_all<B>(
        &mut self,
        loader: &Loader<B>,
        images_and_ids: fn(B) -> (Tensor, Tensor),
        mut deliver: impl FnMut(Encoded) -> Result<()>,
    ) -> Result<()> {
        let _no_grad = tch::no_grad_guard();
        let bar = progress::bar(self.shows_progress, loader.steps(), "batches");
        let mut downloads = Downloads::new(loader.device())?;
        let encoded = loader.epoch(0).enumerate().try_for_each(|(step, batch)| {
            let (images, ids) = images_and_ids(batch?);
            let len = ids.size1()?;
            let features =
                if step == 0 { self.first_features(&images, len)? } else { self.features(&images, len)? };
            downloads.start([ids, features])?;
            while let Some(tensors) = downloads.poll()? {
                deliver(Encoded::of(tensors)?)?;
            }
            bar.inc(1);
            Ok(())
        });
        // The batches before a failure are delivered too, since they may complete a file.
        let mut drain = || {
            while let Some(tensors) = downloads.wait()? {
                deliver(Encoded::of(tensors)?)?;
            }
            Ok(())
        };
        encoded.and(drain())
    }

    /// As [`features`](Self::features), but refuses an encoder in training mode.
    fn first_features(&mut self, images: &Tensor, len: i64) -> Result<Tensor> {
        let (features, sign) = watching_for_training(|| self.features(images, len))?;
        let Some(sign) = sign else { return features };
        let message = format!("{sign}, so the encoder is in training mode and its features would be wrong");
        Err(Error::model(message).hint("export or run it in eval mode"))
    }

    /// Gives `[len, d]` as f32. It is a copy, since an encoder may reuse its output's memory.
    fn features(&mut self, images: &Tensor, len: i64) -> Result<Tensor> {
        let mut output = (self.encode)(images).map_err(Error::callback)?;
        if let Some(pooling) = self.pooling {
            output = pooling.apply(&output)?;
        }
        let size = output.size();
        let wrong = |wanted: &str| {
            Error::model(format!(
                "the encoder's output has the shape {size:?}, but should have [{len}, {wanted}"
            ))
        };
        let found = match size[..] {
            [rows, found @ (1..), ref rest @ ..] if rows == len && rest.iter().all(|&len| len == 1) => {
                found as usize
            }
            [rows, _, _, ..] if rows == len => {
                return Err(wrong("d]").hint(message!("pool its tokens with {}", Setting::Pool)));
            }
            _ => return Err(wrong("d]")),
        };
        let width = *self.width.get_or_insert(found);
        if found != width {
            return Err(wrong(&format!("{width}], with one d throughout a folder")));
        }
        Ok(output.f_reshape([len, -1])?.f_to_dtype(Kind::Float, false, true)?)
    }
}
