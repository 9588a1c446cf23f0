//! Stands for `numpy.rs` in a build without it.

use std::path::Path;

use super::choice::Wanted;
use crate::error::{Error, Result};
use crate::images::layout::TableSettings;
use crate::images::set::ImageSet;

pub(super) fn read_among(folder: &Path, _: Wanted, tables: &TableSettings) -> Result<ImageSet> {
    read(folder, tables)
}

pub(super) fn read(images: &Path, _: &TableSettings) -> Result<ImageSet> {
    Err(Error::settings("reading NumPy arrays needs tch-feed's feature numpy, which this build lacks")
        .at(images))
}
