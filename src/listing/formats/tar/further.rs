//! The further columns of shards, which are in each sample's other members.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::indexing;
use super::selection::Selection;
use super::shards::Shards;
use crate::error::Result;
use crate::listing::cells;
use crate::listing::companions::Companions;
use crate::set::columns::Column;
use crate::set::store::SampleStore;
use crate::set::unread::{ReadCells, UnreadColumns, no_cells};
use crate::storage::Storage;
use crate::table::LabelColumn;

pub(super) struct ShardColumns {
    pub companions: Companions,
    pub shards: Arc<Shards>,
    pub storage: Storage,
    /// The columns of numbers that packing wrote, whose kinds are known and need no guess.
    pub packed_numbers: Vec<(String, Column)>,
}

impl UnreadColumns for ShardColumns {
    fn names(&self) -> Vec<String> {
        self.companions.names()
    }

    fn text(&self, name: &str) -> Result<Column> {
        self.companions.text(name)
    }

    /// Numbers are needed before any sample is read. They come from an index that has them as its labels, so that only
    /// the first run passes over the shards for them.
    fn numbers(&self, name: &str) -> Result<Column> {
        if let Some((_, column)) = self.packed_numbers.iter().find(|(own, _)| own == name) {
            return Ok(column.clone());
        }
        let own = &self.shards.shards;
        let files: Vec<PathBuf> = own.iter().map(|(shard, _)| shard.path.clone()).collect();
        let selection = Selection { label: Some(name.into()), ..own[0].1.header.selection.clone() };
        let indexes = indexing::open_all(&files, &selection, &self.storage)?;
        let mut column = LabelColumn::default();
        let mut sample = 0;
        for ((_, images), (_, numbers)) in own.iter().zip(&indexes) {
            let key = |index: &'_ super::index::Index, entry| {
                (index.name(entry).to_vec(), index.span(entry).bytes().start)
            };
            let cells: HashMap<_, _> =
                (0..numbers.len()).map(|entry| (key(numbers, entry), numbers.label(entry))).collect();
            for entry in 0..images.len() {
                // An index holds no cell that is long, blank or missing, so then each sample is read for it.
                let Some(&Some(cell)) = cells.get(&key(images, entry)) else {
                    return self.companions.numbers(name);
                };
                column.push(cell.trim(), sample);
                sample += 1;
            }
        }
        cells::numbers(name, column).map_err(|error| self.shards.blame(error))
    }

    fn files(&self, name: &str) -> Result<Option<Arc<dyn SampleStore>>> {
        self.companions.files(name)
    }

    /// All are in the other members.
    fn cells(&self) -> Result<ReadCells> {
        Ok(no_cells())
    }
}
