//! Numbering a split as its training split is numbered.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::cure::{Setting, message};
use crate::error::Result;
use crate::logging::notice;
use crate::set::ImageSet;
use crate::table::normalised;

const NUMBERED_ALONE: &str = "if it was saved while this split was numbered by its own classes, set Listing::number_alone to resume it";

/// Where a training split is, and its class names. It has none if its labels are numbers.
pub(crate) struct Training {
    pub path: PathBuf,
    pub names: Vec<String>,
}

fn are_numerals(names: &[String]) -> bool {
    !names.is_empty() && names.iter().all(|name| name.parse::<u32>().is_ok())
}

/// For a set whose classes have names. It takes the training split's classes, and then any that only it has. It
/// keeps its own numbers if the two have no class in common, as in few-shot learning.
pub(crate) fn number_as_training(
    mut set: ImageSet,
    training: impl FnOnce() -> Result<Option<Training>>,
) -> Result<ImageSet> {
    if !set.columns.labels.are_sorted {
        return Ok(set);
    }
    let Training { path, mut names } = match training() {
        Ok(Some(training)) => training,
        Ok(None) => return Ok(set),
        Err(error) => {
            let why = message!(
                "{}: its classes cannot be numbered as the training split's, which cannot be read \
                 ({error}); give the classes with {}",
                set.origin.display(),
                Setting::Classes
            );
            set.findings.not_classes.get_or_insert(why);
            return Ok(set);
        }
    };
    if names.is_empty() && are_numerals(set.classes()) && set.is_labelled() {
        set.findings.earlier_numbering = Some(NUMBERED_ALONE);
        return set.with_first_label(0);
    }
    let known: HashSet<String> = names.iter().map(|name| normalised(name).into()).collect();
    let used: HashSet<i32> = set.columns.labels.class_numbers().iter().copied().collect();
    let own =
        (0..).zip(set.classes()).filter(|(label, _)| used.contains(label)).map(|(_, name)| name.clone());
    let (shared, extra): (Vec<_>, Vec<_>) = own.partition(|name| known.contains(&*normalised(name)));
    if shared.is_empty() || (set.findings.not_classes.is_some() && !extra.is_empty()) {
        return Ok(set);
    }
    set.findings.shared_with_training = Some((path.clone(), shared.len()));
    let origin = set.origin.display();
    if let Some(first) = extra.first() {
        notice!(
            "{origin}: {} of its classes are not in {}, such as {first:?}, and come last",
            extra.len(),
            path.display()
        );
    }
    names.extend(extra);
    if names == set.classes() {
        return Ok(set);
    }
    notice!("{origin}: its classes are numbered as those of {} are", path.display());
    let mut set = set.with_classes(&names)?;
    set.labels_mut().are_sorted = true;
    set.findings.earlier_numbering = Some(NUMBERED_ALONE);
    Ok(set)
}

/// For a set whose labels are numbers. If the training split's folders are named by those numbers, each label
/// becomes the class of its folder.
pub(crate) fn number_as_training_folders(set: ImageSet, folders: &[String]) -> ImageSet {
    if !are_numerals(folders) {
        return set;
    }
    // A label that names no folder shows that the labels are positions among the folders already.
    let Ok(mut numbered) = set.clone().with_classes(folders) else { return set };
    numbered.labels_mut().are_sorted = true;
    numbered.findings.earlier_numbering = Some(NUMBERED_ALONE);
    numbered
}
