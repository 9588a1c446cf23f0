//! What tells one state of a file or object from another.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::content::ContentId;
use crate::cache::Key;
use crate::error::Error;
use crate::random::mix;

#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub len: u64,
    /// A hash of its time or its ETag.
    pub version: u64,
    /// In seconds since 1970.
    pub modified: i64,
    pub basis: Basis,
    /// For an object whose cached bytes would else be known by their version alone.
    pub content: Option<ContentId>,
}

/// What a version was made of, and so what an equal version proves.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "object-store"), allow(dead_code))]
pub(crate) enum Basis {
    /// A bucket's ETag, which changes whenever the bytes do.
    Bytes,
    /// A web server's ETag, which may be made of just the file's size and time.
    WebTag,
    /// A file's time, which a replacement may have kept.
    Time,
    /// The server gave neither an ETag nor a time.
    Nothing,
}

impl Stamp {
    pub(super) fn of_file(metadata: &Metadata) -> Self {
        let version = mix(mix(metadata.mtime() as u64) ^ metadata.mtime_nsec() as u64);
        Self { len: metadata.len(), version, modified: metadata.mtime(), basis: Basis::Time, content: None }
    }

    pub(super) fn is_same(self, other: Self) -> bool {
        self.len == other.len && self.version == other.version
    }

    /// For a cache, of the object at this URL.
    pub(super) fn key(self, url: &Path) -> Key {
        let digest = self.content.map_or(0, |content| content.digest);
        Key::of_path(url).and_numbers(&[self.len, self.version, digest])
    }
}

/// Stands for some stored bytes, and can be had without reading them. It is another whenever they are.
#[derive(Clone, Copy)]
pub(crate) struct Version {
    pub key: Key,
    pub giver: Giver,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Giver {
    Disk,
    Store,
    /// A source of the user's own. Its key tells only one image's states apart, and not two images or sources.
    Source,
}

impl Version {
    /// It holds the inode and the time of its last change, which unlike the time of its contents nobody can set back.
    /// A file that has only just changed has no version, since it could change again within one tick of that clock.
    pub(super) fn of_file(path: &Path, file: &Metadata) -> Option<Self> {
        const LONGEST_TICK: Duration = Duration::from_secs(2);
        let changed =
            SystemTime::UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        changed.elapsed().ok().filter(|&age| age > LONGEST_TICK)?;
        let Stamp { len, version, .. } = Stamp::of_file(file);
        let numbers = [len, version, file.ino(), file.ctime() as u64, file.ctime_nsec() as u64];
        Some(Self { key: Key::of_path(path).and_numbers(&numbers), giver: Giver::Disk })
    }

    pub(super) fn of_object(url: &Path, stamp: Stamp) -> Option<Self> {
        // A server gives times in whole seconds, so without an ETag two versions may well look alike.
        matches!(stamp.basis, Basis::Bytes | Basis::WebTag)
            .then(|| Self { key: stamp.key(url), giver: Giver::Store })
    }

    /// That of a part of the bytes, or of what is read out of them.
    pub(crate) fn of_part(self, name: impl AsRef<[u8]>) -> Self {
        Self { key: self.key.and(Key::of(name)), ..self }
    }
}

/// It is never skipped, because what else was read of it no longer fits.
pub(super) fn changed(path: &Path) -> Error {
    Error::trouble("it has changed or gone since it was listed").at(path)
}
