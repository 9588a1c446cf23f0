//! Runs the encoder on each batch while the features of those before it come down.

use tch::{Kind, Tensor};

use super::pooling::Pooling;
use super::writer::FeatureRows;
use crate::device::Downloads;
use crate::error::{Error, Result};
use crate::loader::Loader;
use crate::model::watching_for_training;
use crate::progress;

pub(crate) struct Encoder<'a> {
    pub closure: &'a mut dyn FnMut(&Tensor) -> anyhow::Result<Tensor>,
    pub pooling: Option<Pooling>,
    /// The features of a patch, once they are known.
    pub width: Option<usize>,
    pub shows_progress: bool,
}

impl Encoder<'_> {
    /// `parts` gives a batch's images, ids and corners.
    pub(crate) fn encode_all<B>(
        &mut self,
        loader: &Loader<B>,
        parts: fn(B) -> (Tensor, Tensor, Option<Tensor>),
        deliver: &mut dyn FnMut(FeatureRows) -> Result<()>,
    ) -> Result<()> {
        let _no_grad = tch::no_grad_guard();
        let bar = progress::bar(self.shows_progress, loader.steps(), "batches");
        let mut downloads = Downloads::new(loader.device())?;
        let encoded = loader.epoch(0).enumerate().try_for_each(|(step, batch)| {
            let (images, ids, corners) = parts(batch?);
            let patches = ids.size1()?;
            let features = if step == 0 {
                self.first_features(&images, patches)?
            } else {
                self.features(&images, patches)?
            };
            downloads.start([ids, features].into_iter().chain(corners).collect())?;
            while let Some(tensors) = downloads.poll()? {
                deliver(rows(&tensors)?)?;
            }
            bar.inc(1);
            Ok(())
        });
        // After a failure too, since these may finish a slide.
        let mut drain = || {
            while let Some(tensors) = downloads.wait()? {
                deliver(rows(&tensors)?)?;
            }
            Ok(())
        };
        encoded.and(drain())
    }

    /// As [`features`](Self::features), but refuses an encoder in training mode.
    fn first_features(&mut self, images: &Tensor, patches: i64) -> Result<Tensor> {
        let (features, sign) = watching_for_training(|| self.features(images, patches))?;
        let Some(sign) = sign else { return features };
        let message = format!("{sign}, so the encoder is in training mode and its features would be wrong");
        Err(Error::model(message).hint("export or run it in eval mode"))
    }

    /// `[patches, d]`. It is a copy, since an encoder may reuse its output's memory.
    fn features(&mut self, images: &Tensor, patches: i64) -> Result<Tensor> {
        let mut output = (self.closure)(images).map_err(Error::callback)?;
        if let Some(pooling) = self.pooling {
            output = pooling.apply(&output)?;
        }
        let size = output.size();
        let wrong = |wanted: &str| {
            Error::model(format!(
                "the encoder's output has the shape {size:?}, but should have [{patches}, {wanted}"
            ))
        };
        let found = match size[..] {
            [rows, found @ (1..), ref rest @ ..] if rows == patches && rest.iter().all(|&len| len == 1) => {
                found as usize
            }
            [rows, _, _, ..] if rows == patches => {
                return Err(wrong("d]").hint("pool its tokens with Extraction::pool"));
            }
            _ => return Err(wrong("d]")),
        };
        let width = *self.width.get_or_insert(found);
        if found != width {
            return Err(wrong(&format!("{width}], with one d throughout a folder")));
        }
        Ok(output.f_reshape([patches, -1])?.f_to_dtype(Kind::Float, false, true)?)
    }
}

fn rows(downloaded: &[Tensor]) -> Result<FeatureRows> {
    Ok(FeatureRows {
        ids: Vec::try_from(&downloaded[0])?,
        corners: downloaded
            .get(2)
            .map_or(Ok(Vec::new()), |corners| Vec::try_from(corners.f_reshape([-1])?))?,
        features: Vec::try_from(downloaded[1].f_reshape([-1])?)?,
    })
}
