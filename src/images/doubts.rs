//! What a set's files leave open, and the uses of it that are refused until the user has settled that.

use std::path::PathBuf;
use std::sync::Arc;

use super::layout::TableSettings;
use super::set::ImageSet;
use crate::error::{Error, Result};
use crate::loader::{OnError, Settings};
use crate::logging::warning;
use crate::order::Phase;
use crate::table::{self, SEVERAL_LABELS};

const CLASSES_ARE_MEANT: &str = "if each different one is a class, set Listing::targets to class";

/// What may be wrong with classes that the data alone gave. Numbering the classes settles all of it.
#[derive(Clone, Default)]
pub(super) struct Doubts {
    /// Whether the numbers came from sorting the names, so that a missing class shifts those after it.
    pub are_sorted: bool,
    /// Why its "classes" are probably something else, such as splits, captions or one folder called `images`.
    pub not_classes: Option<String>,
    /// The set's own names, if it was numbered by its training sibling's.
    pub own_classes: Option<Arc<[String]>>,
}

/// What was found when the set was listed, and stays true however it is numbered.
#[derive(Clone, Default)]
pub(crate) struct Findings {
    /// Whether it is the training split only because no other was asked for.
    pub(super) is_training_by_default: bool,
    /// Whether labels were looked for, and none were found.
    pub(super) lacks_labels: bool,
    /// The training split beside it, and how many of this set's classes that has too.
    pub(crate) shared_with_training: Option<(PathBuf, usize)>,
    /// What to say of images that its annotations name, and that are not there.
    pub(super) absent_images: Option<String>,
    /// How to get the numbers that an earlier release gave it, if those were others.
    pub(super) earlier_numbering: Option<&'static str>,
}

impl ImageSet {
    /// For labels that were texts in a column or in a shard's members.
    pub(super) fn doubt_inferred_classes(&mut self, tables: &TableSettings) {
        if tables.are_classes_meant || !self.is_labelled() || self.classes().is_empty() {
            return;
        }
        let captions = table::doubt_captions(self.classes(), self.len())
            .map(|why| format!("{why}; read it without labels, with Listing::unlabelled"));
        let lists = || table::doubt_word_lists(self.classes()).map(|why| format!("{why}; {SEVERAL_LABELS}"));
        let origin = self.origin.display();
        self.doubts.not_classes =
            captions.or_else(lists).map(|why| format!("{origin}: {why}, or {CLASSES_ARE_MEANT}"));
    }

    pub(super) fn require_true_classes(&self) -> Result<()> {
        self.doubts.not_classes.as_ref().map_or(Ok(()), |why| Err(Error::data(why)))
    }

    /// Fails if a loader with these settings would deliver something else than the user takes it for.
    pub(super) fn check_use(&self, has_views: bool, settings: &Settings) -> Result<()> {
        if settings.phase == Phase::Eval && self.findings.is_training_by_default {
            let error = Error::settings("it holds several splits, and this would evaluate that for training");
            return Err(error
                .at(&self.origin)
                .hint("name the one that is meant with ImageSet::split or Listing::split"));
        }
        if let Some(absent) = &self.findings.absent_images {
            if settings.on_error != OnError::Skip {
                return Err(Error::data(absent).hint("set on_error(Skip) to go on without them"));
            }
            warning!("skipped {absent}");
        }
        // Views, masks and boxes are targets of their own.
        if has_views || self.has_other_targets() {
            return Ok(());
        }
        self.require_true_classes()?;
        if settings.phase == Phase::Train && self.findings.lacks_labels {
            let columns = match &self.unread_columns[..] {
                [] => "if a column, key or array has them".into(),
                columns => format!("if one of {columns:?} has them"),
            };
            let message = format!(
                "no labels were found to train on; {columns}, name it with Listing::label_column, or else train without labels, with Listing::unlabelled"
            );
            return Err(Error::data(message).at(&self.origin));
        }
        Ok(())
    }
}
