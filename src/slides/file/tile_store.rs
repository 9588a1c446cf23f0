//! The encoded tiles of any number of slides, read with a bounded number of descriptors.

use std::sync::Arc;

use super::info::Info;
use crate::error::{Error, Result};
use crate::storage::{OpenFiles, Store};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TileKey {
    pub slide: u32,
    pub level: u16,
    /// Its position in the level, row by row.
    pub tile: usize,
}

pub(crate) struct TileStore {
    pub slides: Vec<Arc<Info>>,
    pub files: OpenFiles,
}

impl Store for TileStore {
    type Key = TileKey;
    type Item = Vec<u8>;

    fn read(&self, key: TileKey) -> Result<Vec<u8>> {
        let info = &self.slides[key.slide as usize];
        let tiles = info.tiles[usize::from(key.level)].as_ref().expect("only a direct level has tile keys");
        tiles.read(&*self.files.get(&info.path)?, key.tile).map_err(|e| Error::io(&info.path, e))
    }

    fn bytes(tile: &Vec<u8>) -> usize {
        tile.len()
    }
}
