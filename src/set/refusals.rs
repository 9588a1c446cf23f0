//! The uses of a set that are refused until the user has settled what its files leave open.

use super::ImageSet;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::loader::{OnError, Settings};
use crate::logging::warning;
use crate::order::Phase;
use crate::table::{self, several_labels};

impl ImageSet {
    /// For labels that were texts in a column or in a shard's members.
    pub(crate) fn doubt_inferred_classes(&mut self, are_classes_meant: bool) {
        if are_classes_meant || !self.is_labelled() || self.classes().is_empty() {
            return;
        }
        let captions = table::doubt_captions(self.classes(), self.len()).map(|why| {
            message!(
                "{why}; read them with {}, or read it without labels, with {}",
                Setting::Text,
                Setting::Unlabelled
            )
        });
        let lists =
            || table::doubt_word_lists(self.classes()).map(|why| message!("{why}; {}", several_labels()));
        let origin = self.origin.display();
        self.findings.not_classes = captions.or_else(lists).map(|why| {
            message!(
                "{origin}: {}, or if each different one is a class, {}",
                why,
                Setting::Targets.set_to("class")
            )
        });
    }

    pub(crate) fn require_true_classes(&self) -> Result<()> {
        self.findings.not_classes.clone().map_or(Ok(()), |why| Err(Error::data(why)))
    }

    /// Fails if its annotations name images that are not there, unless errors are skipped.
    pub(crate) fn require_no_absent_images(&self, on_error: OnError) -> Result<()> {
        match &self.findings.absent_images {
            Some(absent) if on_error != OnError::Skip => {
                Err(Error::data(absent).hint(message!("{} to go on without them", Setting::SkipErrors.set())))
            }
            _ => Ok(()),
        }
    }

    /// Fails if a loader with these settings would deliver something else than the user takes it for.
    pub(crate) fn check_use(&self, has_views: bool, settings: &Settings) -> Result<()> {
        if settings.phase == Phase::Eval && self.findings.is_training_by_default {
            let error = Error::settings("it holds several splits, and this would evaluate that for training");
            return Err(error
                .at(&self.origin)
                .hint(message!("name the one that is meant with {}", Setting::Split)));
        }
        self.require_no_absent_images(settings.on_error)?;
        if let Some(absent) = &self.findings.absent_images {
            warning!("skipped {absent}");
        }
        // Views, masks and boxes are targets of their own.
        if has_views || self.columns.labels.are_vectors() || self.columns.any_moves_with_pixels() {
            return Ok(());
        }
        self.require_true_classes()?;
        if settings.phase == Phase::Train && self.findings.lacks_labels {
            let columns = match &self.unread.names()[..] {
                [] => "if a column, key or array has them".into(),
                columns => format!("if one of {columns:?} has them"),
            };
            let message = message!(
                "no labels were found to train on; {columns}, name it with {}, or else read captions with {}, or train without labels, with {}",
                Setting::LabelColumn,
                Setting::Text,
                Setting::Unlabelled
            );
            return Err(Error::data(message).at(&self.origin));
        }
        Ok(())
    }
}
