//! Bytes of objects on the local disk, for all processes that use the same cache folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;

use crate::cache::{Contents, KeptCache, Key, SharedCache};
use crate::error::Result;
use crate::storage::access::Access;
use crate::storage::url::Url;

const UNUSED: Duration = Duration::from_secs(24 * 60 * 60);

/// Each set has a cache of its own. They share one budget, and make room for each other.
pub(super) struct DiskCache {
    cache: SharedCache,
    cache_folder: Option<PathBuf>,
    budget: u64,
}

impl DiskCache {
    pub(super) fn open(url: &Url, access: &Access) -> Result<Option<Self>> {
        let budget = access.disk_cache_bytes;
        if budget == 0 {
            return Ok(None);
        }
        let set = url.base() + url.key;
        let cache_folder = access.cache_folder.clone();
        let cache = SharedCache::on_disk(
            cache_folder.as_deref(),
            Contents::Downloaded,
            Key::of(&set),
            Path::new(&set),
            budget,
        )?;
        Ok(cache.map(|cache| Self { cache, cache_folder, budget }))
    }

    pub(super) fn get(&self, key: Key) -> Option<Bytes> {
        self.cache.get(key)
    }

    pub(super) fn offer(&self, key: Key, bytes: &[u8]) {
        let mut others = KeptCache::list(self.cache_folder.as_deref());
        others.retain(|other| other.is_downloaded && Some(other.folder()) != self.cache.folder());
        loop {
            let limit = self.budget.saturating_sub(others.iter().map(|other| other.bytes).sum());
            if self.cache.offer(&[key], &[bytes], limit) {
                return;
            }
            let Some(oldest) = others.iter().rposition(is_unused) else { return };
            if others.remove(oldest).remove().is_err() {
                return;
            }
        }
    }
}

fn is_unused(cache: &KeptCache) -> bool {
    cache.last_used.elapsed().is_ok_and(|age| age > UNUSED) && !cache.is_in_use()
}
