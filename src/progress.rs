//! The progress bar, which is drawn on standard error and only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) fn bar(shown: bool, steps: Option<usize>, unit: &'static str) -> ProgressBar {
    let (bar, template) = match steps {
        _ if !shown => return ProgressBar::hidden(),
        Some(steps) => (ProgressBar::new(steps as u64), "{wide_bar} {pos}/{len} {msg}, {eta} left"),
        None => (ProgressBar::new_spinner(), "{spinner} {pos} {msg}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_message(unit)
        .with_finish(ProgressFinish::AndClear)
}
