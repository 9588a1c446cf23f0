//! A column in shards: what `pack.json` says of it, and what it puts into each sample. Both are stored formats.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::set::store::SampleStore;

/// The ending of a caption's file, and the name of its column.
pub(crate) const TXT: &str = "txt";
pub(crate) const JSON: &str = "json";

/// Its values stay as they were written, so that no number is rounded.
pub(crate) type JsonObject = BTreeMap<String, Box<RawValue>>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PackedColumn {
    pub name: String,
    pub kind: String,
    pub place: PackedIn,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_item_of: Option<String>,
    /// What its kind has for all rows, such as the names of classes.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub settings: Value,
}

/// Where a sample has its row of a column.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PackedIn {
    /// Under the column's name in `KEY.json`. All rows are needed when the set is listed.
    JsonNumbers,
    /// There too, but a row is read only when its sample is.
    JsonText,
    /// In the member with this ending, which is read when its sample is.
    Member(String),
    /// Its rows are all alike, as are those of a set with no labels.
    Nowhere,
}

/// What one sample has of a column.
pub(crate) enum Cell {
    /// The value of a key in `KEY.json`.
    Json(Box<RawValue>),
    /// A member with its ending.
    Member(String, Bytes),
    /// Something that a shard cannot hold.
    Lost,
}

/// A column as shards hold it.
pub(crate) struct PackedRows<'a> {
    pub column: &'a PackedColumn,
    pub origin: &'a Path,
    pub len: usize,
    /// For [`PackedIn::JsonNumbers`], an array for each shard.
    pub numbers: Vec<&'a RawValue>,
    /// For the places that are read with their sample.
    pub store: Option<Arc<dyn SampleStore>>,
}

impl PackedColumn {
    pub(super) fn new(name: &str, kind: &str, place: PackedIn, settings: impl Serialize) -> Self {
        let settings = serde_json::json!(settings);
        Self { name: name.into(), kind: kind.into(), place, per_item_of: None, settings }
    }

    pub(crate) fn is_read_with_sample(&self) -> bool {
        matches!(self.place, PackedIn::JsonText | PackedIn::Member(_))
    }
}

impl Cell {
    pub(crate) fn json(value: impl Serialize) -> Self {
        Self::Json(serde_json::value::to_raw_value(&value).expect("numbers and strings serialise"))
    }

    pub(crate) fn text(name: &str, text: &str) -> Self {
        if name == TXT { Self::Member(TXT.into(), text.to_owned().into()) } else { Self::json(text) }
    }
}

impl PackedRows<'_> {
    pub(super) fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.column.settings).map_err(not_as_packed)
    }

    pub(super) fn numbers<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut rows = Vec::with_capacity(self.len);
        for shard in &self.numbers {
            rows.extend(serde_json::from_str::<Vec<T>>(shard.get()).map_err(not_as_packed)?);
        }
        Ok(rows)
    }

    pub(super) fn store(&self) -> Result<Arc<dyn SampleStore>> {
        self.store.clone().ok_or_else(|| not_as_packed("it has neither a key nor a member"))
    }
}

fn not_as_packed(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("this is not what packing wrote: {cause}"))
}
