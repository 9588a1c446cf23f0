//! The bag reader from its flags.

use anyhow::Result;
use tch_feed::bags::{BagReader, BagSet};
use tch_feed::slides::Cohort;

use super::patches::{class_names, with_split};
use crate::arguments::Bags;
use crate::context::Context;
use crate::with::With;

impl Bags {
    pub fn set(&self, context: &Context) -> Result<BagSet> {
        let mut set = BagSet::folder(&self.path)?;
        let cohort = with_split(
            Cohort::new(self.labels.clone().unwrap_or_default()),
            self.splits.as_deref(),
            context,
        )?;
        if self.labels.is_some() {
            let cohort = cohort
                .exact_patients(self.exact_patients)
                .allow_shared_patients(self.allow_shared_patients)
                .on_error(context.on_error())
                .label_columns(&self.label_column)
                .with(self.targets, Cohort::targets)
                .with(class_names(self.classes.as_deref())?.as_deref(), Cohort::classes);
            set = set.with_cohort(&cohort)?;
        }
        if let Some(ids) = context.fold(|count, seed| set.folds(count, seed))? {
            set = set.subset(&ids)?;
        }
        Ok(if self.patient_bags { set.by_patient()? } else { set })
    }

    pub fn reader(&self, set: BagSet, context: &Context) -> BagReader {
        BagReader::new(set, context.phase())
            .with(self.sample, BagReader::sample)
            .padded(self.padded)
            .kind(context.flags.dtype.kind())
    }
}
