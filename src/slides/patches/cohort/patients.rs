//! Splits that keep each patient on one side.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::error::{Error, Result, bad_data};
use crate::order::Split;
use crate::slides::patches::set::PatchSet;

impl PatchSet {
    /// The patient of the slide at that position, if a cohort's table gave one.
    pub fn slide_patient(&self, slide: usize) -> Option<&str> {
        self.details.get(slide)?.patient.as_deref()
    }

    /// [`Split::by_group`] with patients as the groups. Fails unless each slide with patches has one.
    pub fn split_by_patient(&self, fraction: f64, seed: u64) -> Result<Split> {
        split_by_patient(self.patches().map(|patch| self.file_and_patient(patch.slide)), fraction, seed)
    }

    pub(crate) fn file_and_patient(&self, slide: usize) -> (&Path, Option<&str>) {
        (&self.slides[slide], self.slide_patient(slide))
    }
}

/// Fails if joining these sets, each given as its files with their patients, could put one person on both sides of a split.
pub(crate) fn check_patients<'a>(
    sets: impl Iterator<Item = impl Iterator<Item = (&'a Path, Option<&'a str>)>>,
) -> Result<()> {
    let mut patient_of = HashMap::new();
    let mut earlier = HashMap::<String, HashSet<&str>>::new();
    for set in sets {
        let named: Vec<_> = set.filter_map(|(file, patient)| Some((file, patient?))).collect();
        for &(file, name) in &named {
            let first = *patient_of.entry(file.canonicalize().unwrap_or(file.into())).or_insert(name);
            if first != name {
                return Err(Error::data(format!(
                    "its patient is {first:?} in one set and {name:?} in another"
                ))
                .at(file));
            }
            let spellings = earlier.get(&name.to_lowercase()).filter(|spellings| !spellings.contains(name));
            if let Some(other) = spellings.and_then(|spellings| spellings.iter().min()) {
                bad_data!(
                    "the patients {other:?} and {name:?} could be one person or two; spell them alike or apart"
                );
            }
        }
        for (_, name) in named {
            earlier.entry(name.to_lowercase()).or_default().insert(name);
        }
    }
    Ok(())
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
