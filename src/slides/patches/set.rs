//! A list of patches over any number of slides, with their labels.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::annotations::Annotations;
use super::tissue::TissueMap;
use crate::error::{Error, Result, require};
use crate::order::check_subset;
use crate::parallel;
use crate::pixels::check_size;
use crate::set::columns::{Column, Columns, LABELS, Labels};
use crate::slides::file::{Info, threads_to_open};
use crate::stats::Skip;
use crate::storage;

/// Where a patch is. What it leaves open, the [`SlideReader`](crate::slides::SlideReader) decides.
///
/// ```no_run
/// use tch_feed::slides::{Patch, PatchSet};
///
/// let patches = PatchSet::new(["a.svs"], [Patch::new(0, 2048, 512).level(1).size(256)])?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Patch {
    /// The slide's position in its set.
    pub slide: usize,
    /// The left edge at level 0.
    pub x: usize,
    /// The top edge at level 0.
    pub y: usize,
    /// The level to read.
    pub level: Option<usize>,
    /// The width and height to read at that level.
    pub size: Option<[usize; 2]>,
    /// The side of the square that it is then resized to.
    pub resize: Option<usize>,
}

impl Patch {
    /// A patch with the reader's level and size.
    pub fn new(slide: usize, x: usize, y: usize) -> Self {
        Self { slide, x, y, level: None, size: None, resize: None }
    }

    /// Gives it its own level.
    #[must_use]
    pub fn level(self, level: usize) -> Self {
        Self { level: Some(level), ..self }
    }

    /// Gives it its own size, as a square.
    #[must_use]
    pub fn size(self, size: usize) -> Self {
        Self { size: Some([size; 2]), ..self }
    }
}

/// A [`Patch`] in a third of the memory, with where it came from.
#[derive(Clone, Copy)]
pub(crate) struct PackedPatch {
    pub slide: u32,
    corner: [u32; 2],
    level: Option<u8>,
    /// Here and in `resize`, 0 means that the reader decides.
    size: [u16; 2],
    resize: u16,
    /// For errors: the position of its table in the set's `origins`, and its line in that table.
    pub source: Option<(u32, std::num::NonZero<u32>)>,
}

impl PackedPatch {
    pub(super) fn new(patch: Patch) -> Result<Self> {
        let Patch { slide, x, y, level, size, resize } = patch;
        size.iter().flatten().chain(&resize).try_for_each(|&side| check_size("patch size", side))?;
        require!(
            x.max(y).max(slide) <= u32::MAX as usize,
            "the position ({x}, {y}) is over the limit of {}",
            u32::MAX
        );
        require!(level.unwrap_or(0) < 256, "there is no level {} in any slide", level.unwrap_or(0));
        let size = size.unwrap_or_default().map(|side| side as u16);
        let resize = resize.unwrap_or(0) as u16;
        Ok(Self {
            slide: slide as u32,
            corner: [x as u32, y as u32],
            level: level.map(|level| level as u8),
            size,
            resize,
            source: None,
        })
    }

    pub(crate) fn patch(&self) -> Patch {
        Patch {
            level: self.level.map(Into::into),
            size: (self.size[0] > 0).then(|| self.size.map(Into::into)),
            resize: (self.resize > 0).then_some(self.resize.into()),
            ..Patch::new(self.slide as usize, self.corner[0] as usize, self.corner[1] as usize)
        }
    }
}

/// The width and height at level 0 of a patch that has a size of its own.
pub(crate) fn extent(info: &Info, patch: &Patch) -> Result<[f64; 2]> {
    let size = patch.size.ok_or_else(|| {
        Error::settings("the patch has no size of its own; give it one, or the table a size column")
    })?;
    let downsample = info.level(patch.level.unwrap_or(0))?.downsample;
    Ok(size.map(|side| side as f64 * downsample))
}

/// What a set knows of a slide, apart from its file and its patches.
#[derive(Clone, Default)]
pub(crate) struct SlideDetails {
    /// An mpp that the user gave.
    pub mpp: Option<f64>,
    /// The slide's metadata once it has been opened. It is kept because opening is slow on a network.
    pub info: Option<Arc<Info>>,
    /// The tissue by which a grid kept its patches. Random positions must stay within it too.
    pub tissue: Option<Arc<TissueMap>>,
    pub min_tissue: f64,
    /// Whether the user chose the level or the mpp of its grid.
    pub is_scale_meant: bool,
    /// The annotations by which its patches were kept or labelled.
    pub regions: Annotations,
    /// Whether sets were joined that had kept its patches by different tissue or annotations.
    pub is_chosen_twice: bool,
    /// What a cohort calls it, where that is not its file's stem.
    pub name: Option<OsString>,
    pub patient: Option<String>,
    /// Why a cohort skipped it, if it did.
    pub failure: Option<Skip>,
}

