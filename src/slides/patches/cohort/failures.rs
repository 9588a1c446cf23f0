//! The slides that a cohort went on without.

use std::path::Path;

use crate::error::Result;
use crate::slides::patches::set::PatchSet;
use crate::stats::Skip;
use crate::table::{NewTable, as_text};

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
    let [slide, cause] = FAILURES_HEADER;
    let mut table = NewTable::new(failures.iter());
    table.add(slide, |failure| as_text(&failure.path.clone().unwrap_or_default().to_string_lossy()));
    table.add(cause, |failure| as_text(&failure.message));
    table.save(path)
}
