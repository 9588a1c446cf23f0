//! The bag reader from its flags.

use anyhow::{Result, ensure};
use tch_feed::bags::{BagReader, BagSet};
use tch_feed::slides::Cohort;

use super::patches::class_names;
use crate::arguments::Bags;
use crate::context::Context;
use crate::with::With;

impl Bags {
    pub fn reader(&self, context: &Context) -> Result<BagReader> {
        ensure!(context.flags.split.is_none(), "bags have no splits; give --labels a table of just one");
        let mut set = BagSet::folder(&self.path)?;
        if let Some(table) = &self.labels {
            let cohort = Cohort::new(table)
                .exact_patients(self.exact_patients)
                .on_error(context.on_error())
                .with(self.label_column.as_ref(), Cohort::label_column)
                .with(class_names(self.classes.as_deref())?.as_deref(), Cohort::classes);
            set = set.with_cohort(&cohort)?;
        }
        Ok(BagReader::new(set, context.phase())
            .with(self.sample, BagReader::sample)
            .padded(self.padded)
            .kind(context.flags.dtype.kind()))
    }
}
