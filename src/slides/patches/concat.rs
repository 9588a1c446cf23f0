//! Several sets of patches as one: end to end, or mixed in given shares.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::cohort::check_patients;
use super::set::{PatchSet, SlideDetails};
use crate::error::{Result, require};
use crate::set::columns::Columns;

impl PatchSet {
    /// As [`ImageSet::concat`](crate::images::ImageSet::concat). Masks must have the same classes in all sets.
    ///
    /// The slides are numbered anew, and a file that several sets have is one slide. Patients of one name are one person.
    pub fn concat(sets: impl IntoIterator<Item = Self>) -> Result<Self> {
        Self::join(sets.into_iter().collect(), None)
    }

    /// As [`ImageSet::mixture`](crate::images::ImageSet::mixture). It cannot be saved or extracted.
    pub fn mixture(sets: impl IntoIterator<Item = (Self, f64)>) -> Result<Self> {
        let (sets, shares) = sets.into_iter().unzip();
        Self::join(sets, Some(shares))
    }

    fn join(sets: Vec<Self>, shares: Option<Vec<f64>>) -> Result<Self> {
        let columns = Columns::join_numbered(sets.iter().map(|set| &set.columns), shares)?;
        check_patients(
            sets.iter().map(|set| (0..set.slides.len()).map(|slide| set.file_and_patient(slide))),
        )?;
        let mut joined = Self { columns, is_subset: sets.iter().any(|set| set.is_subset), ..Self::default() };
        let mut known = HashMap::new();
        for set in &sets {
            let numbers = joined.add_slides(set, &mut known)?;
            let first_origin = joined.origins.len() as u32;
            joined.origins.extend_from_slice(&set.origins);
            for mut entry in set.entries.iter().copied() {
                entry.slide = numbers[entry.slide as usize];
                entry.source = entry.source.map(|(origin, line)| (first_origin + origin, line));
                Arc::make_mut(&mut joined.entries).push(entry);
            }
        }
        Ok(joined)
    }

    /// Gives the new number of each of the set's slides. `known` has the number of each file so far.
    fn add_slides(&mut self, set: &Self, known: &mut HashMap<PathBuf, usize>) -> Result<Vec<u32>> {
        let earlier_patches = self.ids_by_slide();
        let mut numbers = Vec::new();
        for ((path, details), patches) in set.slides.iter().zip(&set.details).zip(set.ids_by_slide()) {
            let number = *known.entry(path.canonicalize().unwrap_or(path.clone())).or_insert_with(|| {
                self.slides.push(path.clone());
                self.details.push(details.clone());
                self.slides.len() - 1
            });
            let own = &mut self.details[number];
            let patient = own.patient.clone().or(details.patient.clone());
            // A subset keeps all slides, but what it says of one counts only if it has patches there.
            if !patches.is_empty() {
                if earlier_patches.get(number).is_none_or(Vec::is_empty) {
                    *own = details.clone();
                }
                own.merge(details).map_err(|e| e.at(path))?;
            }
            own.patient = patient;
            numbers.push(number as u32);
        }
        Ok(numbers)
    }
}

impl SlideDetails {
    /// Takes in what another set with patches of this slide says of it.
    fn merge(&mut self, other: &Self) -> Result<()> {
        require!(self.mpp == other.mpp, "the sets do not give this slide the same mpp; give it one in both");
        let [tissue, other_tissue] = [&self.tissue, &other.tissue].map(|map| map.as_ref().map(Arc::as_ptr));
        self.is_chosen_twice |= other.is_chosen_twice
            || tissue != other_tissue
            || self.regions.digest().value() != other.regions.digest().value();
        self.is_scale_meant &= other.is_scale_meant;
        if self.regions.path().as_os_str().is_empty() {
            self.regions = other.regions.clone();
        }
        Ok(())
    }
}
