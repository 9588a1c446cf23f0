//! A list of patches over any number of slides, with their labels.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result, require};
use crate::order::check_subset;
use crate::pixels::check_size;
use crate::table::{LARGEST_LABEL, renumber};

/// Where a patch is. What it leaves open, the [`SlideReader`](super::SlideReader) decides.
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
pub(super) struct Entry {
    pub slide: u32,
    corner: [u32; 2],
    level: Option<u8>,
    /// 0 stands for none.
    size: [u16; 2],
    resize: u16,
    /// The table among the set's origins, and the line in it.
    pub source: Option<(u32, std::num::NonZero<u32>)>,
}

impl Entry {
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

    pub(super) fn patch(&self) -> Patch {
        Patch {
            level: self.level.map(Into::into),
            size: (self.size[0] > 0).then(|| self.size.map(Into::into)),
            resize: (self.resize > 0).then_some(self.resize.into()),
            ..Patch::new(self.slide as usize, self.corner[0] as usize, self.corner[1] as usize)
        }
    }
}

#[derive(Clone, Default)]
pub(super) enum PatchLabels {
    #[default]
    None,
    /// Each patch's class, and the names if there are any.
    Classes(Vec<i32>, Vec<String>),
    /// Each patch's floats, and their shape.
    Values(Vec<f32>, Vec<usize>),
}

/// Patches of one or more slides, with optional labels. A patch's id is its position here.
#[derive(Clone, Default)]
pub struct PatchSet {
    pub(super) slides: Vec<PathBuf>,
    /// The mpp that the user gave for each slide.
    pub(super) mpps: Vec<Option<f64>>,
    pub(super) entries: Arc<Vec<Entry>>,
    pub(super) labels: Arc<PatchLabels>,
    pub(super) origins: Vec<PathBuf>,
    /// Whether a slide with no patch may be one that the user left out.
    pub(super) is_subset: bool,
}

impl PatchSet {
    /// Patches that name their slides by position in `slides`.
    pub fn new(
        slides: impl IntoIterator<Item = impl AsRef<Path>>,
        patches: impl IntoIterator<Item = Patch>,
    ) -> Result<Self> {
        let slides: Vec<PathBuf> = slides.into_iter().map(|path| path.as_ref().into()).collect();
        let entry = |(id, patch): (usize, Patch)| {
            require!(
                patch.slide < slides.len(),
                "patch {id} is of slide {}, but there are {} slides",
                patch.slide,
                slides.len()
            );
            Entry::new(patch).map_err(|e| e.of_sample(id))
        };
        let entries = Arc::new(patches.into_iter().enumerate().map(entry).collect::<Result<_>>()?);
        Ok(Self { mpps: vec![None; slides.len()], slides, entries, ..Self::default() })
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

    /// The patches, in order. To split by slide, give their `slide` to
    /// [`Split::by_group`](crate::Split::by_group).
    pub fn patches(&self) -> impl ExactSizeIterator<Item = Patch> + '_ {
        self.entries.iter().map(Entry::patch)
    }

    /// Each patch's class, or -1 for all if the labels are not classes.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        (0..self.len()).map(|id| {
            if let PatchLabels::Classes(labels, _) = &*self.labels { labels[id].into() } else { -1 }
        })
    }

    /// The names of the classes, by number. It is empty unless the labels were names.
    pub fn classes(&self) -> &[String] {
        if let PatchLabels::Classes(_, names) = &*self.labels { names } else { &[] }
    }

    /// The number of classes: that of the names, or else the largest label plus one.
    pub fn class_count(&self) -> usize {
        self.classes().len().max(self.labels().max().map_or(0, |largest| (largest + 1) as usize))
    }

    /// Gives each patch a class number. Fails unless there is one for each.
    pub fn with_labels(mut self, labels: impl IntoIterator<Item = i64>) -> Result<Self> {
        let checked = |label: i64| {
            require!(
                (0..=LARGEST_LABEL).contains(&label),
                "the label {label} is not from 0 to {LARGEST_LABEL}"
            );
            Ok(label as i32)
        };
        let labels: Vec<_> = labels.into_iter().map(checked).collect::<Result<_>>()?;
        require!(labels.len() == self.len(), "there are {} labels for {} patches", labels.len(), self.len());
        self.labels = Arc::new(PatchLabels::Classes(labels, Vec::new()));
        Ok(self)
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
        self.labels = Arc::new(PatchLabels::Values(values, shape.to_vec()));
        Ok(self)
    }

    /// As [`ImageSet::with_classes`](crate::images::ImageSet::with_classes).
    pub fn with_classes(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        let PatchLabels::Classes(labels, own) = &*self.labels else {
            return Err(Error::settings("the patches have no classes"));
        };
        let names: Vec<String> = names.iter().map(|name| name.as_ref().into()).collect();
        let (labels, names) = renumber(labels, own, names)?;
        self.labels = Arc::new(PatchLabels::Classes(labels, names));
        Ok(self)
    }

    /// Gives the microns per pixel at level 0 of the slide at that position, where the file's are
    /// missing or wrong.
    pub fn with_mpp(mut self, slide: usize, mpp: f64) -> Result<Self> {
        require!(
            slide < self.slides.len(),
            "there is no slide {slide}, but only {} slides",
            self.slides.len()
        );
        self.mpps[slide] = Some(mpp);
        Ok(self)
    }

    /// The patches at `ids`, numbered again from 0, with the same slides and classes.
    pub fn subset(&self, ids: &[usize]) -> Result<Self> {
        check_subset(ids, self.len()).map(|()| Self { is_subset: true, ..self.select(ids) })
    }

    pub(super) fn select(&self, ids: &[usize]) -> Self {
        let labels = match &*self.labels {
            PatchLabels::None => PatchLabels::None,
            PatchLabels::Classes(labels, names) => {
                PatchLabels::Classes(ids.iter().map(|&id| labels[id]).collect(), names.clone())
            }
            PatchLabels::Values(values, shape) => {
                let width = shape.iter().product::<usize>();
                PatchLabels::Values(
                    ids.iter().flat_map(|id| &values[id * width..][..width]).copied().collect(),
                    shape.clone(),
                )
            }
        };
        Self {
            entries: Arc::new(ids.iter().map(|&id| self.entries[id]).collect()),
            labels: Arc::new(labels),
            ..self.clone()
        }
    }

    /// Puts the patch's row, or else its id, before an error about its slide.
    pub(super) fn blame(&self, id: usize, error: Error) -> Error {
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
