//! Runs an encoder over slides, and writes one feature file for each.

use std::path::Path;

use tch::Tensor;

use super::pooling::Pooling;
use super::run::{Extracted, Options, Run, pixel_settings, settings_of};
use crate::error::Result;
use crate::loader::LoaderBuilder;
use crate::order::Shard;
use crate::slides::batch::PatchBatch;
use crate::slides::reader::SlideReader;

/// Writes `<slide's name>.h5` for each slide, with `features` (n, d) and `coords` (n, 2) as CLAM and TRIDENT have
/// them. Each file appears whole or not at all, and a second run does only the missing ones.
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
#[must_use]
pub struct Extraction {
    reader: SlideReader,
    options: Options,
}

/// The settings that both kinds of extraction have.
macro_rules! shared_settings {
    () => {
        /// Takes one rank's share of the slides.
        pub fn shard(mut self, shard: Shard) -> Self {
            self.options.shard = shard;
            self
        }

        /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
        pub fn progress(mut self, show: bool) -> Self {
            self.options.shows_progress = show;
            self
        }

        /// Has each file hold the SHA-256 of the encoder's file. A folder with files of another encoder is refused.
        pub fn encoder_file(mut self, path: impl AsRef<Path>) -> Self {
            self.options.encoder_file = Some(path.as_ref().into());
            self
        }

        /// As [`encoder_file`](Self::encoder_file), or beside it, with a name of yours.
        pub fn encoder_name(mut self, name: impl Into<String>) -> Self {
            self.options.encoder_name = Some(name.into());
            self
        }

        /// Makes one vector of an encoder's tokens. That counts as part of the encoder.
        pub fn pool(mut self, pooling: Pooling) -> Self {
            self.options.pooling = Some(pooling);
            self
        }
    };
}
pub(super) use shared_settings;

impl Extraction {
    /// Extracts the patches of an evaluation reader into `folder`.
    pub fn new(reader: SlideReader, folder: impl AsRef<Path>) -> Self {
        Self { reader, options: Options::new(folder.as_ref()) }
    }

    shared_settings!();

    /// `configure` sets the loader's device, batch size and so on, but not its order or shard.
    /// `encode` maps `n` patches to `[n, d]`, and runs without gradients.
    ///
    /// A file that was made from another slide, or from other patches or settings, is an error. So are features that are NaN or infinite,
    /// and a slide that cannot be read, unless the loader skips errors.
    pub fn run(
        self,
        configure: impl FnOnce(LoaderBuilder<PatchBatch>) -> LoaderBuilder<PatchBatch>,
        mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Extracted> {
        let Self { reader, options } = self;
        settings_of(&reader)?;
        let mut run = Run::start(&options, pixel_settings(&reader, None)?, &mut encode)?;
        let set = &reader.set;
        let all = 0..set.slides.len();
        let named = |slide: usize| (set.slide_name(slide), &set.slides[slide]);
        run.folder.check_names(all.clone().map(named))?;
        let own = all.filter(|&slide| options.owns(slide));
        run.folder.check_slides(own.clone().map(named))?;
        run.extract(reader, own.map(|slide| (slide, None)), configure)?;
        run.finish()
    }
}
