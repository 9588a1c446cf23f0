//! Stands for `parquet/` in a build without it.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;

pub(crate) fn read(origin: &Path, _: &[PathBuf], _: &TableSettings) -> Result<ImageSet> {
    Err(Error::settings("reading Parquet needs tch-feed's feature parquet, which this build lacks")
        .at(origin))
}
