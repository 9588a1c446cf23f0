//! Listing a set from whatever a path is.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::coco;
use super::folder::{self, EmptyClass};
use super::formats::{self, Content, Wanted};
use super::masks::{MaskSource, Masks};
use super::splits::column;
use super::splits::folder::{Splits, names_in};
use super::splits::names::{OMNIGLOT_TEST, Role, role_of};
use super::tables::layout::{TableSettings, top_folder};
use super::tables::{conventions, list};
use crate::cure::{Setting, message};
use crate::error::{Result, require};
use crate::order::Phase;
use crate::printable::path_without_secrets;
use crate::set::ImageSet;
use crate::storage::{self, Access, Storage};
use crate::table::Targets;

/// Lists an [`ImageSet`] from whatever a path is:
///
/// - class folders, a folder of splits, or a list or table;
/// - a zip or tar file of any of those, or a path inside one;
/// - WebDataset shards or Parquet files: one, a folder, or a pattern such as `train-{000..146}.tar`;
/// - CIFAR's or MNIST's files, an `.npy` or an `.npz`;
/// - a URL of any of them, with `s3://`, `gs://`, `az://`, `http://` or `https://`.
///
/// Parquet needs the feature `parquet`, and URLs `object-store`. The settings say what a layout leaves
/// open. A list none of whose files is there is refused.
///
/// ```
/// use tch_feed::images::Listing;
/// # let folder = tempfile::tempdir()?;
/// # for id in ["a1", "b2"] {
/// #     tch_feed::pixels::Picture::from_fn(8, 8, |_, _| [0; 3]).save(folder.path().join(format!("train/{id}.png")))?;
/// # }
/// # let [table, images] = ["labels.csv", "train"].map(|name| folder.path().join(name));
///
/// std::fs::write(&table, "id,breed\na1,pug\nb2,dingo\n")?;
/// let set = Listing::new(table).root(images).path_column("id").label_column("breed").extension("png").read()?;
/// assert_eq!(set.classes(), ["dingo", "pug"]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Listing {
    path: PathBuf,
    split: Option<String>,
    phase: Option<Phase>,
    classes: Option<PathBuf>,
    first_label: Option<i64>,
    tables: TableSettings,
    access: Access,
    masks: Option<Masks>,
    boxes: Option<PathBuf>,
    clips_boxes: bool,
}

