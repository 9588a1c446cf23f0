//! Splits that keep each patient on one side.

use std::path::Path;

use crate::error::{Error, Result};
use crate::order::Split;
use crate::slides::patches::set::PatchSet;

impl PatchSet {
    /// The patient of the slide at that position, if a cohort's table gave one.
    pub fn slide_patient(&self, slide: usize) -> Option<&str> {
        self.details.get(slide)?.patient.as_deref()
    }

    /// [`Split::by_group`] with patients as the groups. Fails unless each slide with patches has one.
    pub fn split_by_patient(&self, fraction: f64, seed: u64) -> Result<Split> {
        let samples =
            self.patches().map(|patch| (self.slides[patch.slide].as_path(), self.slide_patient(patch.slide)));
        split_by_patient(samples, fraction, seed)
    }
}

/// `samples` gives each one's file, which an error names, and its patient.
pub(crate) fn split_by_patient<'a>(
    samples: impl Iterator<Item = (&'a Path, Option<&'a str>)>,
    fraction: f64,
    seed: u64,
) -> Result<Split> {
    let unknown = |file| {
        Error::data("its patient is not known").at(file).hint("give the cohort's table a column patient")
    };
    let patients = samples.map(|(file, patient)| patient.ok_or_else(|| unknown(file)));
    Split::by_group(patients.collect::<Result<Vec<_>>>()?, fraction, seed)
}
