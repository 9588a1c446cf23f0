//! The columns that packing wrote into shards.
//!
//! A set holds its numbers and boxes in memory. So that listing it need not read every `KEY.json`, packing gathers them
//! in a file beside each shard. That is a line with a signature and a digest, and then JSON with an array for each
//! column. Like an index, it holds nothing that the shard does not.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use serde_json::value::RawValue;

use super::index::Index;
use super::manifest::Manifest;
use super::shards::member_path;
use super::{indexing, scan};
use crate::error::{Error, Result};
use crate::listing::companions::Companions;
use crate::logging::warning;
use crate::order::Digest;
use crate::parallel;
use crate::set::ImageSet;
use crate::set::columns::{Column, JSON, PackedColumn, PackedIn, PackedRows};
use crate::set::store::SampleStore;
use crate::storage::{self, Object, Readers, Storage, digest_of};

/// What the files of every version begin with.
pub(crate) const FAMILY: &str = "tch-feed numbers ";
const LARGEST_FILE: u64 = 8 << 30;

type JsonObject = BTreeMap<String, Box<RawValue>>;

pub(crate) fn beside(shard: &Path) -> PathBuf {
    shard.with_extension("tar.numbers")
}

/// Writes the file of numbers beside each shard, which has its index already.
pub(crate) fn write_numbers(shards: &[PathBuf], manifest: &Manifest) -> Result<()> {
    let names = names_of_numbers(manifest.columns());
    if names.is_empty() {
        return Ok(());
    }
    let write = |(shard, index): (Object, Index)| {
        let json = gather(&shard, &index, &names)?;
        let file = [first_line(&shard, &index, &json)?.as_bytes(), &json].concat();
        storage::write_for(&beside(&shard.path), Readers::Of(&shard.path), |out| out.write_all(&file))
    };
    let opened = indexing::open_all(shards, &manifest.selection(), &Storage::default())?;
    parallel::try_map(parallel::cores(), opened, write).map(drop)
}

/// The columns with their names. The set has all the samples of the shards.
pub(super) fn read(
    set: &ImageSet,
    shards: &[(Object, Index)],
    columns: &[PackedColumn],
    storage: &Storage,
) -> Result<Vec<(String, Column)>> {
    let names = names_of_numbers(columns);
    let shards = if names.is_empty() { &[] } else { shards };
    let numbers = parallel::try_map(parallel::cores(), shards, |(shard, index)| {
        numbers_of(shard, index, &names, storage)
    })?;
    let companions = Companions::of(set);
    let unpack = |column: &PackedColumn| {
        let store = match &column.place {
            PackedIn::JsonText => Some(companions.store(JSON, Some(&column.name))),
            PackedIn::Member(ending) => Some(companions.store(ending, None)),
            PackedIn::JsonNumbers | PackedIn::Nowhere => None,
        };
        let rows = PackedRows {
            column,
            origin: &set.origin,
            len: set.len(),
            numbers: numbers.iter().filter_map(|shard| Some(&**shard.get(&column.name)?)).collect(),
            store: store.map(|store| Arc::new(store) as Arc<dyn SampleStore>),
        };
        Ok((column.name.clone(), Column::unpack(&rows).map_err(|e| e.at(&set.origin))?))
    };
    columns.iter().map(unpack).collect()
}

fn names_of_numbers(columns: &[PackedColumn]) -> Vec<&str> {
    columns
        .iter()
        .filter(|column| column.place == PackedIn::JsonNumbers)
        .map(|column| &*column.name)
        .collect()
}

/// From the file beside the shard, unless that is missing, damaged or of another shard.
fn numbers_of(shard: &Object, index: &Index, names: &[&str], storage: &Storage) -> Result<JsonObject> {
    let path = beside(&shard.path);
    let file = storage.read(&path, LARGEST_FILE).unwrap_or_default();
    let (line, json) = file.split_at(memchr::memchr(b'\n', &file).map_or(0, |end| end + 1));
    if line == first_line(shard, index, json)?.as_bytes() {
        return serde_json::from_slice(json).map_err(|e| Error::data(e).at(&path));
    }
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        warning!(
            "{}: it is missing or not its shard's, so each listing reads all of the shard's JSON; copy it with the shard, or pack again",
            path.display()
        )
    });
    serde_json::from_slice(&gather(shard, index, names)?).map_err(Error::data)
}

/// It ties the JSON to the shard's contents, and shows damage.
fn first_line(shard: &Object, index: &Index, json: &[u8]) -> Result<String> {
    let content = index.header.content.map_or_else(|| shard.content_id(), Ok)?;
    Ok(format!("{FAMILY}1 {}\n", Digest::of([content.len, content.digest, digest_of(json)])))
}

/// JSON with an array for each of the names, from a pass over the shard.
fn gather(shard: &Object, index: &Index, names: &[&str]) -> Result<Vec<u8>> {
    let mut columns: BTreeMap<&str, Vec<Box<RawValue>>> =
        names.iter().map(|&name| (name, Vec::new())).collect();
    for (entry, members) in scan::other_members(shard, index)?.iter().enumerate() {
        let member = members.iter().find(|(ending, _)| ending == JSON);
        let json = member.map(|(_, span)| span.read(shard)).transpose()?.unwrap_or_default();
        let mut object: JsonObject = serde_json::from_slice(&json).unwrap_or_default();
        for (&name, cells) in &mut columns {
            let missing = || {
                Error::data(format!("its .json has no {name:?}")).at(&member_path(shard, index.name(entry)))
            };
            cells.push(object.remove(name).ok_or_else(missing)?);
        }
    }
    serde_json::to_vec(&columns).map_err(Error::data)
}
