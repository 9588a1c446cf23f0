//! What a loader reads of a set: its images, and the columns that are read with them. The cache is asked first.

use super::cache::{Entry, Form, Identity, ImageCache};
use crate::error::Result;
use crate::pixels::data::ImageData;
use crate::set::ImageSet;
use crate::set::columns::Column;
use crate::set::store::SingleReads;
use crate::storage::{Giver, Store};

pub(crate) struct SetReads {
    pub(super) set: ImageSet,
    /// In the order of a batch's columns.
    pub(super) columns: Vec<Column>,
    /// Whether all of a block is wanted at about the same time, so that it is best read at once.
    pub(super) in_blocks: bool,
    pub(super) cache: Option<ImageCache>,
}

/// One read for the sample with an id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Read {
    Image { id: usize },
    Column { id: usize, position: usize },
}

pub(crate) enum Fetched {
    Cached(Entry),
    /// With what a cache would know it by.
    Stored(ImageData, Option<Identity>),
}

impl SetReads {
    pub(super) fn may_wait(&self) -> bool {
        !self.set.store.is_in_memory() || self.columns.iter().any(Column::may_wait)
    }

    /// The image from its store.
    pub(super) fn stored(&self, id: usize) -> Result<ImageData> {
        self.set.store.read(self.set.index(id), self.in_blocks)
    }

    /// The image from the cache, in a form that `accepts` takes, or else from its store.
    pub(super) fn image(&self, id: usize, accepts: &dyn Fn(Form) -> bool) -> Result<Fetched> {
        let Some(cache) = &self.cache else { return Ok(Fetched::Stored(self.stored(id)?, None)) };
        // It is taken before the bytes, so that it is never newer than they are.
        let version = self.set.store.version(self.set.index(id));
        if let Some(entry) = version.and_then(|version| cache.find_by_version(id, version, accepts)) {
            return Ok(Fetched::Cached(entry));
        }
        let data = self.stored(id)?;
        let identity = cache.identify(&self.set, id, &data, version);
        Ok(cache
            .find_by_content(identity, accepts)
            .map_or(Fetched::Stored(data, Some(identity)), Fetched::Cached))
    }

    fn column(&self, id: usize, column: &Column) -> Result<ImageData> {
        let read = || column.read(id, self.in_blocks);
        let Some(cache) = &self.cache else { return read() };
        match column.version(id).filter(|version| version.giver == Giver::Store) {
            Some(version) => cache.download(version, read),
            None => read(),
        }
    }
}

impl Store for SetReads {
    type Key = Read;
    type Item = Fetched;

    fn read(&self, read: Read) -> Result<Fetched> {
        match read {
            Read::Image { id } => self.image(id, &|_| true),
            Read::Column { id, position } => {
                Ok(Fetched::Stored(self.column(id, &self.columns[position])?, None))
            }
        }
    }

    fn bytes(fetched: &Fetched) -> usize {
        match fetched {
            Fetched::Cached(entry) => entry.body.len(),
            Fetched::Stored(data, _) => data.len(),
        }
    }

    fn reads_in_bursts(&self) -> bool {
        self.set.store.blocks().is_some()
            && (self.in_blocks || self.set.single_reads() == SingleReads::Wasteful)
    }
}
