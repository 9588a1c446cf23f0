//! A cache's files on the disk, in a folder for each set.
//!
//! The cache folder may hold the user's files too, so nothing is removed unless it is named and placed as ours are.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::VERSION;
use super::key::Key;
use super::log::Files;
use super::pool::has_members;
use super::private::{open_private, subfolder};
use crate::error::{Error, Result};
use crate::printable::printable;

const ENDING: &str = "tch-feed-cache";
/// The file that names the set. Its time is when the cache was last opened.
const ABOUT: &str = "about";
const INDEX: &str = "index-";
const ENTRIES: &str = "entries-";

/// What a cache on the disk holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contents {
    Decoded,
    Downloaded,
}

impl Contents {
    pub(super) fn folder(self, cache_folder: Option<&Path>) -> Option<PathBuf> {
        subfolder(cache_folder, if self == Self::Decoded { "decoded" } else { "objects" })
    }
}

/// The folder of one set's cache, among those of its kind.
pub(super) fn folder_of(kinds_folder: &Path, name: Key) -> PathBuf {
    kinds_folder.join(format!("{name}.{ENDING}"))
}

/// Opens or makes the files, and removes those of other versions.
pub(super) fn open(folder: &Path, set: &Path) -> io::Result<Files> {
    let [index, entries] = [INDEX, ENTRIES].map(|file| folder.join(format!("{file}{VERSION}")));
    let about = folder.join(ABOUT);
    for file in own_files(folder).filter(|file| ![&index, &entries, &about].contains(&file)) {
        // Another rank may have been quicker.
        let _ = fs::remove_file(file);
    }
    let mut about = open_private(&about)?;
    // It is only ever shown, so a full disk need not stop the rest from being read.
    let _ = about.set_len(0).and_then(|()| writeln!(about, "{}", printable(&set.to_string_lossy())));
    Ok(Files { index: open_private(&index)?, entries: open_private(&entries)? })
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn own_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    paths_in(folder).filter(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name == ABOUT || name.starts_with(INDEX) || name.starts_with(ENTRIES)
    })
}

/// The bytes that may still be written to the file's disk. Some are left for the user's checkpoints.
pub(super) fn room_beside(file: &File) -> u64 {
    const MOST_LEFT: u64 = 8 << 30;
    // SAFETY: the struct is plain numbers.
    let mut disk: libc::statvfs = unsafe { std::mem::zeroed() };
    // SAFETY: the file is open, and the call writes one `statvfs`.
    if unsafe { libc::fstatvfs(file.as_raw_fd(), &mut disk) } != 0 || disk.f_blocks == 0 {
        return u64::MAX;
    }
    let left = MOST_LEFT.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 20);
    disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(left)
}

/// What is kept of one set in the cache folder, by [`keep_cache`](crate::LoaderBuilder::keep_cache) or by
/// [`disk_cache_bytes`](crate::images::Listing::disk_cache_bytes).
///
/// ```no_run
/// for cache in tch_feed::KeptCache::list(None) {
///     println!("{} takes {} bytes", cache.set, cache.bytes);
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeptCache {
    /// The path or URL of the set.
    pub set: String,
    /// Whether it holds the bytes of an object store, and not decoded images.
    pub is_downloaded: bool,
    /// Its size on the disk.
    pub bytes: u64,
    /// When a run last began with it.
    pub last_used: SystemTime,
    folder: PathBuf,
}

impl KeptCache {
    /// All that are kept in this cache folder, or with `None` in the default one. The last used comes first.
    pub fn list(cache_folder: Option<&Path>) -> Vec<Self> {
        let mut caches = Vec::new();
        for contents in [Contents::Decoded, Contents::Downloaded] {
            let folders = contents.folder(cache_folder).into_iter().flat_map(|folder| paths_in(&folder));
            caches.extend(folders.filter_map(|folder| Self::in_folder(folder, contents)));
        }
        caches.sort_by_key(|cache| std::cmp::Reverse(cache.last_used));
        caches
    }

    fn in_folder(folder: PathBuf, contents: Contents) -> Option<Self> {
        folder.extension().filter(|&ending| ending == ENDING)?;
        let files: Vec<_> = own_files(&folder).filter_map(|file| file.symlink_metadata().ok()).collect();
        let about = fs::read_to_string(folder.join(ABOUT)).unwrap_or_default();
        Some(Self {
            set: printable(about.lines().next().unwrap_or("?")),
            is_downloaded: contents == Contents::Downloaded,
            bytes: files.iter().map(fs::Metadata::len).sum(),
            last_used: files.iter().filter_map(|file| file.modified().ok()).max()?,
            folder,
        })
    }

    /// Where its files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether a loader has it open just now.
    pub fn is_in_use(&self) -> bool {
        own_files(&self.folder).flat_map(File::open).any(|file| has_members(&file) == Some(true))
    }

    /// Removes its files. A loader that has them open goes on with them, and the disk is freed when that ends.
    pub fn remove(self) -> Result<()> {
        for file in own_files(&self.folder) {
            fs::remove_file(&file).map_err(|e| Error::io(&file, e))?;
        }
        // It stays if someone else has put a file there.
        let _ = fs::remove_dir(&self.folder);
        Ok(())
    }
}
