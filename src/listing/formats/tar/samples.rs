//! Tar files as a format. They hold WebDataset's samples, or else folders.

use std::path::{Path, PathBuf};

use super::index::Index;
use super::manifest::Manifest;
use super::packed::Manifests;
use super::selection::Selection;
use super::{indexing, labelled};
use crate::error::{Error, Result};
use crate::listing::formats::format::{Format, Found, Refused};
use crate::listing::formats::sharded::{beside_training, choose, require_split};
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;
use crate::set::columns::TXT;
use crate::storage::{self, Archive, Object, Storage};

pub(in crate::listing) const COMPRESSED_TAR: Refused = Refused {
    claims: |name| {
        [".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst"]
            .iter()
            .any(|end| name.ends_with(end))
    },
    error: |found| storage::tar::compressed(&found.files[0]),
};

/// Each file needs an index, which is made if there is none.
pub(in crate::listing) struct Tar;

impl Format for Tar {
    fn claims(&self, name: &str) -> bool {
        name.ends_with(".tar")
    }

    fn read(&self, found: Found, tables: &mut TableSettings) -> Result<Option<ImageSet>> {
        let Found { path, is_folder, .. } = found;
        let chosen = choose(found, &mut tables.wanted)?;
        let storage = &tables.storage;
        let manifests = Manifests::of(&chosen.files, is_folder, storage)?;
        let selection = selection_for(manifests.first(), tables);
        let open = |files: &[PathBuf]| indexing::open_all(files, &selection, storage);
        let opened = open(&chosen.files)?;
        manifests.check(&opened)?;
        if opened.iter().any(|(_, index)| index.header.is_tree) {
            if let Some((shard, _)) =
                opened.iter().find(|(_, index)| !index.header.is_tree && index.len() > 0)
            {
                return Err(Error::data(
                    "it holds samples, but other shards hold folders of images with no labels",
                )
                .at(&shard.path));
            }
            mount_tars(path, opened, &mut tables.storage);
            if chosen.has_splits {
                // The names of the files have told the split, so it is not looked for again inside them.
                tables.wanted.split = None;
            }
            return Ok(None);
        }
        require_split(path, &chosen, &tables.wanted)?;
        let set = labelled::read(path, opened, manifests.first(), tables)?;
        if let Some(manifest) = manifests.first() {
            let has_packed_labels = tables.label_column.as_deref().is_none_or(|member| member == "cls");
            return manifest.restore(set, has_packed_labels).map(Some);
        }
        let read = |files: &[PathBuf]| labelled::read(path, open(files)?, None, tables);
        beside_training(self, set, path, &chosen, tables, read).map(Some)
    }
}

/// What a listing of these files takes from them.
pub(crate) fn selection(files: &[PathBuf], tables: &TableSettings) -> Result<Selection> {
    let manifests = Manifests::of(&files[..1], false, &tables.storage)?;
    Ok(selection_for(manifests.first(), tables))
}

fn selection_for(packed: Option<&Manifest>, tables: &TableSettings) -> Selection {
    // No column of packed shards can be taken for the image or the label, so their own indexes serve for all.
    let mut selection = packed.map(Manifest::selection).unwrap_or_default();
    if packed.is_none_or(|manifest| manifest.columns.is_none()) {
        let text = tables.text_columns.iter().filter(|name| *name == TXT);
        let others = text.chain(&tables.mask_column);
        selection.others = others.map(|ending| ending.trim_start_matches('.').into()).collect();
    }
    for name in &tables.number_columns {
        if !selection.numbers.contains(name) {
            selection.numbers.push(name.clone());
        }
    }
    Selection {
        label: tables.label_column.clone().or(selection.label),
        image: tables.extension.clone(),
        ..selection
    }
}

pub(crate) fn mount_tars(path: &Path, shards: Vec<(Object, Index)>, storage: &mut Storage) {
    let (objects, indexes): (Vec<_>, Vec<_>) = shards.into_iter().unzip();
    let members = indexes.iter().enumerate().flat_map(|(shard, index)| {
        (0..index.len()).map(move |entry| (index.name(entry), shard, index.span(entry)))
    });
    storage.mount(Archive::of_tars(path, objects, members));
}
