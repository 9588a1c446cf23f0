//! Where a tar file's index comes from: from beside it, from the user's cache, or from a pass over it.

use std::io::Write;
use std::path::{self, Path, PathBuf};

use super::index::Index;
use super::scan::scan;
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::parallel;
use crate::random::hash_bytes;
use crate::storage::{self, Object, Readers, Storage, Turn};

const LARGEST_INDEX: u64 = 8 << 30;
/// How many samples are held against an index that is older than its object.
const SPOT_CHECKS: usize = 8;

pub(super) fn beside(shard: &Path) -> PathBuf {
    let mut name = shard.as_os_str().to_owned();
    name.push(".index");
    name.into()
}

/// Each shard with its index.
pub(super) fn open_all(
    shards: &[PathBuf],
    selection: &Selection,
    storage: &Storage,
) -> Result<Vec<(Object, Index)>> {
    // Ranks that start together first take what no other is working on, and then wait for the rest.
    let open = |shard: &PathBuf| {
        let object = storage.object(shard)?;
        let index = match index_beside(&object, selection, storage)? {
            None => cached_or_made(&object, selection, storage, Busy::Leave)?,
            found => found,
        };
        Ok((object, index))
    };
    let finish = |(object, index): (Object, Option<Index>)| {
        let index =
            if index.is_some() { index } else { cached_or_made(&object, selection, storage, Busy::Wait)? };
        Ok((object, index.expect("it waited")))
    };
    parallel::try_map(parallel::cores(), parallel::try_map(parallel::cores(), shards, open)?, finish)
}

fn fits(index: &Index, object: &Object, selection: &Selection) -> bool {
    index.header.len == object.stamp.len && index.header.selection == *selection
}

fn index_beside(object: &Object, selection: &Selection, storage: &Storage) -> Result<Option<Index>> {
    let path = beside(&object.path);
    // A store may refuse to say that an object is missing, and whatever is wrong, the shard is read next.
    let bytes = storage.read(&path, LARGEST_INDEX).unwrap_or_default();
    let Some(index) = Index::from_bytes(&bytes).filter(|index| fits(index, object, selection)) else {
        return Ok(None);
    };
    if !object.is_remote() {
        return Ok(Some(index).filter(|index| index.header.version == object.stamp.version));
    }
    // An upload changes the version, and may well end after that of the index.
    let is_older = storage.object(&path)?.stamp.modified <= object.stamp.modified;
    let spots =
        (0..index.len()).step_by(index.len().div_ceil(SPOT_CHECKS).max(1)).map(|entry| index.span(entry));
    let matches =
        || parallel::map(SPOT_CHECKS, spots.filter(|span| span.len() > 0), |span| span.matches(object));
    let is_stale = is_older && matches().into_iter().collect::<Result<Vec<_>>>()?.contains(&false);
    Ok(Some(index).filter(|_| !is_stale))
}

/// What to do while another process is making the same index.
#[derive(Clone, Copy, PartialEq)]
enum Busy {
    Leave,
    Wait,
}

fn cached_or_made(
    object: &Object,
    selection: &Selection,
    storage: &Storage,
    busy: Busy,
) -> Result<Option<Index>> {
    let Some(folder) = storage.access.cache_folder("indexes") else {
        return scan(object, selection).map(Some);
    };
    let shard = if object.is_remote() {
        object.path.clone()
    } else {
        path::absolute(&object.path).map_err(|e| Error::io(&object.path, e))?
    };
    let key =
        [shard.as_os_str().as_encoded_bytes(), serde_json::json!(selection).to_string().as_bytes()].concat();
    let path = folder.join(format!("{:016x}.index", hash_bytes(&key)));
    let cached = || {
        let index = Index::from_bytes(&storage::read(&path, LARGEST_INDEX).ok()?)?;
        Some(index)
            .filter(|index| fits(index, object, selection) && index.header.version == object.stamp.version)
    };
    if let Some(index) = cached() {
        return Ok(Some(index));
    }

    // Without a lock, as on some network disks, ranks only do the same work twice.
    let lock_file = storage::open_private(&path.with_extension("lock"));
    let _turn = match (lock_file, busy) {
        (Ok(file), Busy::Leave) => match Turn::try_take(file) {
            None => return Ok(None),
            turn => turn,
        },
        (Ok(file), Busy::Wait) => Some(Turn::wait_for(file)),
        (Err(_), _) => None,
    };
    if let Some(index) = cached() {
        return Ok(Some(index));
    }
    let index = scan(object, selection)?;
    if let Err(error) = save(&index, &path, Readers::Owner) {
        static WARNED: std::sync::Once = std::sync::Once::new();
        WARNED.call_once(|| warning!("indexes cannot be kept, so each run makes them again: {error}"));
    }
    Ok(Some(index))
}

fn save(index: &Index, path: &Path, readers: Readers) -> Result<()> {
    storage::write_for(path, readers, |out| out.write_all(&index.to_bytes()))
}

/// Leaves a current index beside a shard on the disk, or in the cache for one in a store. Gives its entries.
pub(super) fn write(shard: &Path, selection: &Selection, storage: &Storage) -> Result<usize> {
    let object = storage.object(shard)?;
    if let Some(index) = index_beside(&object, selection, storage)? {
        return Ok(index.len());
    }
    if object.is_remote() {
        return Ok(cached_or_made(&object, selection, storage, Busy::Wait)?.map_or(0, |index| index.len()));
    }
    let index = scan(&object, selection)?;
    save(&index, &beside(shard), Readers::Of(shard))?;
    Ok(index.len())
}
