//! Where a set's images are kept.

use std::path::PathBuf;

use crate::error::Result;
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::pixels::decode::LARGEST_FILE;
use crate::storage::{self, Names};

/// The endings of files that a folder's listing takes. The last few are formats that we cannot
/// decode, listed so that they are reported and not silently left out.
pub(crate) const EXTENSIONS: [&str; 19] = [
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "bmp", "gif", "ppm", "pgm", "pbm", "pnm",
    "avif", "heic", "heif", "jxl", "jp2",
];

pub(super) trait ImageStore: Send + Sync {
    fn read(&self, index: usize) -> Result<ImageData>;

    /// The image's file, or what stands for it in messages.
    fn path(&self, index: usize) -> PathBuf;

    /// Takes in what tells this image from others, wherever the store is moved to.
    fn digest(&self, digest: Digest, index: usize) -> Digest;

    /// Whether a read never waits, so that fetching ahead would gain nothing.
    fn is_in_memory(&self) -> bool {
        false
    }
}

/// Loose files.
pub(super) struct Files {
    /// Where relative paths start.
    root: PathBuf,
    paths: Names,
}

impl Files {
    pub(super) fn new(root: impl Into<PathBuf>, mut paths: Names) -> Self {
        paths.shrink_to_fit();
        Self { root: root.into(), paths }
    }
}

impl ImageStore for Files {
    fn read(&self, index: usize) -> Result<ImageData> {
        Ok(ImageData::Encoded(storage::read(&self.path(index), LARGEST_FILE)?.into()))
    }

    fn path(&self, index: usize) -> PathBuf {
        self.root.join(self.paths.get(index))
    }

    fn digest(&self, digest: Digest, index: usize) -> Digest {
        digest.file_name(self.paths.get(index))
    }
}
