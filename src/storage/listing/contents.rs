//! What lies in one folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::storage::url::require_on_disk;

/// Whether a name is clutter that an operating system or archiver left.
pub(crate) fn is_clutter(name: &[u8]) -> bool {
    name.starts_with(b".") || name == b"__MACOSX" || name.eq_ignore_ascii_case(b"Thumbs.db")
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|e| own.eq_ignore_ascii_case(e)))
}

/// The last part of a path as text, or nothing if it has none.
pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// The same, without its extension.
pub(crate) fn stem_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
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
        require_on_disk(folder)?;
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
