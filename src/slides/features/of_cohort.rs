//! An extraction that opens and tiles only the slides that it has still to do.

use std::path::Path;

use tch::Tensor;

use super::extraction::shared_settings;
use super::pooling::Pooling;
use super::record::Stamp;
use super::run::{Extracted, Options, Run, pixel_settings, settings_of};
use crate::error::Result;
use crate::loader::LoaderBuilder;
use crate::order::{Digest, Shard};
use crate::parallel;
use crate::slides::batch::PatchBatch;
use crate::slides::cohort::{Cohort, Listed};
use crate::slides::grid::Grid;
use crate::slides::reader::SlideReader;
use crate::slides::set::PatchSet;

/// So many are tiled side by side, and then share a loader.
const SLIDES_AT_ONCE: usize = 32;

/// An [`Extraction`](super::Extraction) that tiles each slide of a cohort when its turn comes.
///
/// ```no_run
/// use tch_feed::slides::{Cohort, CohortExtraction, Grid};
/// use tch_feed::{Device, eval::Model};
///
/// let device = Device::cuda_if_available();
/// let mut encoder = Model::load("encoder.pt", device)?;
/// let done = CohortExtraction::new(Cohort::new("slides"), Grid::new(256).mpp(0.5), "features")
///     .encoder_file("encoder.pt")
///     .run(|loader| loader.device(device), |images| Ok(encoder.forward(&[images])?))?;
/// println!("{done}");
/// # anyhow::Ok(())
/// ```
#[must_use]
pub struct CohortExtraction {
    patches: Patches,
    options: Options,
}

struct Patches {
    cohort: Cohort,
    grid: Grid,
    reader: Box<dyn Fn(SlideReader) -> SlideReader + Send + Sync>,
}

impl Patches {
    fn reader(&self, set: PatchSet) -> SlideReader {
        (self.reader)(SlideReader::eval(set, self.grid.size))
    }
}

impl CohortExtraction {
    /// Extracts the grid's patches of each slide into `folder`. Of a finished slide it reads only enough to
    /// see that it is the same, and of another shard's nothing. Patches have labels only from annotations.
    pub fn new(cohort: Cohort, grid: Grid, folder: impl AsRef<Path>) -> Self {
        Self {
            patches: Patches { cohort, grid, reader: Box::new(|reader| reader) },
            options: Options::new(folder.as_ref()),
        }
    }

    shared_settings!();

    /// Gives the reader its format, resizing, stain normalisation and so on.
    pub fn reader(mut self, configure: impl Fn(SlideReader) -> SlideReader + Send + Sync + 'static) -> Self {
        self.patches.reader = Box::new(configure);
        self
    }

    /// As [`Extraction::run`](super::Extraction::run), with a loader for every few slides. If the cohort skips
    /// errors so do the loaders, with no limit unless `configure` sets one.
    pub fn run(
        self,
        mut configure: impl FnMut(LoaderBuilder<PatchBatch>) -> LoaderBuilder<PatchBatch>,
        mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Extracted> {
        let Self { patches, options } = self;
        let reader = patches.reader(PatchSet::default());
        let settings = settings_of(&reader)?;
        let listed = Listed::new(&patches.cohort, &patches.grid)?;
        let mut run = Run::start(&options, pixel_settings(&reader, patches.grid.mpp)?, &mut encode)?;
        let named = |slide: usize| (listed.slides()[slide].name.as_os_str(), &listed.slides()[slide].path);
        run.folder.check_names((0..listed.slides().len()).map(named))?;

        let own: Vec<usize> = (0..listed.slides().len()).filter(|&slide| options.owns(slide)).collect();
        run.folder.check_slides(own.iter().copied().map(named))?;
        // A file that this cannot read is named when its slide is tiled.
        let recipes = parallel::map_waiting(parallel::cores(), &own, |&slide| listed.recipe(slide).ok());
        let hash = |slide: usize, recipe: Option<Digest>, mpp: Option<f64>| {
            let is_default = mpp != listed.possible_mpps(slide)[0];
            Stamp::hash(
                recipe?
                    .number(settings.value())
                    .number(mpp.map_or(0, f64::to_bits))
                    .number(is_default.into()),
            )
        };
        let mut in_doubt = Vec::new();
        let mut missing = Vec::new();
        for (slide, recipe) in own.into_iter().zip(recipes) {
            let path = run.folder.file_of(&listed.slides()[slide].name);
            let is_ours = |stamp: &Stamp| {
                stamp.recipe.is_some()
                    && listed.possible_mpps(slide).iter().any(|&mpp| hash(slide, recipe, mpp) == stamp.recipe)
            };
            match run.folder.finished(&path)? {
                Some(file)
                    if is_ours(&file.stamp)
                        && !file.may_be_of_an_earlier(&path, &listed.slides()[slide].path) =>
                {
                    run.keep(path, file.stamp.skipped)
                }
                Some(_) => in_doubt.push((slide, recipe)),
                None => missing.push((slide, recipe)),
            }
        }

        // Those in doubt come first, so that other settings are refused before anything is written.
        let groups: Vec<_> = in_doubt.chunks(SLIDES_AT_ONCE).chain(missing.chunks(SLIDES_AT_ONCE)).collect();
        let classes = if groups.is_empty() { Vec::new() } else { listed.annotated_classes() };
        for group in groups {
            let set = listed.tile(
                &group.iter().map(|&(slide, _)| slide).collect::<Vec<_>>(),
                Some(&classes),
                false,
            )?;
            let recipes: Vec<_> = group
                .iter()
                .zip(&set.details)
                .map(|(&(slide, recipe), details)| hash(slide, recipe, details.mpp))
                .collect();
            let skipping = |loader: LoaderBuilder<PatchBatch>| {
                loader.on_error(patches.cohort.on_error).max_skips(usize::MAX)
            };
            run.extract(patches.reader(set), recipes.into_iter().enumerate(), |loader| {
                configure(skipping(loader))
            })?;
        }
        run.finish()
    }
}
