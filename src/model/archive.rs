//! What a model's file holds, read without libtorch. Every format is a zip file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use zip::ZipArchive;

use crate::order::Digest;
use crate::storage;

const LARGEST_TEXT: u64 = 256 << 20;

pub(super) struct Archive(ZipArchive<File>);

impl Archive {
    pub(super) fn open(path: &Path) -> Option<Self> {
        ZipArchive::new(storage::open(path).ok()?.0).ok().map(Self)
    }

    fn names(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.0.file_names().flatten().filter(|name| is_wanted(name)).map(String::from).collect()
    }

    pub(super) fn is_package(&self) -> bool {
        !self.names(|name| name.contains("data/aotinductor/")).is_empty()
    }

    pub(super) fn is_exported_program(&self) -> bool {
        !self
            .names(|name| {
                name.ends_with("models/model.json") || name.ends_with("serialized_exported_program.json")
            })
            .is_empty()
    }

    /// Of the checksums that the zip file has of its code and weights.
    pub(super) fn digest(&self) -> Option<u64> {
        let mut checksums = Vec::new();
        for index in 0..self.0.len() {
            let entry = self.0.by_index_data(index).ok()?;
            // These differ each time that one model is saved.
            let is_incidental =
                [&b"serialization_id"[..], b".debug_pkl"].iter().any(|end| entry.name_raw().ends_with(end));
            if !is_incidental {
                checksums.push(u64::from(entry.crc32()));
            }
        }
        Some(Digest::of(checksums).value())
    }

    /// The texts whose names hold `folder` and end in `ending`.
    pub(super) fn texts(&mut self, folder: &str, ending: &str) -> Vec<String> {
        let names = self.names(|name| name.contains(folder) && name.ends_with(ending));
        let read = |name: String| {
            let mut text = String::new();
            self.0.by_name(&name).ok()?.take(LARGEST_TEXT).read_to_string(&mut text).ok()?;
            Some(text)
        };
        names.into_iter().filter_map(read).collect()
    }
}
