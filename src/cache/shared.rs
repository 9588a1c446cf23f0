//! One user's hold on a cache.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;

use super::in_memory;
use super::key::Key;
use super::log::Log;
use super::on_disk::{self, Contents};
use super::pool::{self, Pool};
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::memory;

pub(crate) struct SharedCache {
    log: Log,
    pool: Pool,
    folder: Option<PathBuf>,
    /// The process is killed if it writes a larger file.
    largest_file: u64,
    has_failed: AtomicBool,
}

impl SharedCache {
    /// The cache of that name in the machine's memory.
    pub(crate) fn in_memory(name: Key, budget: u64) -> io::Result<Self> {
        in_memory::open(name, |files| {
            let mapped = in_memory::map(&files.entries);
            Self::new(Log::new(files, mapped), None, budget)
        })
    }

    /// The cache of that name in the cache folder. `set` is what a list of the caches calls it. It is `None` if the
    /// disk has no room for one.
    pub(crate) fn on_disk(
        cache_folder: Option<&Path>,
        contents: Contents,
        name: Key,
        set: &Path,
        budget: u64,
    ) -> Result<Option<Self>> {
        let homeless = || {
            Error::settings("there is no home folder to keep a cache in")
                .hint(message!("give a folder with {}", Setting::CacheFolder))
        };
        let folder = on_disk::folder_of(&contents.folder(cache_folder).ok_or_else(homeless)?, name);
        let files = match on_disk::open(&folder, set) {
            Ok(files) => files,
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                warning!("{}: no cache is kept: {error}", folder.display());
                return Ok(None);
            }
            Err(error) => {
                let hint = message!("give a folder that can be written with {}", Setting::CacheFolder);
                return Err(Error::io(&folder, error).hint(hint));
            }
        };
        let cache = Self::new(Log::new(files, Bytes::new()), Some(folder), budget);
        if cache.is_alone() {
            cache.log.drop_unindexed();
        }
        Ok(Some(cache))
    }

    fn new(log: Log, folder: Option<PathBuf>, budget: u64) -> Self {
        let pool = Pool::join(&log.files.index, budget);
        Self { log, pool, folder, largest_file: memory::largest_file(), has_failed: false.into() }
    }

    /// It is `None` for one in memory.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Whether nobody else is known to use it just now.
    pub(crate) fn is_alone(&self) -> bool {
        pool::has_members(&self.log.files.index) == Some(false)
    }

    /// What all have put into it.
    pub(crate) fn bytes(&self) -> u64 {
        self.log.bytes()
    }

    /// The budgets of all who use it, together.
    pub(crate) fn budget(&self) -> u64 {
        self.pool.budget(&self.log.files.index)
    }

    /// Whether an entry of this length would be kept just now.
    pub(crate) fn has_room(&self, len: usize) -> bool {
        let limit = self.budget().min(self.largest_file);
        !self.has_failed.load(Relaxed) && self.bytes() + Log::cost(len, 1) <= limit
    }

    pub(crate) fn get(&self, key: Key) -> Option<Bytes> {
        self.log.get(key)
    }

    /// Keeps the parts as one entry under each of the keys, if the cache then has at most `limit` bytes. Says whether it
    /// does.
    pub(crate) fn offer(&self, keys: &[Key], parts: &[&[u8]], limit: u64) -> bool {
        let len = parts.iter().map(|part| part.len() as u64).sum();
        let append = || {
            if self.folder.is_some() && on_disk::room_beside(&self.log.files.entries) < len {
                return Err(io::Error::other("the disk is nearly full"));
            }
            self.log.append(keys, parts, limit.min(self.largest_file))
        };
        self.unless_failed(append).unwrap_or(false)
    }

    /// Gives the entry of a key that was just found another key too.
    pub(crate) fn offer_alias(&self, found: Key, alias: Key) {
        self.unless_failed(|| self.log.append_alias(found, alias, self.budget().min(self.largest_file)));
    }

    /// After one write has failed, none is tried.
    fn unless_failed<T>(&self, write: impl FnOnce() -> io::Result<T>) -> Option<T> {
        if self.has_failed.load(Relaxed) {
            return None;
        }
        let outcome = write();
        if let Err(error) = &outcome
            && !self.has_failed.swap(true, Relaxed)
        {
            let place = self.folder().map_or(String::new(), |folder| format!("{}: ", folder.display()));
            warning!("{place}nothing more is added to the cache: {error}");
        }
        outcome.ok()
    }
}

impl Drop for SharedCache {
    fn drop(&mut self) {
        pool::leave(&self.log.files.index);
    }
}
