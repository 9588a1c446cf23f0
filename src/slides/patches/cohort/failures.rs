//! The slides that a cohort went on without.

use std::path::Path;

use crate::error::Result;
use crate::slides::patches::set::PatchSet;
use crate::stats::Skip;
use crate::storage;
use crate::table::as_text;

pub(crate) const FAILURES_HEADER: [&str; 2] = ["slide", "cause"];

impl PatchSet {
    /// The slides that a [`Cohort`](super::Cohort) skipped, each with the cause.
    pub fn failed_slides(&self) -> Vec<Skip> {
        self.details.iter().filter_map(|details| details.failure.clone()).collect()
    }

    /// Writes them as a table of `slide,cause`, atomically.
    pub fn save_failed_slides(&self, path: impl AsRef<Path>) -> Result<()> {
        save_failures(&self.failed_slides(), path.as_ref())
    }
}

pub(crate) fn save_failures(failures: &[Skip], path: &Path) -> Result<()> {
    storage::write(path, |out| {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(FAILURES_HEADER)?;
        for failure in failures {
            let slide = failure.path.clone().unwrap_or_default();
            writer.write_record([as_text(&slide.to_string_lossy()), as_text(&failure.message)])?;
        }
        writer.flush()
    })
}
