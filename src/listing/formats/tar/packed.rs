//! Reading shards that have a `pack.json`, which says what each has to hold and what their classes are called.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::index::Index;
use super::manifest::Manifest;
use crate::error::{Error, Result};
use crate::set::ImageSet;
use crate::storage::{self, Object, Storage};

const PACK_AGAIN: &str = "remove it, and pack again to have it made anew";

/// The manifests of a set's shards, by folder.
pub(crate) struct Manifests(BTreeMap<PathBuf, Manifest>);

impl Manifests {
    /// Where the user gave a folder, and not some of its files, it must hold all of its shards and no other.
    pub(crate) fn of(files: &[PathBuf], is_whole_folder: bool, storage: &Storage) -> Result<Self> {
        let mut manifests = BTreeMap::new();
        let named = files.iter().filter(|file| is_whole_folder || Manifest::is_shard(file));
        for folder in named.map(|file| storage::parent_of(file)).collect::<BTreeSet<_>>() {
            let mut tars = if is_whole_folder { storage.contents(&folder)?.files } else { Vec::new() };
            tars.retain(|file| storage::has_extension(file, &["tar"]));
            if is_whole_folder && !tars.iter().any(|tar| Manifest::is_shard(tar)) {
                continue;
            }
            let Some(manifest) = Manifest::read(&folder, storage)? else { continue };
            manifest.require_no_strays(&tars)?;
            if is_whole_folder && tars.len() != manifest.shards {
                let message =
                    format!("it has {} tar files, but was packed into {}", tars.len(), manifest.shards);
                return Err(Error::data(message).at(&folder).hint("pack it again to finish it"));
            }
            manifests.insert(folder, manifest);
        }
        if let Some((first_folder, first)) = manifests.first_key_value() {
            for (folder, other) in &manifests {
                let what = match (other.has_same_classes(first), other.has_same_columns(first)) {
                    (true, true) => continue,
                    (true, false) => "columns",
                    (false, _) => "classes",
                };
                let message = format!("it was packed with other {what} than {}", first_folder.display());
                return Err(Error::data(message).at(folder).hint("give one of the two"));
            }
        }
        Ok(Self(manifests))
    }

    /// Fails if a shard is not the one that was packed under its name.
    pub(crate) fn check(&self, shards: &[(Object, Index)]) -> Result<()> {
        // The shard whose keys begin with each position, in each folder.
        let mut starts = BTreeMap::new();
        for (shard, index) in shards {
            let Some((folder, manifest)) = self.0.get_key_value(&storage::parent_of(&shard.path)) else {
                continue;
            };
            let Some(number) = manifest.number_of(&shard.path) else { continue };
            if let Some(record) = manifest.contents.get(&number)
                && record.content != index.header.content.map_or_else(|| shard.content_id(), Ok)?
            {
                return Err(Error::data("it is not the shard that was packed")
                    .at(&shard.path)
                    .hint(PACK_AGAIN));
            }
            // The first release kept no records, but its keys show a shard that is a copy of another.
            if index.len() > 0
                && let Some(other) = starts.insert((folder, index.name(0)), &shard.path)
                && *other != shard.path
            {
                return Err(copy_error(other, &shard.path));
            }
        }
        Ok(())
    }

    /// Any of them, since all have the same classes and columns.
    pub(crate) fn first(&self) -> Option<&Manifest> {
        self.0.values().next()
    }
}

impl Manifest {
    /// Gives the set what the packed one had. Its classes hold only if the labels are those that packing wrote.
    pub(crate) fn restore(&self, mut set: ImageSet, has_packed_labels: bool) -> Result<ImageSet> {
        set.value_range = self.value_range.map(|(black, white)| black..=white);
        set.mean_std = self.mean_std;
        if !has_packed_labels || !self.has_cls_labels() || !set.is_labelled() || self.class_count == 0 {
            return Ok(set);
        }
        if !self.classes.is_empty() {
            set = set.with_class_list(self.classes.clone())?;
            // Names in this order were most likely numbered by it, and may be fewer than a model's.
            set.labels_mut().are_sorted = self.classes.is_sorted();
        }
        set.with_class_count(self.class_count)
    }
}

fn copy_error(first: &Path, second: &Path) -> Error {
    let message = format!(
        "it has the samples of {}, so one of the two is not the shard that was packed",
        first.display()
    );
    Error::data(message).at(second).hint("remove both, and pack again to have them made anew")
}
