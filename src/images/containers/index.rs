//! A tar file's index, in memory and as a file.
//!
//! The file is the signature, the header's length, the header as JSON, six words for each entry, the names
//! end to end, and a CRC-32 of all that. Words are little-endian and of 32 bits.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::selection::Selection;
use crate::error::{Error, Result};
use crate::storage::Object;
use crate::storage::tar::Span;

const SIGNATURE: &[u8] = b"tch-feed index 1";
const NO_LABEL: u32 = u32::MAX;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    /// The length and version of the tar file.
    pub len: u64,
    pub version: u64,
    pub selection: Selection,
    /// Whether its entries are all members, and not the samples' images.
    pub is_tree: bool,
    /// The different labels end to end, and where each ends.
    pub labels: String,
    label_ends: Vec<u32>,
    entries: usize,
}

/// A span in four words, the end of its name, and its label's position.
type Entry = [u32; 6];

pub(super) struct Index {
    pub header: Header,
    entries: Vec<Entry>,
    names: Vec<u8>,
    /// While it is made.
    label_numbers: HashMap<String, u32>,
}

impl Index {
    pub(super) fn new(object: &Object, selection: &Selection, is_tree: bool) -> Self {
        let header = Header {
            len: object.stamp.len,
            version: object.stamp.version,
            selection: selection.clone(),
            is_tree,
            labels: String::new(),
            label_ends: Vec::new(),
            entries: 0,
        };
        Self { header, entries: Vec::new(), names: Vec::new(), label_numbers: HashMap::new() }
    }

    pub(super) fn push(&mut self, name: &[u8], span: Span, label: Option<&str>) -> Result<()> {
        self.names.extend(name);
        let name_end = u32::try_from(self.names.len())
            .map_err(|_| Error::data("the members' names are over the limit of 4 GiB"))?;
        let label = label.map_or(NO_LABEL, |label| {
            *self.label_numbers.entry(label.into()).or_insert_with(|| {
                self.header.labels += label;
                self.header.label_ends.push(self.header.labels.len() as u32);
                self.header.label_ends.len() as u32 - 1
            })
        });
        let [a, b, c, d] = span.to_words();
        self.entries.push([a, b, c, d, name_end, label]);
        self.header.entries += 1;
        Ok(())
    }

    /// Frees what was needed only to make it.
    pub(super) fn finished(mut self) -> Self {
        self.label_numbers = HashMap::new();
        self.entries.shrink_to_fit();
        self.names.shrink_to_fit();
        self
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn span(&self, entry: usize) -> Span {
        let [words @ .., _, _] = self.entries[entry];
        Span::from_words(words)
    }

    pub(super) fn name(&self, entry: usize) -> &[u8] {
        let name_end = |entry: usize| self.entries[entry][4] as usize;
        &self.names[entry.checked_sub(1).map_or(0, name_end)..name_end(entry)]
    }

    pub(super) fn label(&self, entry: usize) -> Option<&str> {
        let [.., label] = self.entries[entry];
        let ends = &self.header.label_ends;
        let end = *ends.get(label as usize)?;
        let start = label.checked_sub(1).map_or(0, |before| ends[before as usize]);
        self.header.labels.get(start as usize..end as usize)
    }

    /// Frees all but the spans and names.
    pub(super) fn forget_labels(&mut self) {
        self.header.labels = String::new();
        self.header.label_ends = Vec::new();
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let header = serde_json::to_vec(&self.header).expect("numbers and strings serialise");
        let header_len = (header.len() as u32).to_le_bytes();
        let mut bytes =
            [SIGNATURE, &header_len, &header, bytemuck::cast_slice(&self.entries), &self.names].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// It is `None` for a damaged index, and for one of another version.
    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let (header_len, rest) = body.strip_prefix(SIGNATURE)?.split_first_chunk()?;
        let (header, rest) = rest.split_at_checked(u32::from_le_bytes(*header_len) as usize)?;
        let header: Header = serde_json::from_slice(header).ok()?;
        let (entries, names) = rest.split_at_checked(header.entries.checked_mul(size_of::<Entry>())?)?;
        let entries: Vec<Entry> = bytemuck::pod_collect_to_vec(entries);
        let name_ends = entries.iter().map(|entry| entry[4] as usize).chain([names.len()]);
        name_ends.is_sorted().then(|| Self {
            header,
            entries,
            names: names.into(),
            label_numbers: HashMap::new(),
        })
    }
}
