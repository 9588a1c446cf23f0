//! Stands for `parquet/` in a build without it.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::images::layout::TableSettings;
use crate::images::set::ImageSet;

pub(super) fn read(origin: &Path, _: &[PathBuf], _: &TableSettings) -> Result<ImageSet> {
    Err(Error::settings("reading Parquet needs tch-feed's feature parquet, which this build lacks")
        .at(origin))
}
