//! A tar file's index, in memory and as a file.
//!
//! The file is the signature, the header's length, the header as JSON, six words for each entry, the names
//! end to end, and a CRC-32 of all that. Words are little-endian and of 32 bits.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::selection::Selection;
use crate::error::{Error, Result};
use crate::set::columns::JsonObject;
use crate::storage::tar::Span;
use crate::storage::{ContentId, Object};

/// What the indexes of every version begin with.
pub(crate) const FAMILY: &[u8] = b"tch-feed index ";
const SIGNATURE: &[u8] = b"tch-feed index 1";
const NO_LABEL: u32 = u32::MAX;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The length and version of the tar file.
    pub len: u64,
    pub version: u64,
    /// The first release did not store it, nor the far labels.
    #[serde(default)]
    pub content: Option<ContentId>,
    /// In the order of their entries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub far_labels: Vec<FarLabel>,
    pub selection: Selection,
    /// Whether its entries are all members, and not the samples' images.
    pub is_tree: bool,
    /// Whether the `.txt` members are the captions that img2dataset writes, and so no labels.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_captions: bool,
    /// For each of the selection's columns of numbers that every sample has, an array with a cell for each entry.
    #[serde(default, skip_serializing_if = "JsonObject::is_empty")]
    pub numbers: JsonObject,
    /// The different labels end to end, and where each ends.
    pub labels: String,
    label_ends: Vec<u32>,
    entries: usize,
}

/// A label's member that lies too far from its image for the image's span to check it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "(usize, u64, u32, u32)")]
pub(crate) struct FarLabel {
    pub entry: usize,
    pub start: u64,
    pub len: u32,
    /// The CRC-32 of its contents.
    pub checksum: u32,
}

impl FarLabel {
    pub(crate) fn bytes(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.len.into())
    }
}

/// As an array it takes little room, and serde reads a struct from one by itself.
impl From<FarLabel> for (usize, u64, u32, u32) {
    fn from(label: FarLabel) -> Self {
        (label.entry, label.start, label.len, label.checksum)
    }
}

/// A span in four words, the end of its name, and its label's position.
type Entry = [u32; 6];

#[derive(Default)]
pub(crate) struct Index {
    pub header: Header,
    entries: Vec<Entry>,
    names: Vec<u8>,
    /// While it is made.
    label_numbers: HashMap<String, u32>,
}

impl Index {
    pub(crate) fn new(object: &Object, selection: &Selection, is_tree: bool) -> Result<Self> {
        let header = Header {
            len: object.stamp.len,
            version: object.stamp.version,
            content: Some(object.content_id()?),
            selection: selection.clone(),
            is_tree,
            ..Header::default()
        };
        Ok(Self { header, ..Self::default() })
    }

    pub(crate) fn push(&mut self, name: &[u8], span: Span, label: Option<&str>) -> Result<()> {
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
    pub(crate) fn finished(mut self) -> Self {
        self.label_numbers = HashMap::new();
        self.entries.shrink_to_fit();
        self.names.shrink_to_fit();
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn span(&self, entry: usize) -> Span {
        let [words @ .., _, _] = self.entries[entry];
        Span::from_words(words)
    }

    pub(crate) fn name(&self, entry: usize) -> &[u8] {
        let name_end = |entry: usize| self.entries[entry][4] as usize;
        &self.names[entry.checked_sub(1).map_or(0, name_end)..name_end(entry)]
    }

    pub(crate) fn label(&self, entry: usize) -> Option<&str> {
        let [.., label] = self.entries[entry];
        let ends = &self.header.label_ends;
        let end = *ends.get(label as usize)?;
        let start = label.checked_sub(1).map_or(0, |before| ends[before as usize]);
        self.header.labels.get(start as usize..end as usize)
    }

    pub(crate) fn far_label(&self, entry: usize) -> Option<FarLabel> {
        let labels = &self.header.far_labels;
        labels.binary_search_by_key(&entry, |label| label.entry).ok().map(|position| labels[position])
    }

    /// For an index that is certain to be its tar file's, so that reads need not check the far labels.
    pub(crate) fn certain(mut self) -> Self {
        self.header.far_labels = Vec::new();
        self
    }

    /// Frees the texts of the labels.
    pub(crate) fn forget_labels(&mut self) {
        self.header.labels = String::new();
        self.header.label_ends = Vec::new();
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let header = serde_json::to_vec(&self.header).expect("numbers and strings serialise");
        let header_len = (header.len() as u32).to_le_bytes();
        let mut bytes =
            [SIGNATURE, &header_len, &header, bytemuck::cast_slice(&self.entries), &self.names].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// It is `None` for a damaged index, and for one of another version.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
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
        name_ends.is_sorted().then(|| Self { header, entries, names: names.into(), ..Self::default() })
    }
}
