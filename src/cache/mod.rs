//! Bytes by key, shared by the processes of one machine, in memory or on the disk. It knows nothing of images.
//!
//! A cache is two files that only ever grow: the entries, and an index of where each key's lies (`log`). Adding an
//! entry is two appends, so nobody holds a lock, and a process may die at any point. Whatever it leaves is a miss,
//! because each entry has a checksum. Nothing is evicted: an epoch reads everything once, so evicting would only drop
//! an entry before its next use.
//!
//! The files are nameless (`in_memory`) or in the user's cache folder (`on_disk`). Each user of them adds its budget
//! to a `pool`.

mod in_memory;
mod key;
mod log;
mod on_disk;
mod pool;
mod private;
mod shared;
#[cfg(test)]
mod tests;

pub(crate) use key::Key;
pub(crate) use on_disk::Contents;
pub use on_disk::KeptCache;
pub(crate) use private::{make_private_folder, open_private, subfolder};
pub(crate) use shared::SharedCache;

/// Only processes of one version share a cache. The first number must rise whenever the same key would get other bytes.
const VERSION: &str = concat!("1-", env!("CARGO_PKG_VERSION"));
