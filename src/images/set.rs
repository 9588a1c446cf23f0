//! A labelled list of images, wherever they are kept.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::store::{Files, ImageStore};
use crate::error::{Error, Result, require};
use crate::order::{Digest, check_subset};
use crate::pixels::MeanStd;
use crate::pixels::data::ImageData;
use crate::storage::{Names, Store};
use crate::table::{self, LARGEST_LABEL};

pub(super) const NO_LABEL: i32 = -1;

/// Images with their classes. A sample's id is its position here.
///
/// Making one reads no image, and cloning one is cheap.
#[derive(Clone)]
pub struct ImageSet {
    /// The folder or list that it came from, for messages.
    pub(crate) origin: PathBuf,
    store: Arc<dyn ImageStore>,
    /// For a subset, the index in the store of each sample.
    picks: Option<Arc<[usize]>>,
    labels: Arc<Vec<i32>>,
    classes: Arc<[String]>,
    class_count: usize,
    pub(super) mean_std: Option<MeanStd>,
}

impl ImageSet {
    pub(super) fn new(
        origin: &Path,
        store: impl ImageStore + 'static,
        mut labels: Vec<i32>,
        classes: Vec<String>,
    ) -> Result<Self> {
        if labels.is_empty() {
            return Err(Error::data("there are no images").at(origin));
        }

        labels.shrink_to_fit();
        let class_count = classes.len().max(labels.iter().max().map_or(0, |&largest| (largest + 1) as usize));

        Ok(Self {
            origin: origin.into(),
            store: Arc::new(store),
            picks: None,
            labels: Arc::new(labels),
            classes: classes.into(),
            class_count,
            mean_std: None,
        })
    }

    /// Files with their class numbers, in the order given.
    pub fn from_files<P: AsRef<Path>>(files: impl IntoIterator<Item = (P, i64)>) -> Result<Self> {
        let mut paths = Names::default();
        let mut labels = Vec::new();
        for (path, label) in files {
            let path = path.as_ref();
            require!(
                (0..=LARGEST_LABEL).contains(&label),
                "{}: the label {label} is not from 0 to {LARGEST_LABEL}",
                path.display()
            );
            paths.push(path);
            labels.push(label as i32);
        }
        Self::new(Path::new("the image set"), Files::new("", paths), labels, Vec::new())
    }

    /// The number of images, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// The file of a sample, or a name such as `source[17]` if it has none. Panics if `id` is out of
    /// range.
    pub fn path(&self, id: usize) -> PathBuf {
        self.store.path(self.index(id))
    }

    /// The class of a sample, or -1 if the set has no labels. Panics if `id` is out of range.
    pub fn label(&self, id: usize) -> i64 {
        self.labels[id].into()
    }

    /// Every sample's [`label`](Self::label), in order.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        self.labels.iter().map(|&label| label.into())
    }

    /// The names of the classes, by number. It is empty if the labels were plain numbers.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The number of classes: that of the names, or else the largest label plus one.
    pub fn class_count(&self) -> usize {
        self.class_count
    }

    /// Numbers the classes as in `names`, such as a training set's [`classes`](Self::classes), so
    /// that a class missing here shifts no other. Labels that were plain numbers keep their values,
    /// unless the names are numerals too: then the label 2 goes to the class named `2`.
    pub fn with_classes(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        let names: Arc<[String]> = names.iter().map(|name| name.as_ref().into()).collect();
        self.labels =
            Arc::new(table::renumber(&self.labels, &self.classes, &names).map_err(|e| e.at(&self.origin))?);
        self.class_count = if names.is_empty() { self.class_count } else { names.len() };
        self.classes = names;
        Ok(self)
    }

    /// As [`with_classes`](Self::with_classes), where a plain number is always a position in `names`.
    pub(super) fn with_class_list(mut self, names: Vec<String>) -> Result<Self> {
        if self.classes.is_empty() && self.class_count <= names.len() {
            self.class_count = names.len();
            self.classes = names.into();
            return Ok(self);
        }
        self.with_classes(&names)
    }

    /// Gives the set its own mean and std, which readers then use unless their format has others.
    #[must_use]
    pub fn with_mean_std(mut self, mean: [f64; 3], std: [f64; 3]) -> Self {
        self.mean_std = Some((mean, std));
        self
    }

    /// The samples at `ids`, numbered again from 0, with the same classes. See [`Split`](crate::Split).
    pub fn subset(&self, ids: &[usize]) -> Result<Self> {
        check_subset(ids, self.len())?;
        Ok(Self {
            picks: Some(ids.iter().map(|&id| self.index(id)).collect()),
            labels: Arc::new(ids.iter().map(|&id| self.labels[id]).collect()),
            ..self.clone()
        })
    }

    fn index(&self, id: usize) -> usize {
        assert!(id < self.len(), "there is no sample {id} among {}", self.len());
        self.picks.as_ref().map_or(id, |picks| picks[id])
    }

    pub(super) fn is_in_memory(&self) -> bool {
        self.store.is_in_memory()
    }

    pub(crate) fn is_labelled(&self) -> bool {
        self.labels[0] != NO_LABEL
    }

    pub(crate) fn fingerprint(&self) -> String {
        let sample =
            |digest: Digest, id| self.store.digest(digest, self.index(id)).number(self.labels[id] as u64);
        format!("{} images {}", self.len(), (0..self.len()).fold(Digest::default(), sample))
    }
}

impl Store for ImageSet {
    type Key = usize;
    type Item = ImageData;

    fn read(&self, id: usize) -> Result<ImageData> {
        self.store.read(self.index(id))
    }

    fn bytes(image: &ImageData) -> usize {
        image.len()
    }
}

impl fmt::Debug for ImageSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ImageSet({} images of {} classes from {})",
            self.len(),
            self.class_count,
            self.origin.display()
        )
    }
}
