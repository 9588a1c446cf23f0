//! What a slide's feature file was made from, by which a later run knows that it is finished.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::Result;
use crate::features::reading::{FORMAT_VERSION, FeatureFile};
use crate::features::writing::NewDataset;
use crate::order::Digest;
use crate::storage::ContentId;

#[derive(Default)]
pub(super) struct Provenance {
    /// A hash of the patches and settings. From version 2 on it takes in their labels.
    pub source: Option<usize>,
    /// A hash of what decides the patches, so that the slide need not be tiled again to compare them.
    pub recipe: Option<usize>,
    /// The size and digest of the slide's file. Older files lack it.
    pub slide: Option<ContentId>,
    /// The number of patches that could not be read.
    pub skipped: usize,
}

impl Provenance {
    /// Keeps 52 bits, so that the hash is exact in a program that reads it as a float.
    pub(super) fn hash(digest: Digest) -> Option<usize> {
        Some(digest.value() as usize >> 12)
    }

    pub(super) fn read(FeatureFile { coords, .. }: &FeatureFile) -> Result<Self> {
        Ok(Self {
            source: coords.whole("tch_feed_source")?,
            recipe: coords.whole("tch_feed_recipe")?,
            slide: coords.text("tch_feed_slide")?.map(|text| text.parse()).transpose()?,
            skipped: coords.whole("tch_feed_skipped")?.unwrap_or(0),
        })
    }

    pub(super) fn write(&self, coords: &NewDataset) -> Result<()> {
        coords.set_whole("tch_feed_version", Some(FORMAT_VERSION))?;
        coords.set_whole("tch_feed_source", self.source)?;
        coords.set_whole("tch_feed_recipe", self.recipe)?;
        coords.set_text("tch_feed_slide", self.slide)?;
        coords.set_whole("tch_feed_skipped", Some(self.skipped))
    }

    /// Whether the file does not say what slide it was made from, and is older than the slide that is there now.
    pub(super) fn may_predate_the_slide(&self, file: &Path, slide: &Path) -> bool {
        let written = file.metadata().ok().map(|file| (file.mtime(), file.mtime_nsec()));
        // Unlike the time of its contents, this one is also set when a slide is moved or copied into place.
        let placed = slide.metadata().ok().map(|slide| (slide.ctime(), slide.ctime_nsec()));
        self.slide.is_none() && placed > written
    }
}
