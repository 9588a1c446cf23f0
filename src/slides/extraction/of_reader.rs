//! An extraction of the patches that a reader has.

use std::path::Path;

use tch::Tensor;

use super::run::{Extracted, FolderRun, OfSlides};
use crate::error::Result;
use crate::features::Extractor;
use crate::loader::LoaderBuilder;
use crate::slides::batch::PatchBatch;
use crate::slides::reader::SlideReader;

/// The [`Extractor`] for patches. It writes `<slide's name>.h5` for each slide, with `features` (n, d) and `coords`
/// (n, 2) as CLAM and TRIDENT have them. A second run makes only the missing files.
///
/// It takes the patches of a reader. [`CohortExtraction`](super::CohortExtraction) tiles slides as it goes.
///
/// ```no_run
/// use tch_feed::slides::{Extraction, PatchSet, SlideReader};
/// use tch_feed::{Device, eval::Model};
///
/// let device = Device::cuda_if_available();
/// let mut encoder = Model::load("encoder.pt", device)?;
/// let done = Extraction::new(SlideReader::eval(PatchSet::table("patches.csv")?, 256), "features")
///     .run(|loader| loader.device(device), |images| Ok(encoder.forward(&[images])?))?;
/// println!("{done}");
/// # anyhow::Ok(())
/// ```
pub type Extraction = Extractor<OfSlides<SlideReader>>;

impl Extraction {
    /// Extracts the patches of an evaluation reader into `folder`.
    pub fn new(reader: SlideReader, folder: impl AsRef<Path>) -> Self {
        Self::of_slides(reader, folder.as_ref())
    }

    /// `configure` sets the loader's device, batch size and so on, but not its order or shard.
    /// `encode` maps `n` patches to `[n, d]`.
    ///
    /// A file that was made from another slide, or from other patches or settings, is an error. So is a slide that
    /// cannot be read, unless the loader skips errors.
    pub fn run(
        self,
        configure: impl FnOnce(LoaderBuilder<PatchBatch>) -> LoaderBuilder<PatchBatch>,
        mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Extracted> {
        let reader = &self.input.patches;
        let set = &reader.set;
        let slides =
            set.slides.iter().enumerate().map(|(slide, path)| (set.slide_name(slide), path.as_path()));
        let (mut run, own) = FolderRun::start(&self, reader, None, slides.collect(), &mut encode)?;
        run.extract(self.input.patches, own.into_iter().map(|slide| (slide, None)), configure)?;
        run.finish()
    }
}
