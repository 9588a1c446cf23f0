//! The ways to list a set of image files.

use std::path::{Path, PathBuf};

use super::conventions;
use super::folder::{self, EmptyClass};
use super::layout::{MissingFiles, TableSettings};
use super::set::ImageSet;
use super::splits::Splits;
use crate::error::{Result, require};
use crate::order::Phase;

impl ImageSet {
    /// One folder for each class, with images at any depth inside it. Classes and files are sorted
    /// as in torchvision's `ImageFolder`. Links are followed and hidden files left out.
    ///
    /// A folder with no classes of its own takes them from a `metadata.csv`, `metadata.jsonl`,
    /// `labels.csv` or `val_annotations.txt` in it.
    pub fn folder(root: impl AsRef<Path>) -> Result<Self> {
        Self::folder_at_depth(root, 1)
    }

    /// As [`folder`](Self::folder), where the classes are `depth` folders down. At depth 2 a class
    /// is named like `alphabet/character`.
    pub fn folder_at_depth(root: impl AsRef<Path>, depth: usize) -> Result<Self> {
        let root = root.as_ref();
        let tables = TableSettings::default();
        let mut set = folder::read(root, depth, EmptyClass::Refused, &tables)?;
        if let Some(splits) = Splits::beside(root)
            && let Some((training, _)) = splits.other_numbering(&set, &tables)
        {
            set.doubts.warnings.push(format!(
                "{}: its classes are numbered unlike those of {}; give it those with ImageSet::with_classes",
                root.display(),
                training.display()
            ));
        }
        Ok(set)
    }

    /// Every image under a folder, sorted and with no labels, for prediction.
    pub fn unlabelled(root: impl AsRef<Path>) -> Result<Self> {
        folder::read_unlabelled(root.as_ref())
    }

    /// One split of a data set that holds several, in the first of these layouts that exists:
    ///
    /// - PaddleHub's `train_list.txt`, `validate_list.txt`, `test_list.txt` and `predict_list.txt`,
    ///   with the class names of `label_list.txt`;
    /// - `<name>.csv` or `<name>.tsv`, as in miniImageNet;
    /// - class folders in `<name>/` or `data/<name>/`. For `predict` they need no classes.
    ///
    /// A split is found under any of its usual names, in any case: `val` finds `Validation` and `dev`
    /// too. Its classes are numbered as the training split's are, so it may lack some.
    pub fn split(root: impl AsRef<Path>, name: &str) -> Result<Self> {
        Splits::under(root.as_ref())?.read(name, EmptyClass::Refused, &TableSettings::default())
    }

    /// A list with `path label` on each line, or a CSV or TSV table with or without a header. For other
    /// tables, see [`Listing`].
    ///
    /// Labels are class numbers or names, which are numbered in sorted order; a list of bare paths
    /// has no labels. Relative paths start at the list's folder, or at `images/` in that folder if
    /// the first image is only there. If the files are in neither, you get a warning.
    pub fn list(list: impl AsRef<Path>) -> Result<Self> {
        conventions::read_table(list.as_ref(), &TableSettings::default())
    }

    /// A [`list`](Self::list) whose relative paths start at `root`.
    pub fn list_in(list: impl AsRef<Path>, root: impl AsRef<Path>) -> Result<Self> {
        let settings = TableSettings { root: Some(root.as_ref().into()), ..TableSettings::default() };
        conventions::read_table(list.as_ref(), &settings)
    }
}

/// Lists an [`ImageSet`] from whatever a path is: class folders, a folder of splits, or a list or table.
/// Its settings say what a table's layout leaves open. A list none of whose files is there is refused.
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
#[derive(Clone, Debug)]
#[must_use]
pub struct Listing {
    path: PathBuf,
    split: Option<String>,
    phase: Phase,
    classes: Option<PathBuf>,
    first_label: Option<i64>,
    tables: TableSettings,
}

impl Listing {
    /// Nothing is read until [`read`](Self::read).
    pub fn new(path: impl AsRef<Path>) -> Self {
        let tables = TableSettings { missing: MissingFiles::Refused, ..TableSettings::default() };
        Self {
            path: path.as_ref().into(),
            split: None,
            phase: Phase::Train,
            classes: None,
            first_label: None,
            tables,
        }
    }

