//! Columns in the files that go with each image, as `7.txt` and `7.json` go with `7.jpg` in a folder or a shard.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::cells::{self, cell_text, no_column, single_text};
use crate::error::{Error, Result};
use crate::order::Digest;
use crate::parallel;
use crate::pixels::data::ImageData;
use crate::set::ImageSet;
use crate::set::columns::{Cell, Column, JSON, JsonObject, TXT};
use crate::set::store::SampleStore;
use crate::set::unread::{ReadCells, UnreadColumns};
use crate::storage::{Version, text_of};
use crate::table::LabelColumn;

/// How many of the first samples are looked at to find a column.
const PROBES: usize = 16;

pub(super) struct Companions {
    images: Arc<dyn SampleStore>,
    len: usize,
    /// For each shard, the columns of numbers that its index has gathered. It is empty for a folder.
    pub indexed: Vec<JsonObject>,
}

/// One companion of each image, or one key in that.
pub(super) struct CompanionStore {
    images: Arc<dyn SampleStore>,
    ending: String,
    key: Option<String>,
}

impl Companions {
    /// The set has all the images of its store.
    pub(super) fn of(set: &ImageSet) -> Self {
        Self { images: set.store.clone(), len: set.len(), indexed: Vec::new() }
    }

    /// A column's array of cells from each shard, if the indexes of all have one.
    pub(super) fn indexed_arrays(&self, name: &str) -> Option<Vec<&RawValue>> {
        let arrays: Option<Vec<_>> = self.indexed.iter().map(|shard| Some(&**shard.get(name)?)).collect();
        arrays.filter(|arrays| !arrays.is_empty())
    }

    pub(super) fn store(&self, ending: &str, key: Option<&str>) -> CompanionStore {
        CompanionStore { images: self.images.clone(), ending: ending.into(), key: key.map(Into::into) }
    }

    fn any_probe(&self, has: impl Fn(usize) -> Result<bool>) -> Result<bool> {
        for index in 0..self.len.min(PROBES) {
            match has(index) {
                Ok(true) => return Ok(true),
                Err(error) if !error.is_skippable() => return Err(error),
                // A bad sample is named when its turn comes.
                _ => {}
            }
        }
        Ok(false)
    }

    pub(super) fn have(&self, ending: &str) -> Result<bool> {
        self.any_probe(|index| Ok(self.images.companion(index, ending, false)?.is_some()))
    }

    /// A name is a key of the JSON files, or else the ending of files of its own.
    fn find(&self, name: &str) -> Result<CompanionStore> {
        let in_json = self.store(JSON, Some(name));
        let is_ending = [TXT, JSON].contains(&name);
        if !is_ending && self.any_probe(|index| in_json.value(index, false).map(|_| true))? {
            return Ok(in_json);
        }
        let ending = name.trim_start_matches('.');
        if self.have(ending)? {
            Ok(self.store(ending, None))
        } else {
            Err(no_column(name, &self.names()).hint("if a table has it, give that table as the path"))
        }
    }
}

impl UnreadColumns for Companions {
    /// Those that the first sample has.
    fn names(&self) -> Vec<String> {
        let has_txt = matches!(self.images.companion(0, TXT, false), Ok(Some(_)));
        let json = self.store(JSON, None).json(0, false).unwrap_or_default();
        let keys = json.as_object().into_iter().flat_map(|object| object.keys().cloned());
        has_txt.then(|| TXT.into()).into_iter().chain(keys).collect()
    }

    fn text(&self, name: &str) -> Result<Column> {
        Ok(Column::text_in(Arc::new(self.find(name)?), self.len))
    }

    fn numbers(&self, name: &str) -> Result<Column> {
        let store = self.find(name)?;
        let read = |index| {
            store.value(index, false).map(|value| cell_text(&value)).map_err(|e| e.at(&store.path(index)))
        };
        let mut texts = Vec::new();
        if let Some(arrays) = self.indexed_arrays(name) {
            for array in arrays {
                let values: Vec<Value> = serde_json::from_str(array.get()).map_err(Error::data)?;
                texts.extend(values.iter().map(cell_text));
            }
        } else {
            texts = parallel::try_map(parallel::cores(), 0..self.len, read)?;
        }
        let mut column = LabelColumn::default();
        for (index, cell) in (0..).zip(texts) {
            column.push(cell.trim(), index);
        }
        cells::numbers(name, column).map_err(|error| store.blame(error))
    }

    fn files(&self, name: &str) -> Result<Option<Arc<dyn SampleStore>>> {
        Ok(Some(Arc::new(self.find(name)?)))
    }

    fn cells(&self) -> Result<ReadCells> {
        // A shard gives all of them as its other members.
        let endings: &[&str] = if self.indexed.is_empty() { &[TXT, JSON] } else { &[] };
        let images = self.images.clone();
        Ok(Box::new(move |index| {
            let mut cells = Vec::new();
            for &ending in endings {
                let file = images.companion(index, ending, false)?;
                cells.extend(file.map(|file| (ending.into(), Cell::Member(ending.into(), file))));
            }
            Ok(cells)
        }))
    }
}

impl CompanionStore {
    fn file(&self, index: usize, in_block: bool) -> Result<bytes::Bytes> {
        let file = self.images.companion(index, &self.ending, in_block)?;
        file.ok_or_else(|| Error::data(format!("the sample has no .{}", self.ending)))
    }

    fn text(&self, index: usize, in_block: bool) -> Result<String> {
        text_of(&self.file(index, in_block)?)
            .ok_or_else(|| Error::data(format!("its .{} is no text in UTF-8", self.ending)))
    }

    fn json(&self, index: usize, in_block: bool) -> Result<Value> {
        let text = self.text(index, in_block)?;
        serde_json::from_str(&text).map_err(|e| Error::data(format!("its .json is not JSON: {e}")))
    }

    /// The value of the key, or with no key the whole file.
    fn value(&self, index: usize, in_block: bool) -> Result<Value> {
        let Some(key) = &self.key else { return self.text(index, in_block).map(Value::String) };
        let json = self.json(index, in_block)?;
        let value = cells::value_of_key(&json, key);
        value.cloned().ok_or_else(|| Error::data(format!("its .json has no {key:?}")))
    }
}

impl SampleStore for CompanionStore {
    fn read(&self, index: usize, in_block: bool) -> Result<ImageData> {
        Ok(ImageData::Encoded(match &self.key {
            Some(key) => single_text(key, &self.value(index, in_block)?)?.into(),
            None => self.file(index, in_block)?,
        }))
    }

    fn version(&self, index: usize) -> Option<Version> {
        let file = self.images.companion_version(index, &self.ending)?;
        Some(self.key.iter().fold(file, Version::of_part))
    }

    fn path(&self, index: usize) -> PathBuf {
        self.images.path(index).with_extension(&self.ending)
    }

    fn digest(&self, digest: Digest, index: usize) -> Digest {
        self.images.digest(digest, index).bytes(self.ending.as_bytes())
    }
}
