//! The slide reader from its flags, and the actions that only it has.

use std::path::Path;

use anyhow::{Result, ensure};
use tch_feed::eval::Model;
use tch_feed::pixels::{Augment, Picture};
use tch_feed::slides::{Annotations, Extraction, Grid, Patch, PatchSet, Slide, SlideReader};

use crate::arguments::Slides;
use crate::context::Context;
use crate::output::print;
use crate::with::With;

fn is_one_of(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

impl Slides {
    fn size(&self) -> usize {
        self.size.unwrap_or(256)
    }

    pub fn tiles(&self) -> bool {
        self.slide.is_none() && !is_one_of(&self.path, &["csv", "tsv", "txt", "tab", "h5", "hdf5"])
    }

    fn patches(&self) -> Result<PatchSet> {
        let mut set = if self.tiles() {
            let slides: Vec<_> = Slide::open_all(&self.path)?
                .into_iter()
                .map(|slide| slide.with(self.slide_mpp, Slide::with_mpp))
                .collect();
            let grid = Grid::new(self.size())
                .level(self.level)
                .with(self.mpp, Grid::mpp)
                .with(self.min_tissue, Grid::min_tissue);
            PatchSet::grid(&slides, &grid.with(self.stride, Grid::stride).with(self.overlap, Grid::overlap))?
        } else {
            let tiling = self.stride.or(self.overlap).is_some() || self.min_tissue.is_some();
            ensure!(
                !tiling,
                "--stride, --overlap and --min-tissue are for tiling a slide, but the patches are listed"
            );
            ensure!(
                self.slide.is_some() || !is_one_of(&self.path, &["h5", "hdf5"]),
                "{} does not name its slide; give --slide",
                self.path.display()
            );
            match (&self.slide, &self.label_column) {
                (Some(slides), Some(column)) => PatchSet::import_labelled(&self.path, slides, column),
                (Some(slides), None) => PatchSet::import(&self.path, slides),
                (None, _) => PatchSet::table(&self.path),
            }?
        };
        if let Some(mpp) = self.slide_mpp {
            set = (0..set.slides().len()).try_fold(set, |set, slide| set.with_mpp(slide, mpp))?;
        }
        if let Some(annotations) = &self.annotations {
            set = set.label_by(&[Annotations::load(annotations)?], None)?;
        }
        self.save_table.iter().try_for_each(|table| set.save(table))?;
        Ok(set)
    }

    pub fn reader(&self, context: &Context) -> Result<SlideReader> {
        ensure!(context.flags.split.is_none(), "slides have no splits");
        let set = self.patches()?;
        let own = set
            .patches()
            .map(|patch| Some(patch.resize.unwrap_or(patch.size?[0])))
            .reduce(Option::and)
            .flatten();
        let mut reader = SlideReader::new(set, context.phase(), self.size.or(own).unwrap_or(self.size()));
        if context.flags.train {
            reader = reader.augment(Augment::horizontal_flip(0.5)).augment(Augment::vertical_flip(0.5));
        }
        Ok(reader
            .level(self.level)
            .with(self.mpp, SlideReader::mpp)
            .with(self.resize, SlideReader::resize)
            .with(self.stain.map(Augment::stain), SlideReader::augment)
            .with(self.recipe.augment(), SlideReader::augment)
            .views(self.recipe.views()?)
            .with(self.pixels.filter, SlideReader::filter)
            .own_jpeg_decoder(!self.pixels.no_own_jpeg)
            .direct(!self.no_direct)
            .snap_to_level(self.snap_to_level)
            .format(context.format(&self.pixels)?))
    }

    pub fn overview(&self) -> Result<Picture> {
        let set = self.patches()?;
        let sized = |patch: Patch| {
            if patch.size.is_some() { patch } else { patch.size(self.size()) }
                .level(patch.level.unwrap_or(self.level))
        };
        Ok(PatchSet::new(set.slides(), set.patches().map(sized))?.preview(0, 1024)?)
    }

    pub fn extract(&self, context: &Context, mut encoder: Model, folder: &Path) -> Result<()> {
        ensure!(!self.recipe.has_views(), "a patch has one row of features, so it cannot have views");
        let shard = context.launch.shard();
        let extraction = Extraction::new(self.reader(context)?, folder).shard(shard);
        let done =
            extraction.run(|builder| context.configure(builder), |images| Ok(encoder.forward(&[images])?))?;
        let share = match shard.world() {
            1 => String::new(),
            world => format!(", in the share of rank {} of {world}", shard.rank()),
        };
        print(format!(
            "{}: {} files written, {} already finished, {} patches skipped{share}",
            folder.display(),
            done.written.len(),
            done.kept.len(),
            done.skipped
        ))
    }
}
