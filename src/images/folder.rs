//! Image sets from folders.

use std::path::{Path, PathBuf};

use super::set::NO_LABEL;
use super::store::Files;
use super::{EXTENSIONS, ImageSet};
use crate::error::{Error, Result, require};
use crate::logging::warning;
use crate::storage::{self, Contents, Names};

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
        let top = Contents::of(root)?;
        let loose = top.files.iter().filter(|path| storage::has_extension(path, &EXTENSIONS)).count();
        let mut folders = top.into_folders()?;
        for _ in 1..depth {
            folders = storage::subfolders(&folders)?;
        }
        match (folders.len(), loose) {
            (0, 0) => return Err(Error::data("the folder has no class folders and no images").at(root)),
            (0, _) => {
                let error = Error::data("the folder has images but no class folders").at(root);
                return Err(error
                    .hint("give the folder above it, or read it without labels, with ImageSet::unlabelled"));
            }
            (_, 1..) => {
                warning!("{}: {loose} images are in no class folder, and are left out", root.display())
            }
            _ => {}
        }
        let (paths, labels) = list(root, &folders)?;
        let name =
            |folder: &PathBuf| folder.strip_prefix(root).unwrap_or(folder).to_string_lossy().into_owned();
        Self::new(root, Files::new(root, paths), labels, folders.iter().map(name).collect())
    }

    /// Every image under a folder, sorted and with no labels, for prediction.
    pub fn unlabelled(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let (paths, mut labels) = list(root, &[root.into()])?;
        labels.fill(NO_LABEL);
        Self::new(root, Files::new(root, paths), labels, Vec::new())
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
        let root = root.as_ref();
        let name = &*name.replace("_list.txt", "");
        let others = if VALIDATION.contains(&name) { &VALIDATION[..] } else { &[] };
        let find = |prefix: &str, suffix: &str| {
            let names = [name].into_iter().chain(others.iter().copied());
            names.map(|name| root.join(format!("{prefix}{name}{suffix}"))).find(|path| path.exists())
        };
        if let Some(list) = find("", "_list.txt") {
            let set = Self::list(list)?;
            let names = root.join("label_list.txt");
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

/// The images under the folders, relative to `root`, each with its folder's position.
fn list(root: &Path, folders: &[PathBuf]) -> Result<(Names, Vec<i32>)> {
    let mut paths = Names::default();
    let mut labels = Vec::new();
    for (label, tree) in storage::walk(folders, &EXTENSIONS)?.into_iter().enumerate() {
        tree.files().for_each(|path| paths.push(path.strip_prefix(root).unwrap_or(&path)));
        if paths.len() == labels.len() {
            return Err(Error::data("the folder has no images").at(&folders[label]));
        }
        labels.resize(paths.len(), label as i32);
    }
    Ok((paths, labels))
}
