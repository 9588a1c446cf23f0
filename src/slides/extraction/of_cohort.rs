//! An extraction that opens and tiles only the slides that it has still to do.

use std::path::Path;

use tch::Tensor;

use super::folder::FinishedFile;
use super::provenance::Provenance;
use super::run::{Extracted, FolderRun, OfSlides};
use crate::error::Result;
use crate::features::Extractor;
use crate::loader::{LoaderBuilder, OnError};
use crate::order::{Digest, Fingerprint};
use crate::parallel;
use crate::slides::batch::PatchBatch;
use crate::slides::patches::{Cohort, Grid, PatchSet, Tiler};
use crate::slides::reader::SlideReader;

/// So many slides are tiled side by side, and then share a loader.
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
pub type CohortExtraction = Extractor<OfSlides<Untiled>>;

/// The patches of a cohort, before its slides are opened.
pub struct Untiled {
    cohort: Cohort,
    grid: Grid,
    /// It has the settings, and is given the patches of each few slides.
    reader: SlideReader,
}

impl CohortExtraction {
    /// Extracts the grid's patches of each slide into `folder`. Of a finished slide it reads only enough to
    /// see that it is the same, and of another shard's nothing. Patches have labels only from annotations.
    pub fn new(cohort: Cohort, grid: Grid, folder: impl AsRef<Path>) -> Self {
        let reader = SlideReader::eval(PatchSet::default(), grid.size);
        Self::of_slides(Untiled { cohort, grid, reader }, folder.as_ref())
    }

    /// Gives the reader its format, resizing, stain normalisation and so on.
    pub fn reader(mut self, configure: impl FnOnce(SlideReader) -> SlideReader) -> Self {
        let Untiled { grid, reader, .. } = &mut self.input.patches;
        *reader = configure(SlideReader::eval(PatchSet::default(), grid.size));
        self
    }

    /// As `run` of an [`Extraction`](super::Extraction), with a loader for every few slides. If the cohort skips
    /// errors so do the loaders, with no limit unless `configure` sets one.
    pub fn run(
        self,
        mut configure: impl FnMut(LoaderBuilder<PatchBatch>) -> LoaderBuilder<PatchBatch>,
        mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Extracted> {
        let Untiled { cohort, grid, reader } = &self.input.patches;
        let tiler = Tiler::new(cohort, grid)?;
        let slides = tiler.slides().iter().map(|slide| (slide.name.as_os_str(), slide.path.as_path()));
        let (mut run, own) = FolderRun::start(&self, reader, grid.mpp, slides.collect(), &mut encode)?;
        run.equal_settings = equal_settings(reader, grid)?;

        // If a slide's annotations or mask cannot be read here, tiling the slide reports that.
        let recipes = parallel::map_waiting(parallel::cores(), &own, |&slide| tiler.recipe(slide).ok());
        let settings = run.settings.value();
        let hash = |slide: usize, recipe: Option<Digest>, mpp: Option<f64>| {
            let is_default = mpp != tiler.possible_mpps(slide)[0];
            Provenance::hash(
                recipe?.number(settings).number(mpp.map_or(0, f64::to_bits)).number(is_default.into()),
            )
        };
        let mut in_doubt = Vec::new();
        let mut missing = Vec::new();
        for (slide, recipe) in own.into_iter().zip(recipes) {
            let member = &tiler.slides()[slide];
            let path = run.folder.file_of(&member.name);
            let Some(FinishedFile { provenance, .. }) = run.folder.finished(&path)? else {
                missing.push((slide, recipe));
                continue;
            };
            let expected = tiler.possible_mpps(slide).map(|mpp| hash(slide, recipe, mpp));
            let has_this_recipe = provenance.recipe.is_some() && expected.contains(&provenance.recipe);
            if has_this_recipe && !provenance.may_predate_the_slide(&path, &member.path) {
                run.keep(path, provenance.skipped);
            } else {
                in_doubt.push((slide, recipe));
            }
        }

        // Those in doubt come first, so that other settings are refused before anything is written.
        let groups: Vec<_> = in_doubt.chunks(SLIDES_AT_ONCE).chain(missing.chunks(SLIDES_AT_ONCE)).collect();
        let classes = if groups.is_empty() { Vec::new() } else { tiler.annotated_classes() };
        let on_error = if cohort.skips_errors { OnError::Skip } else { OnError::Fail };
        for group in groups {
            let slides: Vec<_> = group.iter().map(|&(slide, _)| slide).collect();
            let mut reader = reader.clone();
            reader.set = tiler.tile(&slides, Some(&classes), false)?;
            let tiled = group.iter().zip(&reader.set.details);
            let recipes: Vec<_> =
                tiled.map(|(&(slide, recipe), details)| hash(slide, recipe, details.mpp)).collect();
            run.extract(reader, recipes.into_iter().enumerate(), |loader| {
                configure(loader.on_error(on_error).max_skips(usize::MAX))
            })?;
        }
        run.finish()
    }
}

/// A reader gives a grid's patches the same pixels whether or not it repeats the grid's mpp, as the command line's does.
/// This is the hash of the reader's settings when they are written the other way.
fn equal_settings(reader: &SlideReader, grid: &Grid) -> Result<Option<Digest>> {
    let mut other = reader.clone();
    other.mpp = match reader.mpp {
        _ if reader.tolerance != grid.tolerance => return Ok(None),
        None => grid.mpp,
        mpp if mpp == grid.mpp => None,
        Some(_) => return Ok(None),
    };
    let mut entries = Fingerprint::default();
    other.describe(&other.packing()?, &mut entries);
    Ok(Some(entries.digest()))
}
