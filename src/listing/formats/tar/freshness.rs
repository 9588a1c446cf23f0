//! Whether a stored index is that of its tar file as it is now.

use super::index::Index;
use super::selection::Selection;
use crate::error::Result;
use crate::parallel;
use crate::storage::{Basis, Object};

/// How many samples are held against an index that does not say what content it was made from.
const SPOT_CHECKS: usize = 8;

/// Where an index was found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// On this machine, where it was made from this very file or object.
    Disk,
    /// In a store, beside its shard. The upload has given the shard another version.
    Store { is_newer_than_shard: bool },
}

/// The index, unless it is stale. Where that cannot be told for certain, each read goes on checking it.
pub(crate) fn if_current(
    index: Index,
    place: Place,
    object: &Object,
    selection: &Selection,
) -> Result<Option<Index>> {
    if index.header.len != object.stamp.len || index.header.selection != *selection {
        return Ok(None);
    }
    let has_same_version = index.header.version == object.stamp.version;
    // A pass over a file on the disk is cheap, and finds an edit that a digest of pieces may miss.
    let may_be_edited = place == Place::Disk && !has_same_version;
    let Some(content) = index.header.content else {
        return Ok((!may_be_edited && agrees_in_spots(&index, object)?).then_some(index));
    };
    if object.stamp.basis == Basis::Bytes {
        // This spares a set of many shards the requests for their digests.
        if has_same_version {
            return Ok(Some(index.certain()));
        } else if place == (Place::Store { is_newer_than_shard: true }) {
            return Ok(Some(index));
        }
    }
    if (may_be_edited && !content.is_exact()) || content != object.content_id()? {
        return Ok(None);
    }
    Ok(Some(if content.is_exact() { index.certain() } else { index }))
}

/// All that can be checked of an index that the first release made.
fn agrees_in_spots(index: &Index, object: &Object) -> Result<bool> {
    /// An end mark, and the padding that tar adds to it.
    const LONGEST_END: u64 = 11 << 10;
    let images = || (0..index.len()).filter(|&entry| index.span(entry).len() > 0);
    // It has no checksum of a label that lies far from its image.
    if images().any(|entry| index.label(entry).is_some() && !index.span(entry).has_neighbours()) {
        return Ok(false);
    }
    // It may have stopped at zeros in the middle of the file.
    let end = (0..index.len()).map(|entry| index.span(entry).range().end).max().unwrap_or(0);
    let len = object.stamp.len;
    if len.checked_sub(end).is_none_or(|rest| rest > LONGEST_END) {
        return Ok(false);
    }
    if object.read(end..len)?.iter().any(|&byte| byte != 0) {
        return Ok(false);
    }
    let spots = images().step_by(index.len().div_ceil(SPOT_CHECKS).max(1));
    let threads = if object.is_remote() { SPOT_CHECKS } else { 1 };
    let matches = parallel::map(threads, spots, |entry| index.span(entry).matches(object));
    Ok(!matches.into_iter().collect::<Result<Vec<_>>>()?.contains(&false))
}
