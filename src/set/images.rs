//! Images with their columns, wherever they are kept.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::columns::{BOXES, BoxColumn, Column, Columns, LABELS, Labels, TARGETS, TargetColumn};
use super::findings::Findings;
use super::store::{Files, SampleStore};
use super::unread::{NoColumns, UnreadColumns};
use crate::cache::Key;
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::order::{Digest, check_subset};
use crate::pixels::MeanStd;
use crate::pixels::data::ImageData;
use crate::pixels::decode::Decoding;
use crate::pixels::decode::depth::ValueRange;
use crate::storage::{self, Names, Storage};
use crate::table::LARGEST_LABEL;

/// Images, with their labels and any further [`Column`]s. A sample's id is its position here.
///
/// Making one reads no image, and cloning one is cheap.
///
/// See the [example of the module](crate::images).
#[derive(Clone)]
pub struct ImageSet {
    /// The folder or list that it came from, for messages.
    pub(crate) origin: PathBuf,
    pub(crate) store: Arc<dyn SampleStore>,
    /// For a subset, the index in the store of each sample.
    pub(crate) picks: Option<Arc<[usize]>>,
    pub(crate) columns: Columns,
    pub(crate) unread: Arc<dyn UnreadColumns>,
    pub(crate) findings: Findings,
    pub(crate) mean_std: Option<MeanStd>,
    pub(crate) value_range: Option<RangeInclusive<f64>>,
    /// For a set that came from no path, what tells its cache from those of other such sets. Subsets share it.
    pub(crate) unlisted: Key,
    /// The one that its listing was given.
    pub(crate) cache_folder: Option<PathBuf>,
}

impl ImageSet {
    /// The store has one image for each label.
    pub(crate) fn of_store(origin: &Path, store: impl SampleStore + 'static, labels: Labels) -> Result<Self> {
        if labels.len() == 0 {
            return Err(Error::data("there are no images").at(origin));
        }
        Ok(Self {
            origin: origin.into(),
            store: Arc::new(store),
            picks: None,
            columns: Columns::new(labels),
            unread: Arc::new(NoColumns),
            findings: Findings::default(),
            mean_std: None,
            value_range: None,
            unlisted: Key::default(),
            cache_folder: None,
        })
    }

    /// The same for a set that came from no path.
    pub(crate) fn of_unlisted(name: &str, store: impl SampleStore + 'static, labels: Labels) -> Result<Self> {
        let set = Self::of_store(Path::new(name), store, labels)?;
        Ok(Self { unlisted: Key::of_path(&set.path(0)).and_numbers(&[set.len() as u64]), ..set })
    }

    /// Files with their class numbers, in the order given.
    pub fn from_files<P: AsRef<Path>>(files: impl IntoIterator<Item = (P, i64)>) -> Result<Self> {
        let mut paths = Names::default();
        let mut labels = Vec::new();
        for (path, label) in files {
            let path = path.as_ref();
            storage::require_on_disk(path)?;
            require!(
                (0..=LARGEST_LABEL).contains(&label),
                "{}: the label {label} is not from 0 to {LARGEST_LABEL}",
                path.display()
            );
            paths.push(path);
            labels.push(label as i32);
        }
        let files = Files::new("", paths, &Storage::default());
        Self::of_unlisted("the image set", files, Labels::of_classes(labels, Vec::new()))
    }

