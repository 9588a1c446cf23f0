//! Numbering a split as its training split is numbered.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::folder::doubt_numerals;
use super::set::{Doubts, ImageSet};
use crate::error::{Error, Result};
use crate::logging::{notice, warning};
use crate::table::normalised;

/// Where a training split is, and its class names.
pub(super) struct Training {
    pub path: PathBuf,
    pub names: Vec<String>,
}

/// The training split's classes and then any that only `set` has. It is `None` if that would move no class,
/// or if the two have none in common, as in few-shot learning.
pub(super) fn other_numbering(
    set: &ImageSet,
    training: impl FnOnce() -> Result<Option<Training>>,
) -> Option<Training> {
    if !set.doubts.are_sorted || set.doubts.no_classes.is_some() {
        return None;
    }
    let origin = set.origin.display();
    let unknown = |error: &Error| {
        warning!("{origin} may be numbered unlike the training split, which cannot be read: {error}")
    };
    let mut training = training().inspect_err(unknown).ok()??;
    let known: HashSet<String> = training.names.iter().map(|name| normalised(name).into()).collect();
    let used: HashSet<i32> = set.class_numbers().iter().copied().collect();
    let own = (0..).zip(set.classes()).filter(|(label, _)| used.contains(label)).map(|(_, name)| name);
    let (shared, extra): (Vec<_>, Vec<_>) = own.partition(|name| known.contains(&*normalised(name)));
    if shared.is_empty() {
        return None;
    }
    if let Some(first) = extra.first() {
        warning!(
            "{origin}: {} of its classes are not in {}, such as {first:?}",
            extra.len(),
            training.path.display()
        );
    }
    training.names.extend(extra.into_iter().cloned());
    (training.names != set.classes()).then_some(training)
}

pub(super) fn number_as_training(
    set: ImageSet,
    training: impl FnOnce() -> Result<Option<Training>>,
) -> Result<ImageSet> {
    let Some(Training { path, names }) = other_numbering(&set, training) else { return Ok(set) };
    notice!("{}: its classes are numbered as those of {} are", set.origin.display(), path.display());
    let own_classes = Some(Arc::from(set.classes()));
    let mut set = set.with_classes(&names)?;
    let warnings = doubt_numerals(&path, &names).into_iter().collect();
    set.doubts = Doubts { are_sorted: true, warnings, no_classes: None, own_classes, ..Doubts::default() };
    Ok(set)
}
