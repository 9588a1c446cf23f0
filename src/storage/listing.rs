//! Listing folders, many at once where each takes a while to open.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::names::Names;
use crate::error::{Error, Result};
use crate::parallel;

/// Whether a name is clutter that an operating system or archiver left.
pub(crate) fn is_clutter(name: &[u8]) -> bool {
    name.starts_with(b".") || name == b"__MACOSX" || name.eq_ignore_ascii_case(b"Thumbs.db")
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|e| own.eq_ignore_ascii_case(e)))
}

/// The folder that a file or folder lies in, spelt so that it can be listed.
pub(crate) fn parent_of(path: &Path) -> PathBuf {
    match path.file_name().and(path.parent()) {
        Some(parent) if parent.as_os_str().is_empty() => ".".into(),
        Some(parent) => parent.into(),
        None => path.join(".."),
    }
}

/// What lies directly in a folder, with links followed and clutter left out.
#[derive(Default)]
pub(crate) struct Contents {
    /// Sorted by name.
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    /// Links that lead nowhere.
    pub dangling: Vec<PathBuf>,
}

impl Contents {
    pub(crate) fn of(folder: &Path) -> Result<Self> {
        let mut contents = Self::default();
        for entry in fs::read_dir(folder).map_err(|e| Error::io(folder, e))? {
            let entry = entry.map_err(|e| Error::io(folder, e))?;
            if is_clutter(entry.file_name().as_encoded_bytes()) {
                continue;
            }
            let path = entry.path();
            let kind = match entry.file_type() {
                Ok(kind) if kind.is_symlink() => fs::metadata(&path).map(|target| target.file_type()),
                kind => kind,
            };
            match kind {
                Ok(kind) if kind.is_dir() => contents.folders.push(path),
                Ok(_) => contents.files.push(path),
                Err(error) if error.kind() == io::ErrorKind::NotFound => contents.dangling.push(path),
                Err(error) => return Err(Error::io(&path, error)),
            }
        }
        contents.folders.sort();
        Ok(contents)
    }

    /// The folders. A dangling link is an error, since it may be a class on a disk that is not mounted.
    pub(crate) fn into_folders(self) -> Result<Vec<PathBuf>> {
        match self.dangling.iter().min() {
            Some(link) => Err(Error::io(link, io::Error::from_raw_os_error(libc::ENOENT))),
            None => Ok(self.folders),
        }
    }
}

/// The folders directly in each of `parents`, in their order and then by name.
pub(crate) fn subfolders(parents: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let found = parallel::map_waiting(1, parents, |parent| Contents::of(parent)?.into_folders());
    Ok(found.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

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
    fn list(&self, extensions: &[&str]) -> Result<(Listed, Vec<Self>)> {
        let metadata = fs::metadata(&self.path).map_err(|e| Error::io(&self.path, e))?;
        let identity = (metadata.dev(), metadata.ino());
        if self.ancestors.contains(&identity) {
            return Err(Error::data("this link leads back to a folder above it").at(&self.path));
        }
        let Contents { folders, files, dangling } = Contents::of(&self.path)?;
        let mut names = Names::default();
        let mut wanted: Vec<_> =
            files.iter().chain(&dangling).filter(|path| has_extension(path, extensions)).collect();
        wanted.sort_unstable_by_key(|path| path.as_os_str());
        names.extend(wanted.iter().filter_map(|path| path.file_name()));
        let ancestors = [&self.ancestors[..], &[identity]].concat();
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

/// For each root, the files under it with one of the extensions. A dangling link is listed, so that
/// reading it reports it.
pub(crate) fn walk(roots: &[PathBuf], extensions: &[&str]) -> Result<Vec<Tree>> {
    let mut trees: Vec<Tree> = roots.iter().map(|_| Tree::default()).collect();
    let start = |(root, path): (usize, &PathBuf)| Visit { root, path: path.clone(), ancestors: Vec::new() };
    let mut level: Vec<Visit> = roots.iter().enumerate().map(start).collect();
    while !level.is_empty() {
        let outcomes = parallel::map_waiting(1, &level, |visit| visit.list(extensions));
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
