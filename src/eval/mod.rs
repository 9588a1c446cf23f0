//! The validation loop, for a closure over a live model or for a TorchScript [`Model`].
//!
//! It runs without gradients, and reduces each batch on the device, so the host waits only at the
//! first batch and at the end.
//!
//! ```
//! use tch_feed::eval;
//! use tch_feed::images::{ImageReader, ImageSet};
//! use tch_feed::tch::Kind;
//! # let folder = tempfile::tempdir()?;
//! # for (name, colour) in [("0-red/a.png", [255, 0, 0]), ("1-green/a.png", [0, 255, 0])] {
//! #     tch_feed::pixels::Picture::from_fn(8, 8, |_, _| colour).save(folder.path().join(name))?;
//! # }
//!
//! let loader = ImageReader::eval(ImageSet::folder(&folder)?, 8).loader().build()?;
//! // The "model" scores each class by the mean of one channel.
//! let report = eval::classify(&loader, |images| Ok(images.mean_dim(&[2, 3][..], false, Kind::Float)))?;
//! assert_eq!(report.top1(), 1.0);
//! println!("{report}");
//! # anyhow::Ok(())
//! ```

mod checks;
mod model;
mod origin;
mod report;
mod tally;
mod validation;

pub use model::Model;
pub use report::{ClassCount, EpisodeReport, Prediction, Report};
use tch::Tensor;
pub use validation::{Classifiable, Validation};

use crate::episodes::EpisodeBatch;
use crate::error::Result;
use crate::loader::Loader;
use crate::omniglot::OmniglotBatch;
use crate::provider::ProviderBatch;

/// [`Validation::classify`] with the default settings.
pub fn classify<B: Classifiable>(
    loader: &Loader<B>,
    model: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
) -> Result<Report> {
    Validation::new().classify(loader, model)
}

/// [`Validation::episodes`] with the default settings.
pub fn episodes(
    loader: &Loader<EpisodeBatch>,
    model: impl FnMut(&Tensor, &Tensor, &Tensor) -> anyhow::Result<Tensor>,
) -> Result<EpisodeReport> {
    Validation::new().episodes(loader, model)
}

/// [`Validation::omniglot`] with the default settings.
pub fn omniglot(
    loader: &Loader<OmniglotBatch>,
    model: impl FnMut(&Tensor, &Tensor, i64) -> anyhow::Result<Tensor>,
) -> Result<EpisodeReport> {
    Validation::new().omniglot(loader, model)
}

/// [`Validation::provider`] with the default settings.
pub fn provider(
    loader: &Loader<ProviderBatch>,
    label: &str,
    model: impl FnMut(&ProviderBatch) -> anyhow::Result<Tensor>,
) -> Result<Report> {
    Validation::new().provider(loader, label, model)
}
