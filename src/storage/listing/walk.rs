//! Listing trees of folders, many at once where each takes a while to open.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::contents::{Contents, has_extension};
use super::names::Names;
use crate::error::{Error, Result};
use crate::parallel;
use crate::storage::places::Storage;
use crate::storage::url::require_on_disk;

/// A folder that is still to be listed.
struct Visit {
    /// The position of the root that it lies under.
    root: usize,
    path: PathBuf,
    /// The device and inode of each folder on the way to it.
    ancestors: Vec<(u64, u64)>,
}

impl Visit {
    /// The folder's files with one of the extensions, and the visits to its own folders.
    fn list(&self, storage: &Storage, extensions: &[&str]) -> Result<(Listed, Vec<Self>)> {
        let mut ancestors = self.ancestors.clone();
        if storage.is_local(&self.path) {
            require_on_disk(&self.path)?;
            let metadata = fs::metadata(&self.path).map_err(|e| Error::io(&self.path, e))?;
            let identity = (metadata.dev(), metadata.ino());
            if ancestors.contains(&identity) {
                return Err(Error::data("this link leads back to a folder above it").at(&self.path));
            }
            ancestors.push(identity);
        }
        let Contents { folders, files, dangling } = storage.contents(&self.path)?;
        let mut names = Names::default();
        let mut wanted: Vec<_> =
            files.iter().chain(&dangling).filter(|path| has_extension(path, extensions)).collect();
        wanted.sort_unstable_by_key(|path| path.as_os_str());
        wanted.iter().filter_map(|path| path.file_name()).for_each(|name| names.push(name));

        let visit = |path| Self { root: self.root, path, ancestors: ancestors.clone() };
        Ok((Listed { folder: self.path.clone(), names }, folders.into_iter().map(visit).collect()))
    }
}

struct Listed {
    folder: PathBuf,
    names: Names,
}

/// The files under one root, sorted by folder and then by name, as torchvision sorts them.
#[derive(Default)]
pub(crate) struct Tree(Vec<Listed>);

impl Tree {
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(|listed| listed.names.iter().map(|name| listed.folder.join(name)))
    }
}

impl Storage {
    /// The folders directly in each of `parents`, in their order and then by name.
    pub(crate) fn subfolders(&self, parents: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let found = parallel::map_waiting(1, parents, |parent| self.contents(parent)?.into_folders());
        Ok(found.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// For each root, the files under it with one of the extensions. A dangling link is listed, so that
    /// reading it reports it.
    pub(crate) fn walk(&self, roots: &[PathBuf], extensions: &[&str]) -> Result<Vec<Tree>> {
        let mut trees: Vec<Tree> = roots.iter().map(|_| Tree::default()).collect();
        let start =
            |(root, path): (usize, &PathBuf)| Visit { root, path: path.clone(), ancestors: Vec::new() };
        let mut level: Vec<Visit> = roots.iter().enumerate().map(start).collect();
        while !level.is_empty() {
            let outcomes = parallel::map_waiting(1, &level, |visit| visit.list(self, extensions));
            for (visit, outcome) in std::mem::take(&mut level).into_iter().zip(outcomes) {
                let (listed, below) = outcome?;
                trees[visit.root].0.push(listed);
                level.extend(below);
            }
        }
        for tree in &mut trees {
            tree.0.sort_by_cached_key(|listed| listed.folder.components().as_path().as_os_str().to_owned());
        }
        Ok(trees)
    }
}
