//! Where the patches come from: a cohort that is tiled, or a list.

use std::path::Path;

use anyhow::{Result, ensure};
use tch_feed::images::ImageSet;
use tch_feed::slides::{Annotations, Cohort, Grid, PatchSet};

use crate::arguments::{Labelling, Slides, Tiling};
use crate::context::Context;
use crate::with::With;

fn is_one_of(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// The value of `--classes`, which is names with commas between them, or a file.
pub(super) fn class_names(flag: Option<&Path>) -> Result<Option<Vec<String>>> {
    let Some(flag) = flag else { return Ok(None) };
    Ok(Some(match flag.to_str() {
        Some(text) if text.contains(',') && !flag.exists() => {
            text.split(',').map(|name| name.trim().into()).collect()
        }
        _ => ImageSet::read_classes(flag)?,
    }))
}

/// Keeps to the split of the file of `--splits`, which by default is that for training or validation.
pub(super) fn with_split(cohort: Cohort, file: Option<&Path>, context: &Context) -> Result<Cohort> {
    let name = context.flags.split.as_deref();
    let Some(file) = file else {
        ensure!(name.is_none(), "slides and bags have no splits of their own; give --splits or --fold");
        return Ok(cohort);
    };
    Ok(cohort.split(file, name.unwrap_or(if context.flags.train { "train" } else { "val" })))
}

impl Slides {
    pub(super) fn size(&self) -> usize {
        self.size.unwrap_or(256)
    }

    pub fn tiles(&self) -> bool {
        let lists_patches =
            self.slide.is_some() || is_one_of(&self.path, &["csv", "tsv", "txt", "tab", "h5", "hdf5"]);
        !lists_patches || Cohort::is_table(&self.path)
    }

    pub(super) fn grid(&self) -> Grid {
        let tiling = &self.tiling;
        Grid::new(self.size())
            .with(self.level, Grid::level)
            .with(self.mpp, Grid::mpp)
            .with(self.mpp_tolerance, Grid::mpp_tolerance)
            .with(tiling.stride, Grid::stride)
            .with(tiling.overlap, Grid::overlap)
            .with(tiling.min_tissue, Grid::min_tissue)
            .with(tiling.tissue_threshold, Grid::tissue_threshold)
            .with(tiling.fill_holes, Grid::fill_holes)
            .remove_pen(tiling.remove_pen)
    }

    pub(super) fn cohort(&self, context: &Context) -> Result<Cohort> {
        let labelling = &self.labelling;
        Ok(with_split(Cohort::new(&self.path), labelling.splits.as_deref(), context)?
            .with(labelling.targets, Cohort::targets)
            .with(self.slide.as_ref(), Cohort::slides_folder)
            .with(self.default_mpp, Cohort::default_mpp)
            .with(self.slide_mpp, Cohort::override_mpp)
            .with(self.tiling.tissue_mask.as_ref(), Cohort::tissue_masks)
            .with(labelling.label_column.as_ref(), Cohort::label_column)
            .with(class_names(labelling.classes.as_deref())?.as_deref(), Cohort::classes)
            .with(labelling.annotations.as_ref(), Cohort::annotations)
            .with(labelling.outside_class.as_ref(), Cohort::outside_class)
            .annotation_masks(labelling.annotation_masks)
            .count_from_slide_corner(labelling.count_from_slide_corner)
            .detections(labelling.detections)
            .exact_patients(labelling.exact_patients)
            .allow_shared_patients(labelling.allow_shared_patients)
            .on_error(context.on_error()))
    }

    pub(super) fn patches(&self, context: &Context) -> Result<PatchSet> {
        let mut set = if self.tiles() {
            self.cohort(context)?.tile(&self.grid())?
        } else {
            let Labelling { splits, targets, .. } = &self.labelling;
            let is_for_cohorts = splits.is_some() || targets.is_some() || context.flags.split.is_some();
            ensure!(
                !is_for_cohorts,
                "listed patches have no splits; --split, --splits and --targets are for a cohort"
            );
            self.labelling.apply(self.listed()?)?
        };
        if let Some(ids) = context.fold(|count, seed| set.folds(count, seed))? {
            set = set.subset(&ids)?;
        }
        for (what, names) in [("classes", set.classes()), ("ids of the masks", set.mask_classes())] {
            if (1..=20).contains(&names.len()) {
                let numbered: Vec<_> =
                    names.iter().enumerate().map(|(number, name)| format!("{number} {name:?}")).collect();
                log::info!("{what}: {}", numbered.join(", "));
            }
        }
        self.tiling.failures.iter().try_for_each(|table| set.save_failed_slides(table))?;
        self.save_table.iter().try_for_each(|table| set.save(table))?;
        Ok(set)
    }

    fn listed(&self) -> Result<PatchSet> {
        let path = self.path.display();
        let column = &self.labelling.label_column;
        ensure!(
            self.slide.is_some() || !is_one_of(&self.path, &["h5", "hdf5"]),
            "{path} does not name its slide; give --slide"
        );
        ensure!(
            self.slide.is_some() || column.is_none(),
            "--label-column needs --slide for a table of patches"
        );
        let mut set = match (&self.slide, column) {
            (Some(slides), Some(column)) => PatchSet::import_labelled(&self.path, slides, column),
            (Some(slides), None) => PatchSet::import(&self.path, slides),
            (None, _) => PatchSet::table(&self.path),
        }?;
        ensure!(
            self.tiling == Tiling::default(),
            "--stride, --overlap, --min-tissue and their kin are for tiling a slide, but the patches are listed"
        );
        ensure!(
            self.size.is_some() || set.patches().all(|patch| patch.size.is_some()),
            "{path} does not state the size of its patches; give --size, and --level if that is not 0"
        );
        if let Some(mpp) = self.slide_mpp {
            set = (0..set.slides().len()).try_fold(set, |set, slide| set.with_mpp(slide, mpp))?;
        }
        Ok(With::with(set, self.default_mpp, PatchSet::with_default_mpp))
    }
}

impl Labelling {
    /// For listed patches, whose annotations are those of one slide.
    fn apply(&self, set: PatchSet) -> Result<PatchSet> {
        let classes = class_names(self.classes.as_deref())?;
        let outside = self.outside_class.as_deref();
        let Some(path) = &self.annotations else {
            ensure!(
                !self.annotation_masks && outside.is_none(),
                "--annotation-masks and --outside-class need --annotations"
            );
            return Ok(classes.as_deref().into_iter().try_fold(set, PatchSet::with_classes)?);
        };
        let loaded = Annotations::load(path)?.detections(self.detections);
        let annotations = [loaded.count_from_slide_corner(self.count_from_slide_corner)];
        Ok(set.annotated(&annotations, classes.as_deref(), outside, self.annotation_masks)?)
    }
}
