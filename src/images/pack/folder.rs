//! The folder that is packed into, and its `pack.json` while shards are added.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::listing::formats::tar::index::FAMILY;
use crate::listing::formats::tar::indexing;
use crate::listing::formats::tar::manifest::{MANIFEST, Manifest, ShardRecord};
use crate::storage::{self, Contents, Storage, Turn};

pub(crate) struct PackFolder {
    path: PathBuf,
    pub manifest: Manifest,
    _turn: Turn,
}

impl PackFolder {
    /// Locks the folder, checks that what is in it is of this same packing, and clears what a kill left.
    pub(crate) fn claim(path: &Path, mut manifest: Manifest) -> Result<Self> {
        let file =
            fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(|e| Error::io(path, e))?;
        let Some(turn) = Turn::try_take(file) else {
            return Err(Error::settings("another process is packing into it").at(path));
        };
        // This fails on a `pack.json` of the user's own, which is then never replaced.
        let earlier = Manifest::read(path, &Storage::default())?;
        let mut tars = Contents::of(path)?.files;
        tars.retain(|file| storage::has_extension(file, &["tar"]));
        if !tars.is_empty() {
            let Some(earlier) = earlier.filter(|earlier| earlier.is_same_packing(&manifest)) else {
                let error = Error::settings("it has tar files of other data or settings");
                return Err(error.at(path).hint("pack into another folder"));
            };
            earlier.require_no_strays(&tars)?;
            manifest.contents = earlier.contents;
            manifest.columns = earlier.columns;
        }

        let folder = Self { path: path.into(), manifest, _turn: turn };
        let shards = folder.shards();
        let indexes: Vec<_> = shards.iter().map(|shard| indexing::beside(shard)).collect();
        indexes.iter().try_for_each(|index| storage::require_own(index, FAMILY))?;
        storage::remove_leftovers(shards.iter().chain(&indexes).chain([&path.join(MANIFEST)]));
        folder.save()?;
        Ok(folder)
    }

    /// All of them, whether or not they are there yet.
    pub(crate) fn shards(&self) -> Vec<PathBuf> {
        (0..self.manifest.shards).map(|number| self.path.join(Manifest::shard_name(number))).collect()
    }

    pub(crate) fn note(&mut self, number: usize, record: ShardRecord) -> Result<()> {
        let earlier = self.manifest.contents.insert(number, record);
        if earlier == Some(record) { Ok(()) } else { self.save() }
    }

    /// For a shard that is to be made again, so that a kill cannot leave the new one with the old one's record.
    pub(crate) fn forget(&mut self, number: usize) -> Result<()> {
        self.manifest.contents.remove(&number).map_or(Ok(()), |_| self.save())
    }

    /// Those in the shards so far.
    pub(crate) fn samples(&self) -> usize {
        self.manifest.contents.range(..self.manifest.shards).map(|(_, record)| record.samples).sum()
    }

    fn save(&self) -> Result<()> {
        storage::write(&self.path.join(MANIFEST), |out| {
            Ok(serde_json::to_writer_pretty(out, &self.manifest)?)
        })
    }
}
