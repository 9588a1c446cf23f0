//! From a path to the set in its containers, or to a tree of files that is then read as any folder is.

use std::path::{Path, PathBuf};

use super::find::{Format, Found, find, format_of, training_beside};
use super::tar::index::Index;
use super::tar::packed::Manifests;
use super::tar::selection::Selection;
use super::tar::{indexing, shards};
use super::{classic, numbered, numpy, parquet};
use crate::error::{Error, Result, require};
use crate::listing::splits::files::{Chosen, Wanted, role_in_name};
use crate::listing::splits::siblings::{Training, number_as_training};
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;
use crate::storage::{self, Archive, Object, Storage};

pub(crate) enum Content {
    Set(Box<ImageSet>),
    /// Files and folders, perhaps in an archive that is now mounted.
    Tree {
        has_chosen_split: bool,
    },
}

/// Mounts the archive that `path` is, or lies in.
pub(crate) fn mount_around(path: &Path, storage: &mut Storage) -> Result<()> {
    for archive in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
        let format = format_of(archive)
            .filter(|format| matches!(format, Format::Zip | Format::Tar | Format::CompressedTar));
        if format.is_none() || storage.is_in_archive(archive) || !storage.is_file(archive)? {
            continue;
        }
        match format {
            Some(Format::Zip) => mount_zip(archive, storage)?,
            _ => {
                let selection = Selection { is_tree: true, ..Selection::default() };
                mount_tars(archive, indexing::open_all(&[archive.into()], &selection, storage)?, storage);
            }
        }
    }
    Ok(())
}

fn mount_zip(path: &Path, storage: &mut Storage) -> Result<()> {
    let archive = Archive::of_zip(storage.object(path)?)?;
    storage.mount(archive);
    Ok(())
}

fn mount_tars(path: &Path, shards: Vec<(Object, Index)>, storage: &mut Storage) {
    let (objects, indexes): (Vec<_>, Vec<_>) = shards.into_iter().unzip();
    let members = indexes.iter().enumerate().flat_map(|(shard, index)| {
        (0..index.len()).map(move |entry| (index.name(entry), shard, index.span(entry)))
    });
    storage.mount(Archive::of_tars(path, objects, members));
}

pub(crate) fn open(path: &Path, wanted: Wanted, tables: &mut TableSettings) -> Result<Content> {
    let tree = Content::Tree { has_chosen_split: false };
    mount_around(path.parent().unwrap_or(path), &mut tables.storage)?;
    let Some(Found { format, files, is_folder }) = find(path, &tables.storage)? else { return Ok(tree) };
    let set = match format {
        Format::CompressedTar => return Err(storage::tar::compressed(&files[0])),
        Format::PickledCifar => {
            return Err(Error::data("these are CIFAR's pickles, which are never read")
                .at(path)
                .hint("download its binary version"));
        }
        Format::Zip => {
            mount_zip(path, &mut tables.storage)?;
            // It may hold CIFAR's files, say.
            return open(path, wanted, tables);
        }
        Format::Npz => {
            mount_zip(path, &mut tables.storage)?;
            numpy::read_among(path, wanted, tables)?
        }
        Format::Npy if is_folder => numpy::read_among(&storage::parent_of(&files[0]), wanted, tables)?,
        Format::Npy => numpy::read(path, tables)?,
        Format::Classic => classic::read(path, files, wanted, tables)?,
        Format::Parquet => {
            read_parquet(path, choose(path, files, is_folder, wanted)?, is_folder, wanted, tables)?
        }
        Format::Tar => {
            return open_tars(path, choose(path, files, is_folder, wanted)?, is_folder, wanted, tables);
        }
    };
    Ok(Content::Set(Box::new(set)))
}

/// Files that the user has named are taken whatever their names say, unless a split is asked for among several.
fn choose(path: &Path, files: Vec<PathBuf>, is_folder: bool, wanted: Wanted) -> Result<Chosen> {
    let roles: Vec<_> = files.iter().map(|file| role_in_name(file)).collect();
    if !is_folder
        && wanted.split.is_none()
        && roles[0].is_some()
        && roles.iter().all(|role| *role == roles[0])
    {
        return Ok(Chosen { files, training: Vec::new(), has_splits: true });
    }
    match wanted.choose(path, files.clone()) {
        Err(_) if files == [path] => Ok(Chosen { files, training: Vec::new(), has_splits: false }),
        outcome => outcome,
    }
}

