//! A large file or object that is read in ranges, and must not change meanwhile.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::content::ContentId;
use super::open_files::OpenFiles;
use super::remote::Remote;
use super::stamp::{Basis, Stamp, changed};
use crate::error::{Error, Result};
use crate::parallel;

/// The requests that are made at once for the pieces of one object's digest.
const REQUESTS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub(crate) struct Object {
    pub path: PathBuf,
    pub stamp: Stamp,
    /// The stored index that it is read by, for the message if the two do not match.
    pub index_file: Option<PathBuf>,
    pub(super) home: Home,
}

#[derive(Clone)]
pub(super) enum Home {
    Local(Arc<OpenFiles>),
    Remote(Arc<Remote>),
}

impl Object {
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.home, Home::Remote(_))
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let len = self.stamp.len;
        if range.start > range.end || range.end > len {
            let message = format!(
                "it is cut short or its sizes are wrong: it has {len} bytes, but names the bytes {range:?}"
            );
            return Err(Error::data(message).at(&self.path));
        }
        match &self.home {
            _ if range.is_empty() => Ok(Bytes::new()),
            Home::Local(files) => self.read_file(files, range),
            Home::Remote(remote) => remote.read_range(&self.path, self.stamp, range),
        }
    }

    pub(crate) fn content_id(&self) -> Result<ContentId> {
        if let Some(known) = self.stamp.content {
            return Ok(known);
        }
        ContentId::read(self.stamp.len, |ranges| match &self.home {
            Home::Local(_) => ranges.into_iter().map(|range| self.read(range)).collect(),
            Home::Remote(remote) => {
                // Only a bucket's version vouches for what the cache holds.
                let fetch = |range| match self.stamp.basis {
                    Basis::Bytes => self.read(range),
                    _ => remote.fetch_range(&self.path, range),
                };
                parallel::map(REQUESTS_AT_ONCE.min(ranges.len()), ranges, fetch).into_iter().collect()
            }
        })
    }

    fn read_file(&self, files: &OpenFiles, range: Range<u64>) -> Result<Bytes> {
        let failed = |e| Error::io(&self.path, e);
        let file =
            files.get(&self.path).map_err(|e| if e.is_skippable() { changed(&self.path) } else { e })?;
        let mut bytes = bytemuck::try_zeroed_vec((range.end - range.start) as usize)
            .map_err(|()| failed(io::ErrorKind::OutOfMemory.into()))?;
        let outcome = file.read_exact_at(&mut bytes, range.start);
        if !Stamp::of_file(&file.metadata().map_err(failed)?).is_same(self.stamp) {
            return Err(changed(&self.path));
        }
        outcome.map_err(failed)?;
        Ok(bytes.into())
    }
}

/// An object as a stream, for libraries that parse one.
pub(crate) struct ObjectReader {
    object: Object,
    position: u64,
    /// The bytes from `start` on that were read last.
    chunk: Bytes,
    start: u64,
    chunk_len: u64,
}

impl ObjectReader {
    /// `remote_chunk` is how much each request asks for.
    pub(crate) fn new(object: &Object, remote_chunk: u64) -> Self {
        const LOCAL_CHUNK: u64 = 8 << 10;
        let chunk_len = if object.is_remote() { remote_chunk } else { LOCAL_CHUNK };
        Self { object: object.clone(), position: 0, chunk: Bytes::new(), start: 0, chunk_len }
    }

    /// The bytes in a range, from the last chunk if that has them.
    pub(crate) fn range(&mut self, range: Range<u64>) -> Result<Bytes> {
        if range.start < self.start || range.end > self.start + self.chunk.len() as u64 {
            // A reader near the end goes on backwards, as in a zip file.
            let len = self.object.stamp.len;
            let start = range.start.min(len.saturating_sub(self.chunk_len));
            self.chunk = self.object.read(start..range.end.max(len.min(start + self.chunk_len)))?;
            self.start = start;
        }
        Ok(self.chunk.slice((range.start - self.start) as usize..(range.end - self.start) as usize))
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.object.stamp.len.min(self.position.saturating_add(buffer.len() as u64));
        if end <= self.position {
            return Ok(0);
        }
        let bytes = self.range(self.position..end).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position = end;
        Ok(bytes.len())
    }
}

impl Seek for ObjectReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.object.stamp.len.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Our own error, if the stream's failure was one, or else `otherwise` of the parser's.
pub(super) fn own_error(error: io::Error, otherwise: impl FnOnce(io::Error) -> Error) -> Error {
    error.downcast().unwrap_or_else(otherwise)
}