impl Listing {
    /// Nothing is read until [`read`](Self::read).
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().into(),
            split: None,
            phase: None,
            classes: None,
            first_label: None,
            access: Access::default(),
            masks: None,
            boxes: None,
            clips_boxes: false,
            tables: TableSettings::default(),
        }
    }

    /// The split to take from a folder that holds several, as in [`ImageSet::split`], or from a table with a column
    /// `split`, where `"all"` takes every row.
    pub fn split(mut self, name: impl Into<String>) -> Self {
        self.split = Some(name.into());
        self
    }

    /// Where the path holds splits and none is named, whether to take that for training, which is the
    /// default, or that for validation. An evaluation reader refuses a set that was left to the default.
    pub fn phase(mut self, phase: Phase) -> Self {
        self.phase = Some(phase);
        self
    }

    /// Reads the images without labels, for prediction. Of a folder it takes the split `predict` if there is
    /// one, and else every image, or only those of the training split if that is the [phase](Self::phase).
    pub fn unlabelled(mut self) -> Self {
        self.tables.is_unlabelled = true;
        self
    }

    /// Where a table's relative paths start. The default is its folder, or `images/` in that. It may be
    /// an archive or a URL.
    pub fn root(mut self, folder: impl AsRef<Path>) -> Self {
        self.tables.root = Some(folder.as_ref().into());
        self
    }

    /// A table's column of paths: its name, or its number from 1, such as `"2"`. In Parquet it is the
    /// column of images, and in an `.npz` their array.
    pub fn path_column(mut self, column: impl Into<String>) -> Self {
        self.tables.path_column = Some(column.into());
        self
    }

    /// A table's column of labels: its name, or its number from 1. In shards it is `cls`, `txt` or a key
    /// of the `.json` member, for NumPy an array's name, and for CIFAR-100 `fine` or `coarse`.
    pub fn label_column(self, column: impl Into<String>) -> Self {
        self.label_columns([column])
    }

    /// As [`label_column`](Self::label_column), for [`targets`](Self::targets) that have a column each. The default
    /// is a table's usual column of labels, or else all but its paths and ids.
    pub fn label_columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut columns = columns.into_iter().map(Into::into);
        self.tables.label_column = columns.next();
        self.tables.more_label_columns = columns.collect();
        self
    }

    /// What a label is. The default is one class. The others need a table, shards, Parquet or arrays. Saying
    /// that it is one class also accepts labels that look like captions, ids or lists, which are else refused.
    pub fn targets(mut self, targets: Targets) -> Self {
        self.tables.targets = targets;
        self.tables.are_classes_meant = targets == Targets::Class;
        self
    }

    /// What a blank cell counts as, where a table's targets have a column each. CheXpert's makers take it as 0.
    /// The default is to refuse it.
    pub fn blank_label(mut self, value: f32) -> Self {
        self.tables.blank_label = Some(value);
        self
    }

    /// What -1 counts as in those columns, which in CheXpert means unsure. The default is to refuse it beside a 0.
    pub fn unsure_label(mut self, value: f32) -> Self {
        self.tables.unsure_label = Some(value);
        self
    }

    /// How many folders down the classes are. At depth 2 a class is named like `alphabet/character`. The default
    /// is 1, or 2 for Omniglot's folders.
    pub fn class_depth(mut self, depth: usize) -> Self {
        self.tables.class_depth = Some(depth);
        self
    }

    /// Whether a split is numbered by its own classes, whatever the training split beside it has. The default is no.
    pub fn number_alone(mut self, alone: bool) -> Self {
        self.tables.numbers_alone = alone;
        self
    }

    /// The extension that a table's paths lack, such as `jpg`. In shards it picks one of a sample's images.
    pub fn extension(mut self, extension: impl Into<String>) -> Self {
        self.tables.extension = Some(extension.into());
        self
    }

    /// Numbers the classes as a file of names does, or as another set's folder, table, shards or Parquet
    /// files do, as in [`ImageSet::with_classes`]. A class folder may then be empty.
    pub fn classes_from(mut self, path: impl AsRef<Path>) -> Self {
        self.classes = Some(path.as_ref().into());
        self
    }

    /// As [`ImageSet::with_first_label`], before any [classes](Self::classes_from) are applied.
    pub fn first_label(mut self, first: i64) -> Self {
        self.first_label = Some(first);
        self
    }

    /// Gives each image its mask. A folder then needs no classes, and masks that lie among its images are no samples.
    pub fn masks(mut self, masks: Masks) -> Self {
        self.masks = Some(masks);
        self.tables.are_labels_optional = true;
        self
    }

    /// Gives each image its boxes from a file of COCO's JSON, apart from those marked `iscrowd`. A folder then needs
    /// no classes. Images that the file does not list are left out, with a warning. A loader refuses a file that lists
    /// images which are not there, unless it skips errors.
    pub fn boxes(mut self, coco_json: impl AsRef<Path>) -> Self {
        self.boxes = Some(coco_json.as_ref().into());
        self.tables.are_labels_optional = true;
        self
    }

    /// Whether boxes that reach well outside their image are clipped, as those of whole bodies in a crowd have to be.
    /// By default such an image is a bad sample, since its boxes are more likely in another form or scale.
    pub fn clip_boxes(mut self, clip: bool) -> Self {
        self.clips_boxes = clip;
        self
    }

    /// Whether to send no credentials, as a public bucket wants. The default is to use the store's usual ones.
    pub fn anonymous(mut self, anonymous: bool) -> Self {
        self.access.is_anonymous = anonymous;
        self
    }

    /// Sets for the object store what would else come from the environment, such as `aws_endpoint` or
    /// `aws_region`. The keys are those of the [`object_store`](https://docs.rs/object_store) crate.
    pub fn store_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.access.options.push((key.into(), value.into()));
        self
    }

    /// How long a store may be silent before a request is made again. After three times as long it fails.
    /// The default is 15 seconds.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.access.timeout = timeout;
        self
    }

    /// Keeps up to this much of what is read from stores on the disk, for later epochs, runs and other
    /// ranks. The default is 0. It never changes the batches.
    pub fn disk_cache_bytes(mut self, bytes: u64) -> Self {
        self.access.disk_cache_bytes = bytes;
        self
    }

    /// Where indexes and the disk cache are kept. The default is `tch-feed` in `$XDG_CACHE_HOME` or `~/.cache`.
    pub fn cache_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.access.cache_folder = Some(folder.as_ref().into());
        self
    }

    /// Lists the set. It decodes no image, but makes the index of any tar file that has none.
    pub fn read(&self) -> Result<ImageSet> {
        let mut set = self.read_images()?;
        if let Some(masks) = &self.masks {
            let files = self.mask_files(masks)?;
            set = masks.pair(masks.remove_from(set, &files)?, &files)?;
        }
        if let Some(boxes) = &self.boxes {
            let mut storage = Storage::new(self.access.clone());
            let path = storage.admit(boxes)?;
            formats::mount_around(&path, &mut storage)?;
            set = coco::attach(&set, &path, &storage, self.clips_boxes).map_err(|e| e.at(&path))?;
        }
        Ok(set)
    }

    /// Every file that may be a mask. Those in folders are of all splits.
    fn mask_files(&self, masks: &Masks) -> Result<ImageSet> {
        let path = match &masks.source {
            MaskSource::Set(set) => return Ok((**set).clone()),
            MaskSource::Path(path) => path,
        };
        let (path, mut tables) =
            Self { access: self.access.clone(), ..Self::new(path).unlabelled() }.connect()?;
        tables.path_column = masks.column.clone();
        match formats::open(&path, self.wanted(&AtomicBool::default()), &mut tables)? {
            Content::Set(set) => Ok(*set),
            Content::Tree { .. } => folder::read_unlabelled(&path, &tables.storage),
        }
    }

    fn wanted<'a>(&'a self, was_needed: &'a AtomicBool) -> Wanted<'a> {
        let phase = self.phase.unwrap_or(Phase::Train);
        let are_classes_given = self.classes.is_some() || self.tables.numbers_alone;
        Wanted {
            split: self.split.as_deref(),
            phase,
            test_may_validate: false,
            are_classes_given,
            was_needed,
        }
    }

    fn read_images(&self) -> Result<ImageSet> {
        let (path, mut tables) = self.connect()?;
        require!(
            tables.more_label_columns.is_empty() || tables.targets != Targets::Class,
            message!(
                "several columns of labels give no single class; {}",
                Setting::Targets.set_to_one_of(&["multi-label", "values"])
            )
        );
        require!(
            tables.wants_vectors() || tables.blank_label.or(tables.unsure_label).is_none(),
            message!(
                "what a blank or -1 counts as is for several labels or values; {}",
                Setting::Targets.set_to_one_of(&["multi-label", "values"])
            )
        );
        let had_splits = AtomicBool::default();
        let wanted = self.wanted(&had_splits);
        let mut set = match formats::open(&path, wanted, &mut tables)? {
            Content::Set(set) => *set,
            Content::Tree { has_chosen_split } => {
                let wanted = Wanted { split: wanted.split.filter(|_| !has_chosen_split), ..wanted };
                self.read_tree(&past_top_folder(path, &tables.storage)?, wanted, &tables)?
            }
        };
        set.findings.is_training_by_default =
            had_splits.load(Relaxed) && self.split.is_none() && self.phase.is_none();
        let is_for_prediction =
            self.split.as_deref().and_then(role_of).is_some_and(|(role, _)| role == Role::Predict);
        set.findings.lacks_labels = tables.wants_labels() && !is_for_prediction && !set.is_labelled();
        require!(
            !tables.wants_vectors() || set.columns.labels.are_vectors(),
            message!(
                "{}: it has no {} targets; give a table that has them, and name its columns with {}",
                set.origin.display(),
                tables.targets,
                Setting::LabelColumns
            )
        );
        if tables.is_unlabelled && self.split.is_some() {
            set.remove_labels();
        }
        if let Some(first) = self.first_label {
            set = set.with_first_label(first)?;
        }
        let Some(classes) = &self.classes else { return Ok(set) };
        let names = self.class_names(classes, tables)?;
        if self.first_label.is_some() { set.with_class_list(names) } else { set.with_classes(&names) }
    }

    /// The names in a class list, or those of another set, which is read with this one's settings.
    fn class_names(&self, path: &Path, mut tables: TableSettings) -> Result<Vec<String>> {
        let path = tables.storage.admit(path)?;
        let was_needed = AtomicBool::default();
        let training =
            Wanted { split: None, phase: Phase::Train, are_classes_given: false, ..self.wanted(&was_needed) };
        let names = match formats::open(&path, training, &mut tables)? {
            Content::Set(set) => set.classes().to_vec(),
            Content::Tree { .. } if tables.storage.is_folder(&path)? => {
                folder::class_names(&past_top_folder(path.clone(), &tables.storage)?, &tables)?
            }
            Content::Tree { .. } => {
                let file = tables.storage.text_file(&path)?;
                if list::names_images(&file)? {
                    names_in(&path, &tables)?
                } else {
                    list::read_classes(&file)?
                }
            }
        };
        require!(!names.is_empty(), "{}: it has no class folders or names of classes", path.display());
        Ok(names)
    }

    /// Writes an index beside each tar file that the path stands for, so that no reader has to make one.
    /// For files in a store it goes into the cache folder. It holds for these settings of label and extension.
    pub fn write_indexes(&self) -> Result<Indexes> {
        let (path, tables) = self.connect()?;
        let (shards, entries) = formats::write_indexes(&path, &tables)?;
        Ok(Indexes { shards, entries })
    }

    /// The path and the settings, with a storage that reaches all they name.
    fn connect(&self) -> Result<(PathBuf, TableSettings)> {
        let timeout = self.access.timeout;
        require!(
            (1..=86_400_000).contains(&timeout.as_millis()),
            "the store's timeout is {timeout:?}, but must be from 1 ms to a day"
        );
        self.access.cache_folder.as_deref().map_or(Ok(()), storage::require_local_output)?;
        let mut storage = Storage::new(self.access.clone());
        let path = storage.admit(&self.path)?;
        let root = self.tables.root.as_ref().map(|root| storage.admit(root)).transpose()?;
        if let Some(root) = &root {
            formats::mount_around(root, &mut storage)?;
        }
        Ok((path, TableSettings { root, storage, ..self.tables.clone() }))
    }

    fn read_tree(&self, path: &Path, wanted: Wanted, tables: &TableSettings) -> Result<ImageSet> {
        let storage = &tables.storage;
        let siblings = Splits::beside(path, storage).filter(|_| self.classes.is_none());
        let empty = if self.classes.is_some() || siblings.is_some() {
            EmptyClass::Allowed
        } else {
            EmptyClass::Refused
        };
        let set = if storage.is_folder(path)? {
            let splits = Splits::under(path, storage)?;
            if let Some(name) = wanted.split.or_else(|| self.usual_split(&splits, wanted)) {
                let mut set = splits.read(name, empty, tables)?;
                if tables.is_unlabelled {
                    set.remove_labels();
                }
                return Ok(set);
            }
            if tables.is_unlabelled {
                folder::read_unlabelled(path, storage)?
            } else {
                folder::read(path, empty, tables)?
            }
        } else {
            self.rows_of_split(conventions::read_table(path, tables)?, path, wanted)?
        };
        match siblings {
            Some(siblings) => siblings.number(set, tables),
            None => Ok(set),
        }
    }

    /// All of a table's rows, unless a column says that they are of several splits.
    fn rows_of_split(&self, mut set: ImageSet, table: &Path, wanted: Wanted) -> Result<ImageSet> {
        let Some(splits) = set.findings.split_column.take() else {
            require!(
                wanted.split.is_none(),
                message!(
                    "{} is for a folder, but {} is a file with no column of splits",
                    Setting::Split,
                    table.display()
                )
            );
            return Ok(set);
        };
        let name = match self.phase {
            _ if wanted.split.is_some() => wanted.split,
            Some(Phase::Train) => Some(wanted.name()),
            _ if self.tables.is_unlabelled => return Ok(set),
            phase => phase.map(|_| wanted.name()),
        };
        set.subset(&column::rows_of(&splits, name).map_err(|e| e.at(table))?)
    }

    fn usual_split<'a>(&self, splits: &Splits, wanted: Wanted<'a>) -> Option<&'a str> {
        if self.tables.is_unlabelled {
            let keeps_to_training = self.phase == Some(Phase::Train) && splits.are_there();
            return if splits.has("predict") {
                Some("predict")
            } else {
                keeps_to_training.then_some("train")
            };
        }
        if wanted.phase == Phase::Eval && splits.has_exactly(OMNIGLOT_TEST) && !splits.has("val") {
            return Some(OMNIGLOT_TEST);
        }
        splits.are_there().then(|| wanted.name())
    }
}

