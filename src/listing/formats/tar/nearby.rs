//! Finding a sample's other members with no index of them.
//!
//! WebDataset keeps the members of a sample together. So they lie between its image and the images of the samples before
//! and after it, which the index does know.

use std::ops::Range;

use bytes::Bytes;

use super::index::Index;
use super::scan::{split_key, without_extension};

const BLOCK: u64 = 512;
/// A larger gap holds the members of many samples, as in a tar file that is sorted by their endings.
const LARGEST_GAP: u64 = 16 << 20;

/// The bytes from an entry's image to the next one, and from the one before to it. Each begins with a header. There are
/// none where members there could be of another sample with the same key.
pub(super) fn gaps(index: &Index, entry: usize, shard_len: u64) -> Vec<Range<u64>> {
    let previous = entry.checked_sub(1);
    let next = Some(entry + 1).filter(|&next| next < index.len());
    let has_same_name = |other: usize| index.name(other) == index.name(entry);
    if previous.into_iter().chain(next).any(has_same_name) {
        return Vec::new();
    }
    let start_of = |entry: usize| index.span(entry).bytes().start;
    let end_of = |entry: usize| index.span(entry).bytes().end.next_multiple_of(BLOCK);
    let after = end_of(entry)..next.map_or(shard_len, start_of);
    let before = previous.map_or(0, end_of)..start_of(entry);
    [after, before].into_iter().filter(|gap| !gap.is_empty() && gap.end - gap.start <= LARGEST_GAP).collect()
}

/// The contents of the member in a gap that goes with an image, and has this ending.
pub(super) fn member_in(gap: &Bytes, image: &[u8], ending: &str) -> Option<Bytes> {
    let is_wanted = |name: &[u8]| {
        let own_ending = |key: &[u8]| name.strip_prefix(key)?.strip_prefix(b".");
        let keys = [without_extension(image), split_key(image).0];
        keys.into_iter().filter_map(own_ending).any(|own| own.eq_ignore_ascii_case(ending.as_bytes()))
    };
    let mut archive = tar::Archive::new(std::io::Cursor::new(&gap[..]));
    // The gap ends with the header of an image that it does not hold.
    let mut members = archive.entries_with_seek().ok()?.map_while(Result::ok);
    let member =
        members.find(|member| member.header().entry_type().is_file() && is_wanted(&member.path_bytes()))?;
    let start = member.raw_file_position() as usize;
    let end = start.checked_add(member.size() as usize).filter(|&end| end <= gap.len())?;
    Some(gap.slice(start..end))
}