    /// The number of images, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.columns.labels.len()
    }

    /// The file of a sample, or a name such as `source[17]` if it has none. Panics if `id` is out of
    /// range.
    pub fn path(&self, id: usize) -> PathBuf {
        self.store.path(self.index(id))
    }

    /// Adds a column, or replaces the one of that name. Fails unless it has a row for each sample.
    ///
    /// A batch gives it back as `batch[name]`. The columns `labels`, `masks` and `boxes` are the batch's fields of those
    /// names.
    pub fn with(mut self, name: &str, column: Column) -> Result<Self> {
        self.columns.insert(name, column)?;
        if name == LABELS {
            self.findings.not_classes = None;
        }
        // A set that has any column has something to train on.
        self.findings.lacks_labels = false;
        Ok(self)
    }

    /// Has the workers turn the column of text with that name into token ids, as [`Column::tokenized`] says.
    pub fn with_tokens(
        self,
        name: &str,
        pad: i64,
        tokenize: impl Fn(&str) -> anyhow::Result<Vec<i64>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let Some(text) = self.columns.get(name).cloned() else {
            let error = Error::settings(format!("it has no column {name:?}")).at(&self.origin);
            return Err(error.hint(message!("read that with {}", Setting::Text)));
        };
        self.with(name, text.tokenized(pad, tokenize)?)
    }

    /// The names of its columns other than `labels`, such as `masks`.
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.further().iter().map(|(name, _)| name.as_str())
    }

    /// Gives a column another name, as that of another set that it is to be joined with.
    pub fn with_column_renamed(mut self, from: &str, to: &str) -> Result<Self> {
        self.columns.rename(from, to).map_err(|e| e.at(&self.origin))?;
        Ok(self)
    }

    /// The names of the classes in a further column, by number. It is empty unless that holds classes with names.
    pub fn classes_of(&self, column: &str) -> &[String] {
        self.columns.get(column).and_then(Column::of_kind::<Labels>).map_or(&[], Labels::names)
    }

    /// Gives each sample its [`Column::boxes`]. To read COCO's JSON, see [`Listing::boxes`](crate::images::Listing::boxes).
    pub fn with_boxes(
        self,
        boxes: impl IntoIterator<Item = impl IntoIterator<Item = ([f32; 4], u32)>>,
    ) -> Result<Self> {
        self.with(BOXES, Column::boxes(boxes)?)
    }

    /// The names of the boxes' classes, by label. A label that COCO's JSON skips has an empty name.
    pub fn box_classes(&self) -> &[String] {
        self.columns.get(BOXES).and_then(Column::of_kind::<BoxColumn>).map_or(&[], |boxes| &boxes.classes)
    }

    /// The values that become black and white in images of more than 8 bits, such as `0.0..=4095.0` for
    /// 12 bits. Others are clipped. The default is 0 to 65,535 for 16 bits, and 0 to 1 for floats.
    #[must_use]
    pub fn with_value_range(mut self, range: RangeInclusive<f64>) -> Self {
        self.value_range = Some(range);
        self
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
            columns: self.columns.subset(ids),
            ..self.clone()
        })
    }

    /// The pixels of its target images for each of its images', across and down.
    pub(crate) fn target_factor(&self) -> usize {
        self.columns
            .get(TARGETS)
            .and_then(Column::of_kind::<TargetColumn>)
            .map_or(1, |targets| targets.form.factor)
    }

    pub(crate) fn index(&self, id: usize) -> usize {
        assert!(id < self.len(), "there is no sample {id} among {}", self.len());
        self.picks.as_ref().map_or(id, |picks| picks[id])
    }

    pub(crate) fn read(&self, id: usize) -> Result<ImageData> {
        self.store.read(self.index(id), false)
    }

    /// `base` with the set's own range of values.
    pub(crate) fn decoding(&self, base: Decoding) -> Result<Decoding> {
        self.store.check_common_size(base)?;
        let Some(range) = &self.value_range else { return Ok(base) };
        let (black, white) = range.clone().into_inner();
        require!(
            black < white && (white - black).is_finite(),
            "the range of values is {black} to {white}, but must rise and be finite"
        );
        Ok(Decoding { value_range: Some(ValueRange { black, white }), ..base })
    }

    pub(crate) fn fingerprint(&self) -> String {
        let sample =
            |digest: Digest, id| self.store.digest(digest, self.index(id)).number(self.label(id) as u64);
        format!("{} images {}", self.len(), (0..self.len()).fold(Digest::default(), sample))
    }
}

impl fmt::Debug for ImageSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ImageSet({} images of {} classes from {})",
            self.len(),
            self.class_count(),
            self.origin.display()
        )
    }
}