impl ImageSet {
    /// Gives each image its mask. [`Listing::masks`] does so too, with its settings for stores.
    pub fn with_masks(self, masks: Masks) -> Result<Self> {
        masks.pair(self, &Listing::new("").mask_files(&masks)?)
    }
}

/// The archive's top folder if that holds folders or a label table, and else the path itself, where that
/// folder is its one class.
fn past_top_folder(path: PathBuf, storage: &Storage) -> Result<PathBuf> {
    let Some(top) = top_folder(storage, &path) else { return Ok(path) };
    let has_own_table = conventions::label_table(&storage.contents(&path)?.files).is_some();
    let contents = storage.contents(&top)?;
    let holds_more = !contents.folders.is_empty() || conventions::label_table(&contents.files).is_some();
    Ok(if holds_more && !has_own_table { top } else { path })
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Listing({})", path_without_secrets(&self.path).display())
    }
}

/// What [`Listing::write_indexes`] indexed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Indexes {
    /// The tar files.
    pub shards: usize,
    /// Their samples, or their members if they hold folders.
    pub entries: usize,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixtures::Folder;

    #[test]
    fn a_set_knows_if_its_split_was_left_to_the_default() {
        let folder = Folder::pictures("train/a/0.png train/b/0.png val/a/0.png val/b/0.png");
        let is_by_default = |listing: Listing| listing.read().unwrap().findings.is_training_by_default;
        assert!(is_by_default(folder.listing("")));
        assert!(!is_by_default(folder.listing("").phase(Phase::Train)));
        assert!(!is_by_default(folder.listing("").split("train")));
        assert!(!is_by_default(folder.listing("train")));
    }
}
