//! Sets from folders and lists on the disk.

use std::path::Path;

use super::folder::{self, EmptyClass};
use super::layout::TableSettings;
use super::set::ImageSet;
use super::siblings::other_numbering;
use super::splits::Splits;
use super::{containers, conventions};
use crate::error::{Error, Result};
use crate::storage::Storage;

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
        let advise = |error: Error| match containers::are_at(root, &tables.storage) {
            true => error.hint("read archives, shards, Parquet and arrays with Listing"),
            false => error,
        };
        let mut set = folder::read(root, depth, EmptyClass::Refused, &tables).map_err(advise)?;
        if let Some(splits) = Splits::beside(root, &tables.storage)
            && let Some(training) = other_numbering(&set, || splits.training_classes(&tables))
        {
            set.doubts.warnings.push(format!(
                "{}: its classes are numbered unlike those of {}; give it those with ImageSet::with_classes",
                root.display(),
                training.path.display()
            ));
        }
        Ok(set)
    }

    /// Every image under a folder, sorted and with no labels, for prediction.
    pub fn unlabelled(root: impl AsRef<Path>) -> Result<Self> {
        folder::read_unlabelled(root.as_ref(), &Storage::default())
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
        Splits::under(root.as_ref(), &Storage::default())?.read(
            name,
            EmptyClass::Refused,
            &TableSettings::default(),
        )
    }

    /// A list with `path label` on each line, or a CSV or TSV table with or without a header. For other
    /// tables, see [`Listing`](super::Listing).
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
