//! The note that packing leaves beside its shards: what they hold, and what they were made of.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::storage::Storage;

pub(super) const MANIFEST: &str = "pack.json";
pub(super) const VERSION: u64 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u64,
    pub shards: usize,
    pub class_count: usize,
    pub classes: Vec<String>,
    /// The data and the settings, so that a later run goes on only with the same.
    pub source: String,
}

impl Manifest {
    pub(super) fn shard_name(number: usize) -> String {
        format!("shard-{number:06}.tar")
    }

    pub(super) fn is_shard(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"shard-"))
    }

    pub(super) fn read(folder: &Path, storage: &Storage) -> Result<Option<Self>> {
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
