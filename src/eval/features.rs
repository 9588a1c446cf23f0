//! The features of a set of images, in one file.

use std::path::{Path, PathBuf};

use rust_hdf5::H5File;
use tch::Tensor;

use crate::error::{Error, ErrorKind, Result, bad_data, require};
use crate::images::ImageBatch;
use crate::loader::Loader;
use crate::order::Phase;
use crate::slides::Pooling;
use crate::slides::features::{Encoder, FeatureRows};
use crate::storage;

/// The features that are written together.
const CHUNK_VALUES: usize = 1 << 18;

/// Writes an HDF5 file of `features` (n, d) as float32, `ids` (n) and `names` (n), atomically. It comes with the
/// feature `slides`.
///
/// ```no_run
/// use tch_feed::eval::{ImageExtraction, Model};
/// use tch_feed::images::{ImageReader, ImageSet};
///
/// let loader = ImageReader::eval(ImageSet::unlabelled("photos")?, 224).loader().build()?;
/// let mut encoder = Model::load("encoder.pt", loader.device())?;
/// ImageExtraction::new("features.h5").run(&loader, |images| Ok(encoder.forward(&[images])?))?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ImageExtraction {
    path: PathBuf,
    pooling: Option<Pooling>,
    shows_progress: bool,
}

/// What one run of an [`ImageExtraction`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExtractedImages {
    /// The file that it wrote. A sharded loader's has its rank in the name, as in `F.0-of-8.h5`.
    pub path: PathBuf,
    /// The rows of features in it.
    pub images: usize,
    /// The images that the loader skipped.
    pub skipped: u64,
}

impl ImageExtraction {
    /// It will write this file.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), pooling: None, shows_progress: true }
    }

    /// Makes one vector of an encoder's tokens.
    pub fn pool(mut self, pooling: Pooling) -> Self {
        self.pooling = Some(pooling);
        self
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress(mut self, show: bool) -> Self {
        self.shows_progress = show;
        self
    }

    /// Runs epoch 0 through `encode`, which maps n images to `[n, d]`. Features that are NaN or infinite are an error.
    pub fn run(
        mut self,
        loader: &Loader<ImageBatch>,
        mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<ExtractedImages> {
        require!(
            loader.settings().phase == Phase::Eval,
            "extraction takes every image once, so it needs an evaluation reader"
        );
        let shard = loader.shard();
        if shard.world() > 1 {
            self.path.set_extension(format!("{}-of-{}.h5", shard.rank(), shard.world()));
        }
        let failed = |error| Error::new(ErrorKind::Io, error).at(&self.path);
        let name_of = |&id: &i64| loader.identify(id).pop().map_or(String::new(), |(_, name)| name);
        let mut encoder = Encoder {
            closure: &mut encode,
            pooling: self.pooling,
            width: None,
            shows_progress: self.shows_progress,
        };
        let skipped_before = loader.stats().skipped;
        let mut ids = Vec::new();
        storage::remove_leftovers([&self.path]);
        storage::replace(&self.path, |partial| {
            let file = H5File::options().no_locking().create(partial).map_err(failed)?;
            let mut features = None;
            let mut append = |rows: FeatureRows| {
                let width = rows.features.len() / rows.ids.len();
                if let Some(at) = rows.features.iter().position(|value| !value.is_finite()) {
                    return Err(Error::model(format!(
                        "the encoder gave {} for {}",
                        rows.features[at],
                        name_of(&rows.ids[at / width])
                    )));
                }
                let dataset = match &mut features {
                    Some(dataset) => dataset,
                    none => {
                        let growing = file
                            .new_dataset::<f32>()
                            .shape([0, width as u64])
                            .max_shape(&[None, Some(width as u64)]);
                        none.insert(
                            growing
                                .chunk(&[CHUNK_VALUES.div_ceil(width) as u64, width as u64])
                                .create("features")
                                .map_err(failed)?,
                        )
                    }
                };
                ids.extend(rows.ids);
                dataset.append(&rows.features).map_err(failed)
            };
            encoder.encode_all(loader, |batch| (batch.images, batch.ids, None), &mut append)?;
            if ids.is_empty() {
                bad_data!("there is no image to extract features of");
            }
            let names: Vec<String> = ids.iter().map(name_of).collect();
            file.write_vlen_strings("names", &names.iter().map(String::as_str).collect::<Vec<_>>())
                .map_err(failed)?;
            file.new_dataset::<i64>()
                .shape([ids.len() as u64])
                .create("ids")
                .and_then(|dataset| dataset.write_raw(&ids))
                .map_err(failed)?;
            file.close().map_err(failed)
        })?;
        Ok(ExtractedImages {
            path: self.path,
            images: ids.len(),
            skipped: loader.stats().skipped - skipped_before,
        })
    }
}
