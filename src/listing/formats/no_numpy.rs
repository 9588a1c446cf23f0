//! Stands for `numpy.rs` in a build without it.

use std::path::Path;

use crate::error::{Error, Result};
use crate::listing::splits::files::Wanted;
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;

pub(crate) fn read_among(folder: &Path, _: Wanted, tables: &TableSettings) -> Result<ImageSet> {
    read(folder, tables)
}

pub(crate) fn read(images: &Path, _: &TableSettings) -> Result<ImageSet> {
    Err(Error::settings("reading NumPy arrays needs tch-feed's feature numpy, which this build lacks")
        .at(images))
}
