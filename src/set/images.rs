//! A labelled list of images, wherever they are kept.

use std::fmt;
use std::ops::RangeInclusive;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::doubts::{Doubts, Findings};
use super::store::{Files, ImageStore};
use super::targets::SampleTargets;
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result, require};
use crate::loader::ClassFacts;
use crate::order::{Digest, check_subset};
use crate::pixels::MeanStd;
use crate::pixels::decode::Decoding;
use crate::pixels::depth::ValueRange;
use crate::render::mix::LabelKind;
use crate::storage::{self, Names, Storage};
use crate::table::{self, LARGEST_LABEL, Labels, Vectors};

pub(crate) const NO_LABEL: i32 = -1;

/// Images with their classes. A sample's id is its position here.
///
/// Making one reads no image, and cloning one is cheap.
#[derive(Clone)]
pub struct ImageSet {
    /// The folder or list that it came from, for messages.
    pub(crate) origin: PathBuf,
    pub(crate) store: Arc<dyn ImageStore>,
    /// For a subset, the index in the store of each sample.
    pub(crate) picks: Option<Arc<[usize]>>,
    pub(crate) reads_in_blocks: bool,
    labels: Arc<Vec<i32>>,
    pub(crate) targets: SampleTargets,
    classes: Arc<[String]>,
    class_count: usize,
    pub(crate) doubts: Doubts,
    pub(crate) findings: Findings,
    pub(crate) mean_std: Option<MeanStd>,
    pub(crate) value_range: Option<RangeInclusive<f64>>,
    /// The columns of its table that it does not hold.
    pub(crate) unread_columns: Vec<String>,
}

// Stores change nothing that a panic could leave half done, and the released type has these traits.
impl UnwindSafe for ImageSet {}
impl RefUnwindSafe for ImageSet {}

impl ImageSet {
    pub(crate) fn new(
        origin: &Path,
        store: impl ImageStore + 'static,
        mut labels: Vec<i32>,
        classes: Vec<String>,
    ) -> Result<Self> {
        if labels.is_empty() {
            return Err(Error::data("there are no images").at(origin));
        }

        labels.shrink_to_fit();
        let class_count = classes.len().max(count_of(&labels));

        Ok(Self {
            origin: origin.into(),
            store: Arc::new(store),
            picks: None,
            reads_in_blocks: false,
            labels: Arc::new(labels),
            doubts: Doubts { are_sorted: !classes.is_empty(), ..Doubts::default() },
            findings: Findings::default(),
            classes: classes.into(),
            class_count,
            mean_std: None,
            value_range: None,
            unread_columns: Vec::new(),
            targets: SampleTargets::default(),
        })
    }

    pub(crate) fn labelled(origin: &Path, store: impl ImageStore + 'static, labels: Labels) -> Result<Self> {
        match labels {
            Labels::Single(numbers, names) => Self::new(origin, store, numbers, names),
            Labels::Several(vectors, names) => {
                Self::new(origin, store, vec![NO_LABEL; vectors.len()], Vec::new())?
                    .with_vectors(vectors, names)
            }
        }
    }

    /// Puts these in place of its labels.
    pub(crate) fn with_vectors(mut self, vectors: Vectors, names: Vec<String>) -> Result<Self> {
        require!(
            vectors.len() == self.len(),
            "there are {} images, but {} labels",
            self.len(),
            vectors.len()
        );
        self.remove_labels();
        self.targets.vectors = Some(Arc::new(vectors));
        self.class_count = names.len().max(count_of(self.class_numbers()));
        self.doubts.are_sorted = !names.is_empty();
        self.classes = names.into();
        Ok(self)
    }

    /// Every class number that any sample has.
    pub(crate) fn class_numbers(&self) -> &[i32] {
        match self.targets.vectors.as_deref() {
            Some(Vectors::Classes(lists)) => &lists.items,
            _ => &self.labels,
        }
    }

