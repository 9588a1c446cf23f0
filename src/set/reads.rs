//! What a loader reads of a set: its images, and the columns that are read with them.

use super::ImageSet;
use super::columns::Column;
use super::store::SingleReads;
use crate::error::Result;
use crate::pixels::data::ImageData;
use crate::storage::Store;

pub(crate) struct SetReads {
    pub set: ImageSet,
    /// In the order of a batch's columns.
    pub columns: Vec<Column>,
    /// Whether all of a block is wanted at about the same time, so that it is best read at once.
    pub in_blocks: bool,
}

/// One read for the sample with an id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Read {
    Image { id: usize },
    Column { id: usize, position: usize },
}

impl SetReads {
    pub(crate) fn may_wait(&self) -> bool {
        !self.set.store.is_in_memory() || self.columns.iter().any(Column::may_wait)
    }
}

impl Store for SetReads {
    type Key = Read;
    type Item = ImageData;

    fn read(&self, read: Read) -> Result<Self::Item> {
        match read {
            Read::Image { id } => self.set.store.read(self.set.index(id), self.in_blocks),
            Read::Column { id, position } => self.columns[position].read(id, self.in_blocks),
        }
    }

    fn bytes(data: &Self::Item) -> usize {
        data.len()
    }

    fn reads_in_bursts(&self) -> bool {
        self.set.store.blocks().is_some()
            && (self.in_blocks || self.set.single_reads() == SingleReads::Wasteful)
    }
}