impl SlideDetails {
    pub(crate) fn has_tissue(&self, info: &Info, corner: [usize; 2], extent: [f64; 2]) -> bool {
        self.tissue
            .as_ref()
            .is_none_or(|tissue| tissue.share(corner, extent, info.levels[0]) >= self.min_tissue)
    }
}

/// Patches of one or more slides, with optional labels. A patch's id is its position here.
///
/// See the [example of the module](crate::slides).
#[derive(Clone, Default)]
pub struct PatchSet {
    pub(crate) slides: Vec<PathBuf>,
    pub(crate) details: Vec<SlideDetails>,
    pub(crate) entries: Arc<Vec<PackedPatch>>,
    pub(crate) columns: Columns,
    /// The tables and other files that the patches were read from.
    pub(crate) origins: Vec<PathBuf>,
    /// In a subset, a slide may have no patch because the user left it out. Extraction writes no file for such a slide.
    pub(crate) is_subset: bool,
}

impl PatchSet {
    /// Patches that name their slides by position in `slides`.
    pub fn new(
        slides: impl IntoIterator<Item = impl AsRef<Path>>,
        patches: impl IntoIterator<Item = Patch>,
    ) -> Result<Self> {
        let slides: Vec<PathBuf> = slides.into_iter().map(|path| path.as_ref().into()).collect();
        slides.iter().try_for_each(|slide| storage::require_on_disk(slide))?;
        storage::note_listed(&slides);
        let entry = |(id, patch): (usize, Patch)| {
            require!(
                patch.slide < slides.len(),
                "patch {id} is of slide {}, but there are {} slides",
                patch.slide,
                slides.len()
            );
            PackedPatch::new(patch).map_err(|e| e.of_sample(id))
        };
        let entries = patches.into_iter().enumerate().map(entry).collect::<Result<_>>()?;
        Ok(Self::of_entries(vec![SlideDetails::default(); slides.len()], slides, entries))
    }

    pub(super) fn of_slides(slides: Vec<PathBuf>, laid: Vec<(SlideDetails, Vec<PackedPatch>)>) -> Self {
        let (details, entries): (Vec<_>, Vec<_>) = laid.into_iter().unzip();
        Self::of_entries(details, slides, entries.into_iter().flatten().collect())
    }

    fn of_entries(details: Vec<SlideDetails>, slides: Vec<PathBuf>, entries: Vec<PackedPatch>) -> Self {
        let columns = Columns::new(Labels::none(entries.len()));
        Self { slides, details, entries: Arc::new(entries), columns, ..Self::default() }
    }

    /// The number of patches.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no patches, as on a slide with no tissue.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The slides' files.
    pub fn slides(&self) -> &[PathBuf] {
        &self.slides
    }

    /// What the slide at that position is called, as in the name of its feature file: its file's stem, or the folder
    /// of a DICOM series that has one to itself. Panics if there is no such slide.
    pub fn slide_name(&self, slide: usize) -> &OsStr {
        self.details[slide].name.as_deref().or(self.slides[slide].file_stem()).unwrap_or_default()
    }

