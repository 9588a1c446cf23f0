//! The usual sets, each of which is a [`Listing`] with one setting.

use std::path::Path;

use super::builder::Listing;
use crate::error::Result;
use crate::set::ImageSet;

impl ImageSet {
    /// One folder for each class, with images at any depth inside it. Classes and files are sorted
    /// as in torchvision's `ImageFolder`. Links are followed and hidden files left out.
    ///
    /// A folder such as `data/val` is numbered as `data/train` beside it is. Of a folder of splits it takes that
    /// for training, which an evaluation reader then refuses. A folder with no classes of its own takes them
    /// from a `metadata.csv`, `metadata.jsonl`, `labels.csv` or `val_annotations.txt` in it.
    pub fn folder(root: impl AsRef<Path>) -> Result<Self> {
        Listing::new(root).read()
    }

    /// As [`folder`](Self::folder), where the classes are `depth` folders down. At depth 2 a class
    /// is named like `alphabet/character`.
    pub fn folder_at_depth(root: impl AsRef<Path>, depth: usize) -> Result<Self> {
        Listing::new(root).class_depth(depth).read()
    }

    /// Every image under a folder, or under its split `predict` if it has one, sorted and with no labels.
    pub fn unlabelled(root: impl AsRef<Path>) -> Result<Self> {
        Listing::new(root).unlabelled().read()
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
        Listing::new(root).split(name).read()
    }

    /// A list with `path label` on each line, or a CSV or TSV table with or without a header. For other
    /// tables, see [`Listing`].
    ///
    /// Labels are class numbers or names, which are numbered in sorted order, or as in the training split
    /// beside the list. A list of bare paths has no labels. Relative paths start at the list's folder, or at
    /// `images/` in that folder if the first image is only there. A list whose files are in neither is refused.
    pub fn list(list: impl AsRef<Path>) -> Result<Self> {
        Listing::new(list).read()
    }

    /// A [`list`](Self::list) whose relative paths start at `root`.
    pub fn list_in(list: impl AsRef<Path>, root: impl AsRef<Path>) -> Result<Self> {
        Listing::new(list).root(root).read()
    }
}
