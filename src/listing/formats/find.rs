//! Which format a path is of, and which files it stands for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::archives::{Zip, mount_around};
use super::classic::{Classic, PICKLED_CIFAR};
use super::format::{Format, Found, Grouping};
use super::pattern;
use super::tar::indexing;
use super::tar::samples::{COMPRESSED_TAR, Tar, selection};
use crate::error::{Error, Result, require};
use crate::listing::splits::names::role_of;
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;
use crate::set::store::EXTENSIONS;
use crate::storage::{self, Contents, Storage};

/// How deep under a folder containers are looked for.
const DEPTH: usize = 3;

/// The format, or in a build without its feature one that says so.
macro_rules! with_feature {
    ($feature:literal, $format:path, $ending:literal) => {{
        #[cfg(feature = $feature)]
        let format = &$format;
        #[cfg(not(feature = $feature))]
        let format = &super::format::Refused {
            claims: |name| name.ends_with($ending),
            error: |found| {
                let message = concat!(
                    "reading ",
                    $ending,
                    " files needs tch-feed's feature ",
                    $feature,
                    ", which this build lacks"
                );
                Error::settings(message).at(found.path)
            },
        };
        format
    }};
}

/// Where a folder has files of several, the earlier is taken.
const FORMATS: [&dyn Format; 8] = [
    &Classic,
    with_feature!("parquet", super::parquet::Parquet, ".parquet"),
    &Tar,
    with_feature!("numpy", super::numpy::Npy, ".npy"),
    &PICKLED_CIFAR,
    &COMPRESSED_TAR,
    with_feature!("numpy", super::numpy::Npz, ".npz"),
    &Zip,
];

fn format_of(file: &Path) -> Option<&'static dyn Format> {
    FORMATS.into_iter().find(|format| format.has(file))
}

fn is_parquet(file: &Path) -> bool {
    storage::has_extension(file, &["parquet"])
}

/// The set in the containers that a path stands for. It is `None` for folders and tables, in an archive or not.
pub(in crate::listing) fn open(path: &Path, tables: &mut TableSettings) -> Result<Option<ImageSet>> {
    mount_around(path.parent().unwrap_or(path), &mut tables.storage)?;
    let Some((format, found)) = find(path, &tables.storage)? else { return Ok(None) };
    let is_zip = Zip.has(&found.files[0]);
    let set = format.read(found, tables)?;
    // A zip file is a folder now, which may hold the files of another format.
    if is_zip { open(path, tables) } else { Ok(set) }
}

/// Indexes every tar file that `path` stands for. Gives their number, and that of their entries.
pub(crate) fn write_indexes(path: &Path, tables: &TableSettings) -> Result<(usize, usize)> {
    let files = find(path, &tables.storage)?.map(|(_, found)| found.files).unwrap_or_default();
    match files.first() {
        Some(file) if Tar.has(file) => {
            Ok((files.len(), indexing::write_all(&files, &selection(&files, tables)?, &tables.storage)?))
        }
        Some(file) if COMPRESSED_TAR.has(file) => Err(storage::tar::compressed(file)),
        _ => Err(Error::data("there are no tar files, and nothing else needs an index").at(path)),
    }
}

fn find<'a>(path: &'a Path, storage: &Storage) -> Result<Option<(&'static dyn Format, Found<'a>)>> {
    let is_literal = storage.is_local(path) && path.exists();
    if let Some(names) = path.to_str().filter(|_| !is_literal).map(pattern::expand).transpose()?.flatten() {
        let files: Vec<PathBuf> = names.into_iter().map(Into::into).collect();
        let format = format_of(&files[0])
            .filter(|format| format.grouping() == Grouping::Pattern)
            .ok_or_else(|| Error::settings("a pattern must stand for tar or Parquet files").at(path))?;
        require!(
            files.iter().all(|file| format.has(file)),
            "{}: the pattern stands for files of several kinds",
            path.display()
        );
        storage::note_listed(&files);
        return Ok(Some((format, Found { path, files, is_folder: false })));
    }
    if !is_literal && format_of(path).is_some() && path.to_string_lossy().contains('*') {
        return Err(Error::settings("a pattern cannot have *")
            .at(path)
            .hint("give the folder, or a range such as {000..146}"));
    }
    if !storage.is_folder(path)? {
        note_other_splits(path);
        return Ok(format_of(path)
            .map(|format| (format, Found { path, files: vec![path.into()], is_folder: false })));
    }

    let Some(mut files) = files_unless_images(path, storage)? else { return Ok(None) };
    storage::note_listed(&files);
    // img2dataset leaves each shard's metadata in a Parquet file of its name.
    let tars: HashSet<PathBuf> = files.iter().filter(|file| Tar.has(file)).cloned().collect();
    files.retain(|file| !is_parquet(file) || !tars.contains(&file.with_extension("tar")));
    let is_there = |format: &&dyn Format| files.iter().any(|file| format.has(file));
    let Some(format) = FORMATS.into_iter().find(is_there) else { return Ok(None) };
    files.retain(|file| format.has(file));
    files.sort();
    if format.grouping() == Grouping::OneFile {
        return Err(Error::data(format!(
            "the folder has no images, but archives such as {}; give one of those",
            files[0].display()
        ))
        .at(path));
    }
    Ok(Some((format, Found { path, files, is_folder: true })))
}

/// `train.npz` belongs to the set of the `test.npz` beside it, so no output may replace it.
fn note_other_splits(file: &Path) {
    let is_split = |file: &Path| file.file_stem().and_then(|stem| role_of(stem.to_str()?)).is_some();
    if let Some(format) = format_of(file).filter(|_| is_split(file)) {
        storage::note_under(&storage::parent_of(file), |other| is_split(other) && format.has(other));
    }
}

/// The containers near the top of a folder. It is `None` if there are images in folders, which are then
/// the data: an archive among them is what they were unpacked from.
fn files_unless_images(root: &Path, storage: &Storage) -> Result<Option<Vec<PathBuf>>> {
    let is_container = |file: &PathBuf| format_of(file).is_some();
    let top = storage.contents(root)?;
    // A Hugging Face repository may have pictures for its README.
    if let Some(data) = top.folders.iter().find(|folder| folder.ends_with("data")) {
        let mut files = storage.contents(data)?.files;
        files.retain(|file| is_parquet(file));
        if !files.is_empty() {
            return Ok(Some(files));
        }
    }
    let mut files: Vec<PathBuf> = top.files.into_iter().filter(is_container).collect();
    let mut pending: Vec<_> = top.folders.into_iter().rev().map(|folder| (folder, 1)).collect();
    while let Some((folder, depth)) = pending.pop() {
        let Contents { files: own, folders, dangling } = storage.contents(&folder)?;
        if own.iter().chain(&dangling).any(|file| storage::has_extension(file, &EXTENSIONS))
            || (depth > DEPTH && !folders.is_empty())
        {
            return Ok(None);
        }
        files.extend(own.into_iter().filter(is_container));
        pending.extend(folders.into_iter().rev().map(|folder| (folder, depth + 1)));
    }
    Ok(Some(files))
}
