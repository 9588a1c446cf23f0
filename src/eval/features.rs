//! The features of a set of images, in one file.

use std::path::{Path, PathBuf};

use tch::Tensor;

use crate::error::{Result, bad_data, require};
use crate::features::Extractor;
use crate::features::encoder::Encoded;
use crate::features::writing::NewFile;
use crate::images::ImageBatch;
use crate::loader::Loader;
use crate::order::Phase;
use crate::storage;

/// The [`Extractor`] for images. It writes one file of `features` (n, d), `ids` (n) and `names` (n).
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
pub type ImageExtraction = Extractor<OfImages>;

/// The images come with the loader that is given to `run`.
#[derive(Clone, Debug)]
pub struct OfImages;

/// What one run of an [`ImageExtraction`] did.
///
/// See the [example of `ImageExtraction`](crate::eval::ImageExtraction).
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
        Self::of(OfImages, path.as_ref())
    }

    /// Runs epoch 0 through `encode`, which maps n images to `[n, d]`.
    pub fn run(
        self,
        loader: &Loader<ImageBatch>,
        mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<ExtractedImages> {
        require!(
            loader.settings().phase == Phase::Eval,
            "extraction takes every image once, so it needs an evaluation reader"
        );
        let mut encoder = self.encoder(&mut encode)?;
        let mut path = self.out;
        let shard = loader.shard();
        if shard.world() > 1 {
            path.set_extension(format!("{}-of-{}.h5", shard.rank(), shard.world()));
        }
        let name_of =
            |id: i64| loader.reader().identify(id as usize).pop().map_or(String::new(), |(_, name)| name);
        let skipped_before = loader.stats().skipped;
        let mut ids = Vec::new();
        storage::remove_leftovers([&path]);
        NewFile::write(&path, |file| {
            // The first batch tells how wide the dataset has to be.
            let mut features = None;
            let append = |batch: Encoded| {
                batch.require_finite(name_of)?;
                ids.extend(batch.ids);
                let dataset = match &mut features {
                    Some(dataset) => dataset,
                    none => none.insert(file.add_growing("features", batch.width)?),
                };
                dataset.append(&batch.features)
            };
            encoder.encode_all(loader, |batch| (batch.images, batch.ids), append)?;
            let Some(features) = features else { bad_data!("there is no image to extract features of") };
            features.set_text("encoder", encoder.name)?;
            file.add("ids", &[ids.len()], &ids)?;
            file.add_texts("names", &ids.iter().map(|&id| name_of(id)).collect::<Vec<_>>())
        })?;
        Ok(ExtractedImages { path, images: ids.len(), skipped: loader.stats().skipped - skipped_before })
    }
}
