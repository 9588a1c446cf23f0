//! What a file holds, in a few bytes: the one way in which whatever was made from a file names it.
//!
//! It depends on no path or time, so a copy or a move is no change. Users store it in feature files, indexes,
//! `pack.json` and predictions, so neither the pieces nor the hash may ever change.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::error::{Error, Result};

/// A file of up to this size is hashed whole.
const LARGEST_WHOLE: u64 = 1 << 20;
/// Of a larger one, so many pieces are hashed, evenly spaced from its first byte to its last.
const PIECES: u64 = 16;
const PIECE_BYTES: u64 = 8 << 10;

/// A file's size, and a digest of its content. As text it is `SIZE:DIGEST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct ContentId {
    pub len: u64,
    pub digest: u64,
}

/// The digest of bytes that are in memory anyway.
pub(crate) fn digest_of(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}

impl ContentId {
    /// Of a file of `len` bytes. `read` gives the bytes of each range.
    pub(super) fn read(len: u64, read: impl FnOnce(Vec<Range<u64>>) -> Result<Vec<Bytes>>) -> Result<Self> {
        let piece = |number: u64| {
            let start = (u128::from(len - PIECE_BYTES) * u128::from(number) / u128::from(PIECES - 1)) as u64;
            start..start + PIECE_BYTES
        };
        let ranges = match len {
            0 => Vec::new(),
            1..=LARGEST_WHOLE => std::iter::once(0..len).collect(),
            _ => (0..PIECES).map(piece).collect(),
        };
        Ok(Self { len, digest: digest_of(&read(ranges)?.concat()) })
    }

    /// Whether every byte went into it. If not, it can miss a small edit that keeps the size.
    pub(crate) fn is_exact(self) -> bool {
        self.len <= LARGEST_WHOLE
    }
}

impl fmt::Display for ContentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:016x}", self.len, self.digest)
    }
}

impl FromStr for ContentId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (len, digest) = text.split_once(':')?;
            Some(Self { len: len.parse().ok()?, digest: u64::from_str_radix(digest, 16).ok()? })
        };
        parse().ok_or_else(|| Error::data(format!("{text:?} is no size and digest of a file")))
    }
}

impl From<ContentId> for String {
    fn from(id: ContentId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ContentId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id_of(bytes: &[u8]) -> String {
        let piece =
            |range: Range<u64>| Bytes::copy_from_slice(&bytes[range.start as usize..range.end as usize]);
        let id = ContentId::read(bytes.len() as u64, |ranges| Ok(ranges.into_iter().map(piece).collect()))
            .unwrap();
        assert_eq!(id.to_string().parse::<ContentId>().unwrap(), id);
        id.to_string()
    }

    /// The digests are those of the reference xxHash library, over the pieces that the manual describes.
    #[test]
    fn ids_stay_as_users_have_stored_them() {
        let bytes: Vec<u8> = (0..3_000_000u64).map(|at| (at * at % 251) as u8).collect();
        assert_eq!(id_of(&[]), "0:2d06800538d394c2");
        assert_eq!(id_of(&bytes[..1 << 20]), "1048576:4125df320b94f520");
        assert_eq!(id_of(&bytes), "3000000:2acdb9a02f5136b8");
    }
}
