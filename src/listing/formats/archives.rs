//! Zip and tar files of folders, which are mounted and then read as any folder is.

use std::path::Path;

use super::format::{Format, Found, Grouping};
use super::tar::samples::{COMPRESSED_TAR, Tar, mount_tars};
use super::tar::{indexing, selection::Selection};
use crate::error::Result;
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;
use crate::storage::{Archive, Storage};

/// It may hold folders, or the files of another format.
pub(in crate::listing) struct Zip;

impl Format for Zip {
    fn claims(&self, name: &str) -> bool {
        name.ends_with(".zip")
    }

    fn grouping(&self) -> Grouping {
        Grouping::OneFile
    }

    fn read(&self, found: Found, tables: &mut TableSettings) -> Result<Option<ImageSet>> {
        mount_zip(found.path, &mut tables.storage).map(|()| None)
    }
}

/// Mounts the archive that `path` is, or lies in.
pub(crate) fn mount_around(path: &Path, storage: &mut Storage) -> Result<()> {
    for archive in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
        let is_tar = Tar.has(archive) || COMPRESSED_TAR.has(archive);
        if !(is_tar || Zip.has(archive)) || storage.is_in_archive(archive) || !storage.is_file(archive)? {
            continue;
        }
        if is_tar {
            let selection = Selection { is_tree: true, ..Selection::default() };
            mount_tars(archive, indexing::open_all(&[archive.into()], &selection, storage)?, storage);
        } else {
            mount_zip(archive, storage)?;
        }
    }
    Ok(())
}

pub(super) fn mount_zip(path: &Path, storage: &mut Storage) -> Result<()> {
    let archive = Archive::of_zip(storage.object(path)?)?;
    storage.mount(archive);
    Ok(())
}
