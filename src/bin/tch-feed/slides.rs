//! The slide reader's flags, and the actions that only it has.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use tch_feed::eval::Model;
use tch_feed::pixels::{Augment, Picture};
use tch_feed::slides::{Annotations, Extraction, Grid, Patch, PatchSet, Slide, SlideReader};

use crate::arguments::Pixels;
use crate::readers::{Context, With};

#[derive(Args)]
pub struct Slides {
    /// A patch table or .h5 file, or a slide or folder of slides to tile
    path: PathBuf,
    /// The slide, or folder of slides, for patch files that do not name theirs
    #[arg(long, value_name = "FILE")]
    slide: Option<PathBuf>,
    /// With --slide: the table's column of labels
    #[arg(long, value_name = "NAME", requires = "slide")]
    label_column: Option<String>,
    /// The side of patches that have no size of their own [default: 256]
    #[arg(long)]
    size: Option<usize>,
    /// The level of patches that have none of their own
    #[arg(long, default_value_t = 0)]
    level: usize,
    /// Read at this many microns per pixel
    #[arg(long, conflicts_with = "level")]
    mpp: Option<f64>,
    /// The slides' own microns per pixel, where theirs are missing or wrong
    #[arg(long, value_name = "MPP")]
    slide_mpp: Option<f64>,
    /// Resize each patch to this side after reading it
    #[arg(long, value_name = "SIZE")]
    resize: Option<usize>,
    /// When tiling: the distance between patches [default: their size]
    #[arg(long)]
    stride: Option<usize>,
    /// When tiling: the pixels that neighbours share
    #[arg(long, conflicts_with = "stride")]
    overlap: Option<usize>,
    /// When tiling: the share of a patch that must be tissue; 0 keeps all [default: 0.25]
    #[arg(long, value_name = "SHARE")]
    min_tissue: Option<f64>,
    /// Keep and label the patches inside these QuPath or ASAP annotations, of one slide
    #[arg(long, value_name = "FILE")]
    annotations: Option<PathBuf>,
    /// Also save the patches as a table
    #[arg(long, value_name = "F.csv")]
    save_table: Option<PathBuf>,
    /// With --train: add stain jitter of this strength, such as 0.05
    #[arg(long, value_name = "STRENGTH", requires = "train")]
    stain: Option<f64>,
    /// Read everything through OpenSlide
    #[arg(long)]
    no_direct: bool,
    /// Above level 0, move patches to whole pixels, which changes them slightly
    #[arg(long, conflicts_with = "no_direct")]
    snap_to_level: bool,
    #[command(flatten)]
    pixels: Pixels,
}

fn is_one_of(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

impl Slides {
    fn size(&self) -> usize {
        self.size.unwrap_or(256)
    }

    fn tiles(&self) -> bool {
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
            .with(self.pixels.filter, SlideReader::filter)
            .direct(!self.no_direct)
            .snap_to_level(self.snap_to_level)
            .format(context.format(&self.pixels, None)?))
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
        let extraction = Extraction::new(self.reader(context)?, folder).shard(context.shard);
        let done =
            extraction.run(|builder| context.configure(builder), |images| Ok(encoder.forward(&[images])?))?;
        let (written, kept, skipped) = (done.written.len(), done.kept.len(), done.skipped);
        crate::print(format!(
            "{}: {written} files written, {kept} already finished, {skipped} patches skipped",
            folder.display()
        ))
    }
}
