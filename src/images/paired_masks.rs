//! A mask for each sample of a set.

use std::path::PathBuf;
use std::sync::Arc;

use super::store::ImageStore;
use crate::error::{Error, Result};
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::storage::Store;

#[derive(Clone)]
pub(super) struct PairedMasks {
    pub store: Arc<dyn ImageStore>,
    /// Where they were looked for.
    pub origin: PathBuf,
    /// For each sample, its mask in the store.
    pub indices: Arc<[Option<usize>]>,
    pub ignore: i32,
    /// What each id from 0 up becomes. Those past its end stay.
    pub new_ids: Arc<[i32]>,
}

impl PairedMasks {
    pub(super) fn subset(&self, ids: &[usize]) -> Self {
        Self { indices: ids.iter().map(|&id| self.indices[id]).collect(), ..self.clone() }
    }

    pub(super) fn path(&self, id: usize) -> Option<PathBuf> {
        self.indices[id].map(|index| self.store.path(index))
    }

    pub(super) fn missing(&self) -> Error {
        Error::data(format!("the image has no mask in {}", self.origin.display()))
    }

    pub(super) fn describe(&self) -> String {
        let files = self
            .indices
            .iter()
            .flatten()
            .fold(Digest::default(), |digest, &index| self.store.digest(digest, index));
        format!("{} ignore {}", files.bytes(bytemuck::cast_slice(&self.new_ids)), self.ignore)
    }
}

impl Store for PairedMasks {
    type Key = usize;
    type Item = ImageData;

    fn read(&self, id: usize) -> Result<ImageData> {
        self.store.read(self.indices[id].ok_or_else(|| self.missing())?)
    }

    fn bytes(mask: &ImageData) -> usize {
        mask.len()
    }
}
