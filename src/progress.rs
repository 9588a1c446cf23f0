//! The progress bar, which is drawn on standard error and only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) fn bar(shown: bool, batches: Option<usize>) -> ProgressBar {
    let (bar, template) = match batches {
        _ if !shown => return ProgressBar::hidden(),
        Some(batches) => (ProgressBar::new(batches as u64), "{wide_bar} {pos}/{len} batches, {eta} left"),
        None => (ProgressBar::new_spinner(), "{spinner} {pos} batches"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
