//! The further columns of shards, which are in each sample's other members.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::indexing;
use super::selection::Selection;
use super::shards::Shards;
use crate::error::{Error, Result};
use crate::listing::cells;
use crate::listing::companions::Companions;
use crate::set::columns::Column;
use crate::set::store::SampleStore;
use crate::set::unread::UnreadColumns;
use crate::storage::Storage;
use crate::table::LabelColumn;

pub(super) struct FurtherColumns {
    pub companions: Companions,
    pub shards: Arc<Shards>,
    pub storage: Storage,
}

impl UnreadColumns for FurtherColumns {
    fn names(&self) -> Vec<String> {
        self.companions.names()
    }

    fn text(&self, name: &str) -> Result<Column> {
        self.companions.text(name)
    }

    /// Numbers are needed before any sample is read. They come from an index that has them as its labels, so that only
    /// the first run passes over the shards for them.
    fn numbers(&self, name: &str) -> Result<Column> {
        let own = &self.shards.shards;
        let files: Vec<PathBuf> = own.iter().map(|(shard, _)| shard.path.clone()).collect();
        let selection = Selection { label: Some(name.into()), ..own[0].1.header.selection.clone() };
        let indexes = indexing::open_all(&files, &selection, &self.storage)?;
        if indexes.iter().all(|(_, index)| index.header.labels.is_empty()) {
            return Err(cells::no_column(name, &self.names()));
        }
        let mut column = LabelColumn::default();
        let mut sample = 0;
        for ((_, images), (_, numbers)) in own.iter().zip(&indexes) {
            let key = |index: &'_ super::index::Index, entry| {
                (index.name(entry).to_vec(), index.span(entry).bytes().start)
            };
            let cells: HashMap<_, _> =
                (0..numbers.len()).map(|entry| (key(numbers, entry), numbers.label(entry))).collect();
            for entry in 0..images.len() {
                let Some(&Some(cell)) = cells.get(&key(images, entry)) else {
                    let message = format!("the sample has no {name} of at most 1000 bytes, but others have");
                    return Err(Error::data(message).at(&self.shards.path(sample)));
                };
                column.push(cell, sample as u64);
                sample += 1;
            }
        }
        cells::numbers(name, column).map_err(|error| self.shards.blame(error))
    }

    fn files(&self, name: &str) -> Result<Option<Arc<dyn SampleStore>>> {
        self.companions.files(name)
    }
}