fn require_split(path: &Path, chosen: &Chosen, wanted: Wanted) -> Result<()> {
    require!(
        chosen.has_splits || wanted.split.is_none(),
        "{}: there is no split {}",
        path.display(),
        wanted.name()
    );
    Ok(())
}

/// Numbers a set as `read` numbers the training files, if there are any under `path` or beside it.
fn beside_training(
    set: ImageSet,
    path: &Path,
    chosen: &Chosen,
    wanted: Wanted,
    storage: &Storage,
    read: impl FnOnce(&[PathBuf]) -> Result<ImageSet>,
) -> Result<ImageSet> {
    if wanted.are_classes_given {
        return Ok(set);
    }
    number_as_training(set, || {
        let files = match format_of(&chosen.files[0]) {
            Some(format) if chosen.training.is_empty() => training_beside(path, format, storage),
            _ => chosen.training.clone(),
        };
        let Some(first) = files.first() else { return Ok(None) };
        Ok(Some(Training { path: first.clone(), names: read(&files)?.classes().to_vec() }))
    })
}

fn read_parquet(
    path: &Path,
    chosen: Chosen,
    is_folder: bool,
    wanted: Wanted,
    tables: &TableSettings,
) -> Result<ImageSet> {
    require_split(path, &chosen, wanted)?;
    let folder = chosen.files[0].parent();
    if let Some(other) = chosen.files.iter().map(|file| file.parent()).find(|other| *other != folder) {
        let [a, b] = [folder, other].map(|folder| folder.unwrap_or(path).display());
        return Err(Error::data(format!(
            "{a} and {b} may be different data sets; give one of them, or a pattern for all that are meant"
        )));
    }
    if is_folder {
        numbered::require_all(&chosen.files)?;
    }
    let read = |files: &[PathBuf]| parquet::read(path, files, tables);
    beside_training(read(&chosen.files)?, path, &chosen, wanted, &tables.storage, read)
}

fn selection(tables: &TableSettings) -> Selection {
    Selection { label: tables.label_column.clone(), image: tables.extension.clone(), is_tree: false }
}

fn open_tars(
    path: &Path,
    chosen: Chosen,
    is_folder: bool,
    wanted: Wanted,
    tables: &mut TableSettings,
) -> Result<Content> {
    let storage = &tables.storage;
    let manifests = Manifests::of(&chosen.files, is_folder, storage)?;
    let open = |files: &[PathBuf]| indexing::open_all(files, &selection(tables), storage);
    let opened = open(&chosen.files)?;
    manifests.check(&opened)?;
    if opened.iter().any(|(_, index)| index.header.is_tree) {
        if let Some((shard, _)) = opened.iter().find(|(_, index)| !index.header.is_tree && index.len() > 0) {
            return Err(Error::data(
                "it holds samples, but other shards hold folders of images with no labels",
            )
            .at(&shard.path));
        }
        mount_tars(path, opened, &mut tables.storage);
        return Ok(Content::Tree { has_chosen_split: chosen.has_splits });
    }
    require_split(path, &chosen, wanted)?;
    let set = shards::read(path, opened, tables)?;
    let set = if manifests.is_empty() {
        let read = |files: &[PathBuf]| shards::read(path, open(files)?, tables);
        beside_training(set, path, &chosen, wanted, storage, read)?
    } else {
        manifests.restore(set, tables.label_column.as_deref().is_none_or(|member| member == "cls"))?
    };
    Ok(Content::Set(Box::new(set)))
}

/// Indexes every tar file that `path` stands for. Gives their number, and that of their entries.
pub(crate) fn write_indexes(path: &Path, tables: &TableSettings) -> Result<(usize, usize)> {
    let storage = &tables.storage;
    let files = match find(path, storage)? {
        Some(Found { format: Format::Tar, files, .. }) => files,
        Some(Found { format: Format::CompressedTar, files, .. }) => {
            return Err(storage::tar::compressed(&files[0]));
        }
        _ => return Err(Error::data("there are no tar files, and nothing else needs an index").at(path)),
    };
    Ok((files.len(), indexing::write_all(&files, &selection(tables), storage)?))
}