    /// The split to take from a folder that holds several, as in [`ImageSet::split`].
    pub fn split(mut self, name: impl Into<String>) -> Self {
        self.split = Some(name.into());
        self
    }

    /// Where the path holds splits and none is named, whether to take that for training, which is the
    /// default, or that for validation.
    pub fn phase(mut self, phase: Phase) -> Self {
        self.phase = phase;
        self
    }

    /// Reads the images without labels, for prediction. Of a folder of splits it takes `predict`.
    pub fn unlabelled(mut self) -> Self {
        self.tables.is_unlabelled = true;
        self
    }

    /// Where a table's relative paths start. The default is its folder, or `images/` in that.
    pub fn root(mut self, folder: impl AsRef<Path>) -> Self {
        self.tables.root = Some(folder.as_ref().into());
        self
    }

    /// A table's column of paths: its name, or its number from 1, such as `"2"`.
    pub fn path_column(mut self, column: impl Into<String>) -> Self {
        self.tables.path_column = Some(column.into());
        self
    }

    /// A table's column of labels: its name, or its number from 1.
    pub fn label_column(mut self, column: impl Into<String>) -> Self {
        self.tables.label_column = Some(column.into());
        self
    }

    /// The extension that a table's paths lack, such as `jpg`.
    pub fn extension(mut self, extension: impl Into<String>) -> Self {
        self.tables.extension = Some(extension.into());
        self
    }

    /// Numbers the classes as a file of names or a folder of class folders does, as in
    /// [`ImageSet::with_classes`]. A class folder may then be empty.
    pub fn classes(mut self, path: impl AsRef<Path>) -> Self {
        self.classes = Some(path.as_ref().into());
        self
    }

    /// As [`ImageSet::with_first_label`], before any [`classes`](Self::classes) are applied.
    pub fn first_label(mut self, first: i64) -> Self {
        self.first_label = Some(first);
        self
    }

    /// Lists the set. It reads no image.
    pub fn read(&self) -> Result<ImageSet> {
        let mut set = self.read_as_numbered()?;
        if let Some(first) = self.first_label {
            set = set.with_first_label(first)?;
        }
        let Some(classes) = &self.classes else { return Ok(set) };
        let names =
            if classes.is_dir() { folder::class_names(classes)? } else { ImageSet::read_classes(classes)? };
        require!(!names.is_empty(), "{}: the folder has no class folders", classes.display());
        if self.first_label.is_some() { set.with_class_list(names) } else { set.with_classes(&names) }
    }

    fn read_as_numbered(&self) -> Result<ImageSet> {
        let Self { path, tables, .. } = self;
        let siblings = Splits::beside(path).filter(|_| self.classes.is_none());
        let empty = if self.classes.is_some() || siblings.is_some() {
            EmptyClass::Allowed
        } else {
            EmptyClass::Refused
        };
        let set = if path.is_dir() {
            let splits = Splits::under(path)?;
            if let Some(name) = self.split_name(&splits) {
                let mut set = splits.read(name, empty, tables)?;
                if tables.is_unlabelled && self.split.is_some() {
                    set.remove_labels();
                }
                return Ok(set);
            }
            if tables.is_unlabelled {
                folder::read_unlabelled(path)?
            } else {
                folder::read(path, 1, empty, tables)?
            }
        } else {
            require!(
                self.split.is_none() || !path.exists(),
                "a split is of a folder, but {} is a file",
                path.display()
            );
            conventions::read_table(path, tables)?
        };
        match siblings {
            Some(siblings) => siblings.number_as_training(set, tables),
            None => Ok(set),
        }
    }

    fn split_name(&self, splits: &Splits) -> Option<&str> {
        match &self.split {
            Some(name) => Some(name),
            None if self.tables.is_unlabelled => {
                (splits.are_there() || splits.has("predict")).then_some("predict")
            }
            None => splits.are_there().then_some(if self.phase == Phase::Train { "train" } else { "val" }),
        }
    }
}