    /// Gives each of the [`class_numbers`](Self::class_numbers) a new value, which settles all doubts.
    fn renumbered(mut self, numbers: Vec<i32>, names: Vec<String>) -> Self {
        match self.targets.vectors.as_mut().map(Arc::make_mut) {
            Some(Vectors::Classes(lists)) => lists.items = numbers,
            _ => self.labels = Arc::new(numbers),
        }
        Self { classes: names.into(), doubts: Doubts::default(), ..self }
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
        Self::new(Path::new("the image set"), Files::new("", paths, &Storage::default()), labels, Vec::new())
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

    /// The class of a sample, or -1 if the set has no labels or has [vectors](Self::label_vector).
    /// Panics if `id` is out of range.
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

    /// The number of classes: as given, or that of the names, or else the largest label plus one.
    pub fn class_count(&self) -> usize {
        self.class_count
    }

    /// Numbers the classes as in `names`, such as a training set's [`classes`](Self::classes), so
    /// that a class missing here shifts no other. Labels that were plain numbers keep their values,
    /// unless the names are numerals too: then the label 2 goes to the class named `2`.
    ///
    /// A name may be a line such as `0 greek`, `greek 0` or `n01440764 tench`. Numbers in such lines
    /// give the order, and may count from 1.
    pub fn with_classes(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        let names = names.iter().map(|name| name.as_ref().into()).collect();
        let (labels, names) =
            match (table::renumber(self.class_numbers(), &self.classes, names), &self.doubts.not_classes) {
                (Ok(renumbered), _) => renumbered,
                (Err(_), Some(why)) => return Err(Error::data(why.clone())),
                (Err(error), None) => return Err(error.at(&self.origin)),
            };
        if !names.is_empty() {
            self.class_count = names.len();
        }
        Ok(self.renumbered(labels, names))
    }

    /// As [`with_classes`](Self::with_classes), where a plain number is always a position in `names`.
    pub(crate) fn with_class_list(self, names: Vec<String>) -> Result<Self> {
        if self.classes.is_empty() && self.class_count <= names.len() {
            return Ok(Self {
                class_count: names.len(),
                classes: names.into(),
                doubts: Doubts::default(),
                ..self
            });
        }
        self.with_classes(&names)
    }

    /// Takes the labels as numbers that count from `first`, which becomes class 0. That goes for class
    /// folders that are named by numbers too: with a `first` of 0, the folder `10` is class 10.
    pub fn with_first_label(self, first: i64) -> Result<Self> {
        let class = |&label: &i32| {
            let name = self.classes.get(label as usize).cloned().unwrap_or_else(|| label.to_string());
            let class = name.parse::<i64>().ok().and_then(|number| number.checked_sub(first));
            let wrong = || {
                Error::data(format!("the label {name:?} is not a number from {first} up")).at(&self.origin)
            };
            class
                .filter(|class| (0..=LARGEST_LABEL).contains(class))
                .map(|class| class as i32)
                .ok_or_else(wrong)
        };
        if self.class_count == 0 || self.class_numbers().contains(&NO_LABEL) {
            return Ok(self);
        }
        let labels: Vec<i32> = self.class_numbers().iter().map(class).collect::<Result<_>>()?;
        Ok(Self { class_count: count_of(&labels), ..self.renumbered(labels, Vec::new()) })
    }

    /// Gives the number of classes, where the set lacks the last ones. It is the width of mixed labels.
    pub fn with_class_count(mut self, count: usize) -> Result<Self> {
        let least = self.class_count;
        require!(
            (least..=LARGEST_LABEL as usize).contains(&count),
            "{}: the number of classes is given as {count}, but must be from the set's own {least} to {LARGEST_LABEL}",
            self.origin.display()
        );
        self.class_count = count;
        Ok(self)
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
            labels: Arc::new(ids.iter().map(|&id| self.labels[id]).collect()),
            targets: self.targets.subset(ids),
            ..self.clone()
        })
    }

    pub(crate) fn remove_labels(&mut self) {
        self.labels = Arc::new(vec![NO_LABEL; self.len()]);
        self.classes = Arc::default();
        self.class_count = 0;
        self.targets.vectors = None;
        self.doubts = Doubts::default();
    }

    pub(crate) fn index(&self, id: usize) -> usize {
        assert!(id < self.len(), "there is no sample {id} among {}", self.len());
        self.picks.as_ref().map_or(id, |picks| picks[id])
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.store.is_in_memory()
    }

    pub(crate) fn is_labelled(&self) -> bool {
        self.labels[0] != NO_LABEL
    }

    pub(crate) fn has_other_targets(&self) -> bool {
        !self.targets.is_empty()
    }

    pub(crate) fn label_kind(&self) -> LabelKind {
        match self.targets.vectors.as_deref() {
            Some(Vectors::Classes(_)) => LabelKind::MultiLabel,
            Some(Vectors::Values(_)) => LabelKind::Values,
            None if self.is_labelled() => LabelKind::Classes(self.class_count),
            None => LabelKind::None,
        }
    }

    /// `base` with the set's own range of values. It fails if an array's images are over its limit, since reading
    /// one of those already takes the memory.
    pub(crate) fn decoding(&self, base: Decoding) -> Result<Decoding> {
        for store in self.targets.masks.iter().map(|masks| &masks.store).chain([&self.store]) {
            if let Some((width, height)) = store.common_size() {
                base.check_size(width, height).map_err(|e| e.at(&store.path(0)))?;
            }
        }
        let Some(range) = &self.value_range else { return Ok(base) };
        let (black, white) = range.clone().into_inner();
        require!(
            black < white && (white - black).is_finite(),
            "the range of values is {black} to {white}, but must rise and be finite"
        );
        Ok(Decoding { value_range: Some(ValueRange { black, white }), ..base })
    }

    /// What validation holds a model's output against.
    pub(crate) fn class_facts(&self) -> Option<ClassFacts> {
        self.is_labelled().then(|| ClassFacts {
            names: self.classes().to_vec(),
            count: self.class_count,
            sorted_advice: self
                .doubts
                .are_sorted
                .then(|| message!("give the model's classes with {}", Setting::Classes)),
            may_count_from_one: self.classes.is_empty() && !self.labels.contains(&0),
            text_order: self.doubts.are_sorted.then(|| text_order(&self.classes)).flatten(),
        })
    }

    /// Undoes the numbering by a training sibling. Episodes have no use for it, and their saved
    /// positions hold the set's own numbers.
    pub(crate) fn with_own_numbers(self) -> Result<Self> {
        match self.doubts.own_classes.clone() {
            Some(names) => self.with_classes(&names),
            None => Ok(self),
        }
    }

    pub(crate) fn fingerprint(&self) -> String {
        let sample =
            |digest: Digest, id| self.store.digest(digest, self.index(id)).number(self.labels[id] as u64);
        format!("{} images {}", self.len(), (0..self.len()).fold(Digest::default(), sample))
    }
}

/// If the names are numerals whose order as text is not their order as numbers, what to say of that.
fn text_order(names: &[String]) -> Option<Message> {
    let numbers: Vec<u64> = names.iter().map(|name| name.parse().ok()).collect::<Option<_>>()?;
    let class = numbers.windows(2).position(|pair| pair[0] > pair[1])?;
    let smallest = numbers.iter().min()?.min(&1);
    let name = &names[class];
    Some(message!(
        "the classes are named by numerals, and the model may know the class {name:?} by that \
         number, or as class {class} of names that are sorted as text, as in torchvision; for the \
         first {}, and for the second give the training folder's classes with {}",
        Setting::FirstLabel.set_to(smallest),
        Setting::Classes
    ))
}

fn count_of(class_numbers: &[i32]) -> usize {
    class_numbers.iter().max().map_or(0, |&largest| (largest + 1) as usize)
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
