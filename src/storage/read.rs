//! Reading whole files under a limit.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::output::guard::note_read;
use super::url::require_on_disk;
use crate::error::{Error, Result};

/// Opens a regular file and gives its length. Opening a pipe would wait for a writer for ever.
pub(crate) fn open(path: &Path) -> Result<(File, u64)> {
    require_on_disk(path)?;
    let metadata = fs::metadata(path).map_err(|e| Error::io(path, e))?;
    if !metadata.is_file() {
        let what = if metadata.is_dir() { "a folder" } else { "a pipe or device" };
        return Err(Error::data(format!("this is {what}, not a file")).at(path));
    }
    note_read(&metadata);
    Ok((File::open(path).map_err(|e| Error::io(path, e))?, metadata.len()))
}

/// The file's bytes, unless there are more than `limit`.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, len) = open(path)?;
    if len > limit {
        return Err(Error::data(format!("the file has {len} bytes, over the limit of {limit}")).at(path));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(|e| Error::io(path, e.into()))?;
    file.take(len).read_to_end(&mut bytes).map_err(|e| Error::io(path, e))?;
    Ok(bytes)
}

/// How many descriptors one part of a loader may hold: a quarter of what the process may have.
pub(crate) fn descriptor_share() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: the call writes one `rlimit`, or fails and leaves it.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur / 4).max(1) as usize
}

/// Fails if the process is nearly out of descriptors. A C library that is does not always say so.
#[cfg(feature = "slides")]
pub(crate) fn check_spare_descriptors(path: &Path) -> Result<()> {
    const SPARE: usize = 16;
    let spare: std::io::Result<Vec<File>> = (0..SPARE).map(|_| File::open("/dev/null")).collect();
    spare.map(drop).map_err(|e| Error::io(path, e))
}

/// Fails if the process may have so few descriptors that they would run out within a call. OpenSlide 3.4 can crash
/// when they do so while it opens a slide.
#[cfg(feature = "slides")]
pub(crate) fn require_room_for_descriptors(path: &Path) -> Result<()> {
    const SMALLEST_LIMIT: usize = 32;
    if 4 * descriptor_share() >= SMALLEST_LIMIT {
        return Ok(());
    }
    let message =
        format!("the process may have fewer than {SMALLEST_LIMIT} open files, which is too few for slides");
    Err(Error::trouble(message).at(path).hint("raise the limit with ulimit -n"))
}
