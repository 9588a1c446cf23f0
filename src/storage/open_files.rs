//! Files that are kept open, within a share of the process's descriptors.

use std::fs::File;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use lru::LruCache;

use super::read::{descriptor_share, open};
use crate::error::Result;
use crate::sync::lock;

const MOST_FILES: usize = 64;

pub(crate) struct OpenFiles(Mutex<LruCache<PathBuf, Arc<File>>>);

impl Default for OpenFiles {
    fn default() -> Self {
        let most = NonZero::new(MOST_FILES.min(descriptor_share())).unwrap_or(NonZero::<usize>::MIN);
        Self(Mutex::new(LruCache::new(most)))
    }
}

impl OpenFiles {
    pub(crate) fn get(&self, path: &Path) -> Result<Arc<File>> {
        if let Some(file) = lock(&self.0).get(path) {
            return Ok(file.clone());
        }
        let file = Arc::new(open(path)?.0);
        lock(&self.0).put(path.into(), file.clone());
        Ok(file)
    }
}
