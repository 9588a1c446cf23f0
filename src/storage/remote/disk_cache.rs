//! Bytes of objects on the local disk, shared by all processes that use the same folder.
//!
//! An entry is one file that holds its key and a checksum, so whatever a kill or a power cut leaves is
//! only a miss. Like the cache of pixels it keeps what comes first, because an epoch reads everything
//! once. Only entries that have gone unused for a day make room.
//!
//! The folder may hold the user's files too. An entry is named by the hash of the key that it begins with,
//! and no file is removed unless it proves to be one in that way.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::random::{hash_bytes, hash_step};
use crate::storage::access::{Access, open_private};
use crate::sync::lock;

const DISK_BLOCK: u64 = 4096;
const LEDGER: &str = ".tch-feed-bytes-used";
const LONGEST_KEY: u64 = 8 << 10;
const UNUSED: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct DiskCache {
    folder: PathBuf,
    budget: u64,
    /// Holds the bytes in use, which are added before they are written. Processes take turns by locking it.
    ledger: Mutex<File>,
    has_swept: AtomicBool,
    has_failed: AtomicBool,
}

impl DiskCache {
    pub(super) fn open(access: &Access) -> Result<Option<Self>> {
        if access.disk_cache_bytes == 0 {
            return Ok(None);
        }
        let homeless = || {
            Error::settings("there is no home folder for the disk cache")
                .hint(message!("give a folder with {}", Setting::CacheFolder))
        };
        let folder = access.cache_folder("objects").ok_or_else(homeless)?;
        let ledger = open_private(&folder.join(LEDGER)).map_err(|e| Error::io(&folder, e))?;
        let budget = access.disk_cache_bytes;
        Ok(Some(Self {
            folder,
            budget,
            ledger: Mutex::new(ledger),
            has_swept: false.into(),
            has_failed: false.into(),
        }))
    }

    fn path(&self, key: &str) -> PathBuf {
        self.path_of_hash(hash_bytes(key.as_bytes()))
    }

    fn path_of_hash(&self, hash: u64) -> PathBuf {
        self.folder.join(format!("{:02x}/{hash:016x}", hash >> 56))
    }

    pub(super) fn get(&self, key: &str) -> Option<Bytes> {
        let mut file = File::open(self.path(key)).ok()?;
        let mut entry = Vec::new();
        file.read_to_end(&mut entry).ok()?;
        let (checksum, bytes) = entry.strip_prefix(key.as_bytes())?.split_first_chunk()?;
        if u32::from_le_bytes(*checksum) != crc32fast::hash(bytes) {
            return None;
        }
        // It only keeps the entry from being swept.
        let _ = file.set_modified(SystemTime::now());
        let start = entry.len() - bytes.len();
        Some(Bytes::from(entry).slice(start..))
    }

    pub(super) fn offer(&self, key: &str, bytes: &[u8]) {
        if !self.has_failed.load(Relaxed)
            && let Err(error) = self.put(key, bytes)
            && !self.has_failed.swap(true, Relaxed)
        {
            warning!("{}: nothing more is added to the disk cache: {error}", self.folder.display());
        }
    }

    fn put(&self, key: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.path(key);
        let header = [key.as_bytes(), &crc32fast::hash(bytes).to_le_bytes()].concat();
        // One that is there is being written by another process, or is damaged, and is counted either way.
        if !path.exists() && !self.reserve(on_disk((header.len() + bytes.len()) as u64))? {
            return Ok(());
        }
        let mut file = open_private(&path)?;
        file.write_all(&header)?;
        file.write_all(bytes)?;
        file.set_len((header.len() + bytes.len()) as u64)
    }

    /// Whether there was room for so many more bytes.
    fn reserve(&self, bytes: u64) -> io::Result<bool> {
        let ledger = lock(&self.ledger);
        ledger.lock()?;
        let outcome = self.add_to(&ledger, bytes);
        ledger.unlock().and(outcome)
    }

    fn add_to(&self, ledger: &File, bytes: u64) -> io::Result<bool> {
        let mut number = [0; 8];
        let recorded = ledger.read_exact_at(&mut number, 0).map(|()| u64::from_le_bytes(number));
        let used = match recorded {
            Ok(used) if used.saturating_add(bytes) <= self.budget || self.has_swept.swap(true, Relaxed) => {
                used
            }
            _ => self.sweep()?,
        };
        let has_room = used.saturating_add(bytes) <= self.budget;
        ledger.write_all_at(&(if has_room { used + bytes } else { used }).to_le_bytes(), 0)?;
        Ok(has_room)
    }

    /// Removes what is unused, and the oldest of what is over the budget. Gives the bytes that are left.
    fn sweep(&self) -> io::Result<u64> {
        let inside =
            |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut entries = Vec::new();
        for path in inside(&self.folder).flat_map(|folder| inside(&folder)) {
            let Some(hash) = self.hash_in_name(&path) else { continue };
            let metadata = path.symlink_metadata()?;
            if metadata.is_file() {
                entries.push((
                    metadata.modified()?.elapsed().unwrap_or_default(),
                    on_disk(metadata.len()),
                    hash,
                ));
            }
        }
        entries.sort();
        let mut used = 0;
        for (age, bytes, hash) in entries {
            let path = self.path_of_hash(hash);
            if age < UNUSED && used + bytes <= self.budget {
                used += bytes;
            } else if begins_with_key_of(&path, hash) {
                fs::remove_file(path)?;
            }
        }
        Ok(used)
    }

    /// It is `None` unless the file is named and placed as an entry is.
    fn hash_in_name(&self, path: &Path) -> Option<u64> {
        let hash = u64::from_str_radix(path.file_name()?.to_str()?, 16).ok()?;
        (self.path_of_hash(hash) == path).then_some(hash)
    }
}

/// An entry does not say where its key ends, so each length is tried.
fn begins_with_key_of(path: &Path, hash: u64) -> bool {
    let mut start = Vec::new();
    // One that cannot be read is not known to be ours.
    let _ = File::open(path).and_then(|file| file.take(LONGEST_KEY).read_to_end(&mut start));
    let mut so_far = hash_bytes(&[]);
    start.into_iter().any(|byte| {
        so_far = hash_step(so_far, byte);
        so_far == hash
    })
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(DISK_BLOCK)
}
