//! Image sets from folders.

use std::path::{Path, PathBuf};

use super::set::{NO_LABEL, Paths};
use super::{EXTENSIONS, ImageSet};
use crate::error::{Error, Result, require};
use crate::files;
use crate::logging::warning;

impl ImageSet {
    /// One folder for each class, with images at any depth inside it. Classes and files are sorted
    /// as in torchvision's `ImageFolder`. Links are followed and hidden files left out.
    pub fn folder(root: impl AsRef<Path>) -> Result<Self> {
        Self::folder_at_depth(root, 1)
    }

    /// As [`folder`](Self::folder), where the classes are `depth` folders down. At depth 2 a class
    /// is named like `alphabet/character`.
    pub fn folder_at_depth(root: impl AsRef<Path>, depth: usize) -> Result<Self> {
        let root = root.as_ref();
        require!((1..=64).contains(&depth), "the depth of the classes is {depth}, but must be from 1 to 64");
        let mut folders = vec![root.to_owned()];
        for _ in 0..depth {
            folders =
                folders.iter().map(|folder| files::subfolders(folder)).collect::<Result<Vec<_>>>()?.concat();
        }
        let entries = std::fs::read_dir(root).map_err(|e| Error::io(root, e))?.flatten();
        let visible = entries.filter(|entry| !files::is_clutter(entry.file_name().as_encoded_bytes()));
        let loose = visible
            .filter(|entry| files::has_extension(&entry.path(), &EXTENSIONS) && entry.path().is_file())
            .count();
        match (folders.len(), loose) {
            (0, 0) => return Err(Error::data("the folder has no class folders and no images").at(root)),
            (0, _) => {
                let error = Error::data("the folder has images but no class folders").at(root);
                return Err(error.hint("give the folder above it, or read it without labels (ImageSet::unlabelled, --split predict)"));
            }
            (_, 1..) => {
                warning!("{}: {loose} images are in no class folder, and are left out", root.display())
            }
            _ => {}
        }
        let (mut paths, mut labels) = (Paths::default(), Vec::new());
        for (label, folder) in (0..).zip(&folders) {
            let count = add(&mut paths, root, folder)?;
            labels.extend(std::iter::repeat_n(label, count));
        }
        let name =
            |folder: &PathBuf| folder.strip_prefix(root).unwrap_or(folder).to_string_lossy().into_owned();
        Self::new(root, root, paths, labels, folders.iter().map(name).collect())
    }

    /// Every image under a folder, sorted and with no labels, for prediction.
    pub fn unlabelled(root: impl AsRef<Path>) -> Result<Self> {
        let (root, mut paths) = (root.as_ref(), Paths::default());
        let count = add(&mut paths, root, root)?;
        Self::new(root, root, paths, vec![NO_LABEL; count], Vec::new())
    }

    /// One split of a data set that holds several, in the first of these layouts that exists:
    ///
    /// - PaddleHub's `train_list.txt`, `validate_list.txt`, `test_list.txt` and `predict_list.txt`,
    ///   with the class names of `label_list.txt`;
    /// - `<name>.csv` or `<name>.tsv`, as in miniImageNet;
    /// - class folders in `<name>/` or `data/<name>/`. For `predict` they need no classes.
    ///
    /// `val`, `dev`, `valid`, `validate` and `validation` all mean the same split.
    pub fn split(root: impl AsRef<Path>, name: &str) -> Result<Self> {
        const VALIDATION: [&str; 5] = ["val", "dev", "valid", "validate", "validation"];
        let (root, name) = (root.as_ref(), &*name.replace("_list.txt", ""));
        let others = if VALIDATION.contains(&name) { &VALIDATION[..] } else { &[] };
        let find = |prefix: &str, suffix: &str| {
            let names = [name].into_iter().chain(others.iter().copied());
            names.map(|name| root.join(format!("{prefix}{name}{suffix}"))).find(|path| path.exists())
        };
        if let Some(list) = find("", "_list.txt") {
            let (set, names) = (Self::list(list)?, root.join("label_list.txt"));
            return if names.exists() { set.with_class_list(Self::read_classes(names)?) } else { Ok(set) };
        }
        if let Some(table) = find("", ".csv").or_else(|| find("", ".tsv")) {
            return Self::list(table);
        }
        match find("", "/").or_else(|| find("data/", "/")) {
            Some(folder) if name == "predict" => Self::unlabelled(folder),
            Some(folder) => Self::folder(folder),
            None => {
                Err(Error::data(format!("there is no {name}_list.txt, {name}.csv, {name}/ or data/{name}/"))
                    .at(root))
            }
        }
    }
}

/// Adds the images under `folder`, relative to `root`, and counts them.
fn add(paths: &mut Paths, root: &Path, folder: &Path) -> Result<usize> {
    let found = files::walk(folder, &EXTENSIONS)?;
    if found.is_empty() {
        return Err(Error::data("the folder has no images").at(folder));
    }
    found.iter().for_each(|path| paths.push(path.strip_prefix(root).unwrap_or(path)));
    Ok(found.len())
}
