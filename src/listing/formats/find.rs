//! Which containers a path stands for, if any.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{classic, pattern};
use crate::error::{Error, Result, require};
use crate::listing::splits::files::{role_in_name, training_among};
use crate::listing::splits::names::{Role, role_of};
use crate::set::store::EXTENSIONS;
use crate::storage::{self, Contents, Storage};

/// How deep under a folder containers are looked for.
const DEPTH: usize = 3;
const COMPRESSED_TARS: [&str; 7] = [".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst"];

/// Where a folder has several kinds, the earlier is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    Classic,
    Parquet,
    Tar,
    Npy,
    PickledCifar,
    CompressedTar,
    Npz,
    Zip,
}

pub(crate) fn format_of(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let by_extension = [
        (".tar", Format::Tar),
        (".parquet", Format::Parquet),
        (".npy", Format::Npy),
        (".npz", Format::Npz),
        (".zip", Format::Zip),
    ];
    match by_extension.into_iter().find(|(extension, _)| name.ends_with(extension)) {
        Some((_, format)) => Some(format),
        None if COMPRESSED_TARS.iter().any(|ending| name.ends_with(ending)) => Some(Format::CompressedTar),
        None if classic::is_classic(path) => Some(Format::Classic),
        None => classic::is_pickled_cifar(path).then_some(Format::PickledCifar),
    }
}

pub(crate) struct Found {
    pub format: Format,
    /// In their order.
    pub files: Vec<PathBuf>,
    pub is_folder: bool,
}

pub(crate) fn find(path: &Path, storage: &Storage) -> Result<Option<Found>> {
    let is_literal = storage.is_local(path) && path.exists();
    if let Some(names) = path.to_str().filter(|_| !is_literal).map(pattern::expand).transpose()?.flatten() {
        let files: Vec<PathBuf> = names.into_iter().map(Into::into).collect();
        let format = format_of(&files[0]).filter(|format| {
            matches!(format, Format::Tar | Format::CompressedTar | Format::Parquet | Format::Classic)
        });
        let format = format
            .ok_or_else(|| Error::settings("a pattern must stand for tar or Parquet files").at(path))?;
        require!(
            files.iter().all(|file| format_of(file) == Some(format)),
            "{}: the pattern stands for files of several kinds",
            path.display()
        );
        storage::note_listed(&files);
        return Ok(Some(Found { format, files, is_folder: false }));
    }
    if !is_literal && format_of(path).is_some() && path.to_string_lossy().contains('*') {
        return Err(Error::settings("a pattern cannot have *")
            .at(path)
            .hint("give the folder, or a range such as {000..146}"));
    }
    if !storage.is_folder(path)? {
        note_other_splits(path);
        return Ok(format_of(path).map(|format| Found {
            format,
            files: vec![path.into()],
            is_folder: false,
        }));
    }

    let Some(mut files) = files_unless_images(path, storage)? else { return Ok(None) };
    storage::note_listed(&files);
    // img2dataset leaves each shard's metadata in a Parquet file of its name.
    let tars: HashSet<PathBuf> =
        files.iter().filter(|file| format_of(file) == Some(Format::Tar)).cloned().collect();
    files.retain(|file| {
        format_of(file) != Some(Format::Parquet) || !tars.contains(&file.with_extension("tar"))
    });
    let Some(format) = files.iter().filter_map(|file| format_of(file)).min() else { return Ok(None) };
    files.retain(|file| format_of(file) == Some(format));
    files.sort();
    if matches!(format, Format::Npz | Format::Zip) {
        return Err(Error::data(format!(
            "the folder has no images, but archives such as {}; give one of those",
            files[0].display()
        ))
        .at(path));
    }
    Ok(Some(Found { format, files, is_folder: true }))
}

/// `train.npz` belongs to the set of the `test.npz` beside it, so no output may replace it.
fn note_other_splits(file: &Path) {
    let is_split = |file: &Path| file.file_stem().and_then(|stem| role_of(stem.to_str()?)).is_some();
    if is_split(file) && format_of(file).is_some() {
        storage::note_under(&storage::parent_of(file), |other| {
            is_split(other) && format_of(other) == format_of(file)
        });
    }
}

/// The training files that lie beside another split, where `path` or its folder is named as one. There are none
/// where the store cannot list.
pub(crate) fn training_beside(path: &Path, format: Format, storage: &Storage) -> Vec<PathBuf> {
    let is_training = |path: &PathBuf| role_in_name(path) == Some(Role::Train);
    let named = path.ancestors().take(2).find_map(|path| Some((path, role_in_name(path)?)));
    let Some((split, _)) = named.filter(|&(_, role)| role != Role::Train) else { return Vec::new() };
    let Ok(beside) = storage.contents(&storage::parent_of(split)) else { return Vec::new() };

    let mut files: Vec<PathBuf> = beside.files.into_iter().filter(is_training).collect();
    for folder in beside.folders.into_iter().filter(is_training) {
        files.extend(storage.contents(&folder).into_iter().flat_map(|contents| contents.files));
    }
    files.retain(|file| format_of(file) == Some(format));
    files.sort();
    training_among(&storage::parent_of(split), &files)
}

/// The containers near the top of a folder. It is `None` if there are images in folders, which are then
/// the data: an archive among them is what they were unpacked from.
fn files_unless_images(root: &Path, storage: &Storage) -> Result<Option<Vec<PathBuf>>> {
    let is_container = |file: &PathBuf| format_of(file).is_some();
    let top = storage.contents(root)?;
    // A Hugging Face repository may have pictures for its README.
    if let Some(data) = top.folders.iter().find(|folder| folder.ends_with("data")) {
        let mut files = storage.contents(data)?.files;
        files.retain(|file| format_of(file) == Some(Format::Parquet));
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
