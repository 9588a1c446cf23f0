//! Where a tar file's index comes from: from beside it, from the user's cache, or from a pass over it.

use std::fs::File;
use std::io::Write;
use std::path::{self, Path, PathBuf};

use super::freshness::{Place, if_current};
use super::index::{FAMILY, Index};
use super::scan::scan;
use super::selection::Selection;
use crate::cache;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::parallel;
use crate::random::hash_bytes;
use crate::storage::{self, Object, Readers, Storage, Turn};

const LARGEST_INDEX: u64 = 8 << 30;

pub(crate) fn beside(shard: &Path) -> PathBuf {
    let mut name = shard.as_os_str().to_owned();
    name.push(".index");
    name.into()
}

/// Each shard with its index.
pub(crate) fn open_all(
    shards: &[PathBuf],
    selection: &Selection,
    storage: &Storage,
) -> Result<Vec<(Object, Index)>> {
    let indexer = Indexer::new(selection, storage);
    storage::remove_leftovers(shards.iter().filter_map(|shard| indexer.cached_file(shard)));
    // Ranks that start together first take what no other is working on, and then wait for the rest.
    let open = |shard: &PathBuf| {
        let mut object = storage.object(shard)?;
        let index = match indexer.stored(&mut object)? {
            None => indexer.make_in_turn(&mut object, Turn::try_take)?,
            found => found,
        };
        Ok((object, index))
    };
    let finish = |(mut object, index): (Object, Option<Index>)| {
        let wait = |lock| Some(Turn::wait_for(lock));
        let index = if index.is_some() { index } else { indexer.make_in_turn(&mut object, wait)? };
        Ok((object, index.expect("it waited")))
    };
    parallel::try_map(parallel::cores(), parallel::try_map(parallel::cores(), shards, open)?, finish)
}

/// Makes each shard's index afresh, beside one on the disk and in the cache for one in a store. Gives their entries.
pub(crate) fn write_all(shards: &[PathBuf], selection: &Selection, storage: &Storage) -> Result<usize> {
    let indexer = Indexer::new(selection, storage);
    let file_of = |shard: &PathBuf| {
        if storage.is_local(shard) {
            storage::require_own(&beside(shard), FAMILY)?;
            return Ok(beside(shard));
        }
        let homeless = Error::settings("there is no home folder for the indexes");
        indexer
            .cached_file(shard)
            .ok_or(homeless.hint(message!("give a folder with {}", Setting::CacheFolder)))
    };
    let files = shards.iter().map(file_of).collect::<Result<Vec<_>>>()?;
    storage::remove_leftovers(&files);
    let write = |(shard, file): (&PathBuf, &PathBuf)| {
        let object = storage.object(shard)?;
        let index = scan(&object, selection)?;
        save(&index, file, if object.is_remote() { Readers::Owner } else { Readers::Of(shard) })?;
        Ok(index.len())
    };
    Ok(parallel::try_map(parallel::cores(), shards.iter().zip(&files), write)?.iter().sum())
}

fn save(index: &Index, path: &Path, readers: Readers) -> Result<()> {
    storage::write_for(path, readers, |out| out.write_all(&index.to_bytes()))
}

struct Indexer<'a> {
    selection: &'a Selection,
    storage: &'a Storage,
    /// It is `None` for a user with no home.
    cache: Option<PathBuf>,
}

impl<'a> Indexer<'a> {
    fn new(selection: &'a Selection, storage: &'a Storage) -> Self {
        Self {
            selection,
            storage,
            cache: cache::subfolder(storage.access.cache_folder.as_deref(), "indexes"),
        }
    }

    fn cached_file(&self, shard: &Path) -> Option<PathBuf> {
        let shard = if self.storage.is_local(shard) { path::absolute(shard).ok()? } else { shard.into() };
        let selection = serde_json::json!(self.selection).to_string();
        let key = [shard.as_os_str().as_encoded_bytes(), selection.as_bytes()].concat();
        Some(self.cache.as_ref()?.join(format!("{:016x}.index", hash_bytes(&key))))
    }

    /// A current index from either place. The one that [`write_all`] writes to comes first.
    fn stored(&self, object: &mut Object) -> Result<Option<Index>> {
        let mut files = [Some(beside(&object.path)), self.cached_file(&object.path)];
        if object.is_remote() {
            files.reverse();
        }
        for file in files.into_iter().flatten() {
            if let Some(index) = self.read(file, object)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn read(&self, file: PathBuf, object: &mut Object) -> Result<Option<Index>> {
        // A store may refuse to say that an object is missing, and whatever is wrong, the shard is read next.
        let bytes = self.storage.read(&file, LARGEST_INDEX).unwrap_or_default();
        let Some(index) = Index::from_bytes(&bytes) else { return Ok(None) };
        let place = if self.storage.is_local(&file) {
            Place::Disk
        } else {
            Place::Store { is_newer_than_shard: self.storage.modified(&file)? > object.stamp.modified }
        };
        let current = if_current(index, place, object, self.selection)?;
        if current.is_some() {
            object.index_file = Some(file);
        }
        Ok(current)
    }

    /// It is `None` if `take_turn` gives up because another process is making the same index.
    fn make_in_turn(
        &self,
        object: &mut Object,
        take_turn: fn(File) -> Option<Turn>,
    ) -> Result<Option<Index>> {
        let Some(file) = self.cached_file(&object.path) else {
            return Ok(Some(scan(object, self.selection)?.certain()));
        };
        // Without a lock, as on some network disks, ranks only do the same work twice.
        let _turn = match cache::open_private(&file.with_extension("lock")).map(take_turn) {
            Ok(None) => return Ok(None),
            turn => turn,
        };
        if let Some(index) = self.read(file.clone(), object)? {
            return Ok(Some(index));
        }
        let index = scan(object, self.selection)?;
        if let Err(error) = save(&index, &file, Readers::Owner) {
            static WARNED: std::sync::Once = std::sync::Once::new();
            WARNED.call_once(|| warning!("indexes cannot be kept, so each run makes them again: {error}"));
        }
        Ok(Some(index.certain()))
    }
}
