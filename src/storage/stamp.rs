//! What tells one state of a file or object from another.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::content::ContentId;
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
    /// A file's time, which a replacement may have kept. Web servers make their ETags of it too.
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
}

/// It is never skipped, because what else was read of it no longer fits.
pub(super) fn changed(path: &Path) -> Error {
    Error::trouble("it has changed or gone since it was listed").at(path)
}
