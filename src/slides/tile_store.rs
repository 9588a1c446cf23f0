//! The encoded tiles of any number of slides, read with a bounded number of descriptors.

use std::fs::File;
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use super::info::Info;
use crate::error::{Error, Result};
use crate::storage::{self, Store};
use crate::sync::lock;

const MOST_FILES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TileKey {
    pub slide: u32,
    pub level: u16,
    pub tile: usize,
}

pub(super) struct TileStore {
    pub slides: Vec<Arc<Info>>,
    files: Mutex<LruCache<u32, Arc<File>>>,
}

impl TileStore {
    pub(super) fn new(slides: Vec<Arc<Info>>) -> Self {
        let most_files =
            NonZero::new(MOST_FILES.min(storage::descriptor_share())).unwrap_or(NonZero::<usize>::MIN);
        Self { slides, files: Mutex::new(LruCache::new(most_files)) }
    }

    fn file(&self, slide: u32) -> Result<Arc<File>> {
        if let Some(file) = lock(&self.files).get(&slide) {
            return Ok(file.clone());
        }
        let path = &self.slides[slide as usize].path;
        let file = Arc::new(File::open(path).map_err(|e| Error::io(path, e))?);
        lock(&self.files).put(slide, file.clone());
        Ok(file)
    }
}

impl Store for TileStore {
    type Key = TileKey;
    type Item = Vec<u8>;

    fn read(&self, key: TileKey) -> Result<Vec<u8>> {
        let info = &self.slides[key.slide as usize];
        let tiles = info.tiles[usize::from(key.level)].as_ref().expect("only a direct level has tile keys");
        tiles.read(&*self.file(key.slide)?, key.tile).map_err(|e| Error::io(&info.path, e))
    }

    fn bytes(tile: &Vec<u8>) -> usize {
        tile.len()
    }
}