    /// The patches, in order. To split by slide, give their `slide` to
    /// [`Split::by_group`](crate::Split::by_group).
    pub fn patches(&self) -> impl ExactSizeIterator<Item = Patch> + '_ {
        self.entries.iter().map(PackedPatch::patch)
    }

    /// Each patch's class, or -1 for all if the labels are not classes.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        (0..self.len()).map(|id| self.columns.labels.class(id))
    }

    /// The names of the classes, by number. It is empty unless the labels were names.
    pub fn classes(&self) -> &[String] {
        self.columns.labels.names()
    }

    /// The number of classes: that of the names, or else the largest label plus one.
    pub fn class_count(&self) -> usize {
        self.columns.labels.class_count
    }

    /// As [`ImageSet::with`](crate::images::ImageSet::with). Boxes are in the pixels of a patch as it is delivered.
    pub fn with(mut self, name: &str, column: Column) -> Result<Self> {
        self.columns.insert(name, column)?;
        Ok(self)
    }

    /// Gives each patch a class number. Fails unless there is one for each.
    pub fn with_labels(self, labels: impl IntoIterator<Item = i64>) -> Result<Self> {
        self.with(LABELS, Column::classes(labels, &[])?)
    }

    /// Gives each patch floats of the given shape, which is `&[]` for one number. `values` holds them
    /// patch after patch, and must have exactly as many.
    pub fn with_values(mut self, values: Vec<f32>, shape: &[usize]) -> Result<Self> {
        let expected = shape.iter().fold(self.len(), |count, &size| count.saturating_mul(size));
        require!(
            values.len() == expected,
            "there are {} values, but {} patches of shape {shape:?} take {expected}",
            values.len(),
            self.len()
        );
        self.columns.labels = Arc::new(Labels::of_flat_values(&values, self.len(), shape));
        Ok(self)
    }

    /// As [`ImageSet::with_classes`](crate::images::ImageSet::with_classes).
    pub fn with_classes(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.columns.renumber(names, "patches")?;
        Ok(self)
    }

    /// Gives the microns per pixel at level 0 of the slide at that position, where the file's are
    /// missing or wrong. Overriding a plausible one gives a warning.
    pub fn with_mpp(mut self, slide: usize, mpp: f64) -> Result<Self> {
        self.require_slide(slide)?;
        self.details[slide].mpp = Some(mpp);
        Ok(self)
    }

    /// As [`with_mpp`](Self::with_mpp), for each slide that has no plausible one. It opens them to find out.
    #[must_use]
    pub fn with_default_mpp(self, mpp: f64) -> Self {
        let mut set = self.opened();
        for details in &mut set.details {
            if details.info.as_ref().is_some_and(|info| info.plausible_mpp(details.mpp).is_none()) {
                details.mpp = Some(mpp);
            }
        }
        set
    }

    /// The patches at `ids`, numbered again from 0, with the same slides and classes.
    pub fn subset(&self, ids: &[usize]) -> Result<Self> {
        check_subset(ids, self.len()).map(|()| Self { is_subset: true, ..self.select(ids) })
    }

    pub(crate) fn select(&self, ids: &[usize]) -> Self {
        Self {
            entries: Arc::new(ids.iter().map(|&id| self.entries[id]).collect()),
            columns: self.columns.subset(ids),
            ..self.clone()
        }
    }

    pub(super) fn require_slide(&self, slide: usize) -> Result<()> {
        let count = self.slides.len();
        require!(slide < count, "there is no slide {slide}, but only {count} slides");
        Ok(())
    }

    pub(crate) fn slide_of(&self, id: usize) -> usize {
        self.entries[id].slide as usize
    }

    /// For each slide, the ids of its patches.
    pub(crate) fn ids_by_slide(&self) -> Vec<Vec<usize>> {
        let mut ids = vec![Vec::new(); self.slides.len()];
        (0..self.len()).for_each(|id| ids[self.slide_of(id)].push(id));
        ids
    }

    /// The id of the first patch of each slide that has any, in order.
    pub(crate) fn first_patches(&self) -> Vec<usize> {
        let mut is_seen = vec![false; self.slides.len()];
        (0..self.len()).filter(|&id| !std::mem::replace(&mut is_seen[self.slide_of(id)], true)).collect()
    }

    pub(crate) fn info(&self, slide: usize) -> Result<Arc<Info>> {
        match &self.details[slide].info {
            Some(info) => Ok(info.clone()),
            None => Info::open(&self.slides[slide]),
        }
    }

    /// The threads with which to open its slides: `usual`, or more if those not yet open are on slow storage.
    pub(crate) fn threads_to_open(&self, usual: usize) -> usize {
        let is_closed = |slide: &usize| self.details[*slide].info.is_none();
        let used = self.first_patches().into_iter().map(|id| self.slide_of(id));
        let closed: Vec<_> = used.filter(is_closed).map(|slide| &self.slides[slide]).collect();
        threads_to_open(usual, closed.into_iter()).max(usual)
    }

    /// Opens the slides that have patches, side by side. A failure is ignored here, since it is reported when the
    /// slide is needed.
    pub(crate) fn opened(mut self) -> Self {
        let used: Vec<_> = self.first_patches().into_iter().map(|id| self.slide_of(id)).collect();
        let threads = self.threads_to_open(parallel::cores());
        let infos = parallel::map_waiting(threads, &used, |&slide| self.info(slide).ok());
        used.into_iter().zip(infos).for_each(|(slide, info)| self.details[slide].info = info);
        self
    }

    /// Adds the patch's slide and id to an error, and the table and line that it came from if there is one.
    pub(crate) fn blame(&self, id: usize, error: Error) -> Error {
        let entry = &self.entries[id];
        let error = error.at(&self.slides[self.entries[id].slide as usize]);
        match entry.source {
            Some((origin, line)) => {
                Error::new(error.kind(), error).at(&self.origins[origin as usize]).on_line(line.get().into())
            }
            None => error,
        }
        .of_sample(id)
    }
}

impl fmt::Debug for PatchSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PatchSet({} patches of {} slides)", self.len(), self.slides.len())
    }
}
