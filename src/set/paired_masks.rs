//! A mask for each sample of a set.

use std::path::PathBuf;
use std::sync::Arc;

use super::store::ImageStore;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::pixels::mask::Mask;
use crate::storage::Store;

#[derive(Clone)]
pub(crate) struct PairedMasks {
    pub store: Arc<dyn ImageStore>,
    /// Where they were looked for.
    pub origin: PathBuf,
    /// For each sample, its mask in the store.
    pub indices: Arc<[Option<usize>]>,
    pub ignore: i32,
    /// Whether the user has said what the ignored id is, or what becomes of it.
    pub is_ignore_meant: bool,
    /// What each id from 0 up becomes. Those past its end stay.
    pub new_ids: Arc<[i32]>,
}

impl PairedMasks {
    pub(crate) fn subset(&self, ids: &[usize]) -> Self {
        Self { indices: ids.iter().map(|&id| self.indices[id]).collect(), ..self.clone() }
    }

    pub(crate) fn path(&self, id: usize) -> Option<PathBuf> {
        self.indices[id].map(|index| self.store.path(index))
    }

    pub(crate) fn missing(&self) -> Error {
        Error::data(format!("the image has no mask in {}", self.origin.display()))
    }

    /// Fails if the masks are black and white, so that the object would have the id that is ignored. It reads masks,
    /// spread over the set, until one has a class or enough have only that id.
    pub(crate) fn check_ignored_id(&self, max_pixels: usize) -> Result<()> {
        const ENOUGH: usize = 16;
        const STRIDES: usize = 64;
        let len = self.indices.len();
        // An array that is over the limit is refused when the images are checked.
        let is_too_large =
            self.store.common_size().is_some_and(|(width, height)| width.saturating_mul(height) > max_pixels);
        if self.is_ignore_meant || is_too_large {
            return Ok(());
        }
        let stride = len.div_ceil(STRIDES);
        let mut with_ignored = 0;
        for id in (0..stride).flat_map(|first| (first..len).step_by(stride)) {
            let mask = match self.read(id).and_then(|data| Mask::decode_any(&data, max_pixels)) {
                // A bad sample is named when its turn comes.
                Err(error) if error.is_skippable() => continue,
                outcome => outcome?,
            };
            if mask.ids.iter().any(|&id| id != 0 && i32::from(id) != self.ignore) {
                return Ok(());
            }
            with_ignored += usize::from(mask.ids.iter().any(|&id| id != 0));
            if with_ignored == ENOUGH {
                break;
            }
        }
        if with_ignored == 0 {
            return Ok(());
        }
        let message = message!(
            "the masks hold only 0 and {0}, which is the id that is ignored; if it is a class, give \
             it a number with {1}, such as {0}=1, and else name it with {2}",
            self.ignore,
            Setting::MaskRemap,
            Setting::MaskIgnore
        );
        Err(Error::settings(message).at(&self.origin))
    }

    pub(crate) fn describe(&self) -> String {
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
