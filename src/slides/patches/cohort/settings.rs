//! A cohort as users describe it.

use std::path::{Path, PathBuf};

use crate::loader::OnError;
use crate::table::Targets;

/// Slides with their mpp, labels, patients and annotations. Nothing is read until they are [tiled](Self::tile)
/// or [extracted](crate::slides::CohortExtraction).
///
/// ```no_run
/// use tch_feed::OnError;
/// use tch_feed::slides::{Cohort, Grid, SlideReader};
///
/// let patches = Cohort::new("cohort.csv").default_mpp(0.25).on_error(OnError::Skip).tile(&Grid::new(256).mpp(0.5))?;
/// let split = patches.split_by_patient(0.2, 7)?;
/// let loader = SlideReader::train(patches.subset(&split.train)?, 256).random_positions(500).loader().build()?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Cohort {
    pub(crate) path: PathBuf,
    pub(super) root: Option<PathBuf>,
    pub(super) label_columns: Vec<String>,
    pub(super) targets: Option<Targets>,
    /// A file of splits, and the name of one.
    pub(super) split: Option<(PathBuf, String)>,
    pub(super) allows_shared_patients: bool,
    pub(crate) classes: Option<Vec<String>>,
    pub(super) slide_mpp: Option<f64>,
    pub(super) default_mpp: Option<f64>,
    pub(super) annotations: Option<PathBuf>,
    pub(super) has_detections: bool,
    pub(super) is_absolute: bool,
    pub(super) outside: Option<String>,
    pub(super) draws_masks: bool,
    pub(super) tissue_masks: Option<PathBuf>,
    pub(super) has_exact_patients: bool,
    pub(crate) skips_errors: bool,
}

impl Cohort {
    /// One slide, a folder of them, or a table with the column `slide`, and optionally `mpp`, `label`, `patient`,
    /// `annotations` and `tissue_mask`. A table's relative paths start at its folder.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), ..Self::default() }
    }

    /// Whether patients whose names differ only in case, such as `P00` and `p00`, are different people. The default
    /// is to refuse such a table, since one person could else be on both sides of a split.
    pub fn exact_patients(mut self, exact: bool) -> Self {
        self.has_exact_patients = exact;
        self
    }

    /// The folder of a table's slides. A bare name, with or without its extension, is found at any depth.
    pub fn slides_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.root = Some(folder.as_ref().into());
        self
    }

    /// The name of a table's column of labels.
    pub fn label_column(self, name: impl Into<String>) -> Self {
        self.label_columns([name])
    }

    /// The same for [`targets`](Self::targets) that have several, such as a time and an event.
    pub fn label_columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.label_columns = names.into_iter().map(Into::into).collect();
        self
    }

    /// What a slide's label is. By default it is a class, or one value if any is fractional or negative.
    pub fn targets(mut self, targets: Targets) -> Self {
        self.targets = Some(targets);
        self
    }

    /// Takes only the slides that one of CLAM's files, such as `splits_0.csv`, names for this split: `train`, `val` or
    /// `test`. Classes are still numbered by the whole table.
    pub fn split(mut self, file: impl AsRef<Path>, name: impl Into<String>) -> Self {
        self.split = Some((file.as_ref().into(), name.into()));
        self
    }

    /// Accepts a file of [splits](Self::split) that has slides of one patient in several. The default is to refuse it,
    /// since a model scores too well on people that it was trained on.
    pub fn allow_shared_patients(mut self, allow: bool) -> Self {
        self.allows_shared_patients = allow;
        self
    }

    /// Numbers the classes in this order, whichever of them these slides have. The default is to sort those they have.
    pub fn classes(mut self, names: &[impl AsRef<str>]) -> Self {
        self.classes = Some(names.iter().map(|name| name.as_ref().into()).collect());
        self
    }

    /// The microns per pixel at level 0 of each slide for which neither its file nor the table has plausible ones.
    pub fn default_mpp(mut self, mpp: f64) -> Self {
        self.default_mpp = Some(mpp);
        self
    }

    /// The microns per pixel at level 0 of every slide, whatever it states.
    pub fn override_mpp(mut self, mpp: f64) -> Self {
        self.slide_mpp = Some(mpp);
        self
    }

    /// In place of a table's column: a folder of `.geojson`, `.json` or `.xml` files that are named as their slides,
    /// or the file of a single slide. Annotations keep and label the patches, in place of the slides' labels.
    pub fn annotations(mut self, path: impl AsRef<Path>) -> Self {
        self.annotations = Some(path.as_ref().into());
        self
    }

    /// As [`Annotations::detections`](crate::slides::Annotations::detections).
    pub fn detections(mut self, include: bool) -> Self {
        self.has_detections = include;
        self
    }

    /// As [`Annotations::count_from_slide_corner`](crate::slides::Annotations::count_from_slide_corner).
    pub fn count_from_slide_corner(mut self, from_corner: bool) -> Self {
        self.is_absolute = from_corner;
        self
    }

    /// The class of what lies in no annotated region. By default such patches are left out.
    pub fn outside_class(mut self, class: impl Into<String>) -> Self {
        self.outside = Some(class.into());
        self
    }

    /// Whether annotations give [masks](crate::slides::PatchSet::with_masks), in place of keeping and labelling
    /// patches. Id 0 is the [`outside_class`](Self::outside_class), or `background`, and the other classes follow.
    pub fn annotation_masks(mut self, draw: bool) -> Self {
        self.draws_masks = draw;
        self
    }

    /// In place of a table's column: a folder of [masks](crate::slides::Slide::with_tissue_mask) that are named as
    /// their slides, or the mask of a single slide.
    pub fn tissue_masks(mut self, path: impl AsRef<Path>) -> Self {
        self.tissue_masks = Some(path.as_ref().into());
        self
    }

    /// Under [`OnError::Skip`] a bad slide is named and the rest go on. The default is to fail.
    pub fn on_error(mut self, policy: OnError) -> Self {
        self.skips_errors = policy == OnError::Skip;
        self
    }
}
