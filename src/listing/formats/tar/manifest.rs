//! The note that packing leaves beside its shards: what they hold, and what they were made of.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::selection::Selection;
use crate::error::{Error, Result};
use crate::pixels::MeanStd;
use crate::set::columns::{LABELS, PackedColumn, PackedIn};
use crate::storage::{ContentId, Storage};

pub(crate) const MANIFEST: &str = "pack.json";
pub(crate) const VERSION: u64 = 1;

/// The first release wrote none of the fields that have a default.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub version: u64,
    pub shards: usize,
    pub class_count: usize,
    pub classes: Vec<String>,
    /// The data and the settings, so that a later run goes on only with the same.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_range: Option<(f64, f64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_std: Option<MeanStd>,
    /// What a batch has beside its images and the class in `.cls`. Releases that packed no columns did not write it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<PackedColumn>>,
    /// The finished shards, by number.
    #[serde(default)]
    pub contents: BTreeMap<usize, ShardRecord>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShardRecord {
    pub samples: usize,
    /// Of the tar file.
    pub content: ContentId,
    /// A digest of every byte that its samples were made from.
    pub sources: u64,
}

impl Manifest {
    pub(crate) fn shard_name(number: usize) -> String {
        format!("shard-{number:06}.tar")
    }

    pub(crate) fn is_shard(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"shard-"))
    }

    /// It is `None` unless the file has the name of one of the shards.
    pub(crate) fn number_of(&self, file: &Path) -> Option<usize> {
        let name = file.file_name()?.to_str()?;
        let number = name.strip_prefix("shard-")?.strip_suffix(".tar")?.parse().ok()?;
        (number < self.shards && name == Self::shard_name(number)).then_some(number)
    }

    pub(crate) fn has_same_classes(&self, other: &Self) -> bool {
        self.class_count == other.class_count && self.classes == other.classes
    }

    pub(crate) fn columns(&self) -> &[PackedColumn] {
        self.columns.as_deref().unwrap_or_default()
    }

    pub(crate) fn has_same_columns(&self, other: &Self) -> bool {
        let is_written = |column: &&PackedColumn| column.place != PackedIn::Nowhere;
        self.columns().iter().filter(is_written).eq(other.columns().iter().filter(is_written))
    }

    /// Whether its labels are the classes in `.cls`, and not one of its columns.
    pub(crate) fn has_cls_labels(&self) -> bool {
        self.columns().iter().all(|column| column.name != LABELS)
    }

    /// That of the indexes which packing writes. Asking for `.cls` where there is none keeps captions from being
    /// taken for labels.
    pub(crate) fn selection(&self) -> Selection {
        let label = (!self.has_cls_labels()).then(|| "cls".into());
        let numbers = self.columns().iter().filter(|column| column.place == PackedIn::JsonNumbers);
        Selection {
            label,
            numbers: numbers.map(|column| column.name.clone()).collect(),
            ..Selection::default()
        }
    }

    pub(crate) fn is_same_packing(&self, other: &Self) -> bool {
        let has_same_targets = self.has_same_classes(other) && self.has_same_columns(other);
        self.shards == other.shards && self.source == other.source && has_same_targets
    }

    /// `tars` are those in its folder.
    pub(crate) fn require_no_strays(&self, tars: &[PathBuf]) -> Result<()> {
        match tars.iter().filter(|tar| self.number_of(tar).is_none()).min() {
            Some(stray) => {
                let message =
                    format!("it is none of the {} shards that were packed into its folder", self.shards);
                Err(Error::data(message).at(stray).hint("move it away"))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn read(folder: &Path, storage: &Storage) -> Result<Option<Self>> {
        let path = folder.join(MANIFEST);
        if !storage.is_file(&path).unwrap_or(false) {
            return Ok(None);
        }
        let invalid =
            |cause: String| Error::data(format!("this is not what packing wrote: {cause}")).at(&path);
        let manifest: Self =
            serde_json::from_slice(&storage.read(&path, 1 << 30)?).map_err(|e| invalid(e.to_string()))?;
        if manifest.version != VERSION {
            return Err(invalid(format!(
                "it has version {}, but this release reads {VERSION}",
                manifest.version
            )));
        }
        Ok(Some(manifest))
    }
}
