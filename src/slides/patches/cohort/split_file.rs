//! CLAM's files of splits, which name the slides or patients for training, validation and testing.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::listed::ListedSlide;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::listing::splits::names::role_of;
use crate::slides::file::name_of;
use crate::slides::patches::table::open_table;

const SPLITS: &[&str] = &["train", "val", "test"];

/// Removes the slides that are not of the wanted split, and gives them.
pub(super) fn keep_split(
    slides: &mut Vec<ListedSlide>,
    file: &Path,
    wanted: &str,
    allows_shared_patients: bool,
) -> Result<Vec<ListedSlide>> {
    let is_wanted = |split: &str| {
        split.eq_ignore_ascii_case(wanted) || (role_of(split).is_some() && role_of(split) == role_of(wanted))
    };
    let position_of: HashMap<_, _> =
        slides.iter().enumerate().map(|(position, slide)| (slide.name.clone(), position)).collect();
    let mut slides_of = HashMap::<&str, Vec<usize>>::new();
    for (position, slide) in slides.iter().enumerate() {
        if let Some(patient) = &slide.patient {
            slides_of.entry(patient).or_default().push(position);
        }
    }
    let mut split_of = HashMap::new();
    for (name, split, line) in read(file)? {
        let fault = |cause: String| Error::data(cause).at(file).on_line(line);
        // pandas writes a number as 7.0 in a column that has gaps.
        let spellings = [name.as_str(), name.strip_suffix(".0").unwrap_or(&name)];
        let slide = spellings.iter().find_map(|name| position_of.get(name_of(name.as_ref())));
        let patients_slides = || spellings.iter().find_map(|name| slides_of.get(name)).map(Vec::as_slice);
        let positions = slide.map(std::slice::from_ref).or_else(patients_slides);
        for &position in
            positions.ok_or_else(|| fault(format!("the cohort has no slide or patient {name:?}")))?
        {
            if let Some(other) = split_of.insert(position, split.clone()).filter(|other| *other != split) {
                return Err(fault(format!("{name:?} is in {other} and in {split}")));
            }
        }
    }
    let is_kept = |position: usize| split_of.get(&position).is_some_and(|split| is_wanted(split));
    if !(0..slides.len()).any(is_kept) {
        let splits: BTreeSet<_> = split_of.values().collect();
        return Err(
            Error::data(format!("it has no slide for the split {wanted}, but only for {splits:?}")).at(file)
        );
    }
    let patients = |kept: bool| -> BTreeSet<&String> {
        split_of
            .keys()
            .filter(|&&position| is_kept(position) == kept)
            .filter_map(|&position| slides[position].patient.as_ref())
            .collect()
    };
    if !allows_shared_patients && let Some(patient) = patients(true).intersection(&patients(false)).next() {
        let cause = format!(
            "patients of the split {wanted}, such as {patient:?}, are in another too, so scores would be too good"
        );
        let cure = message!("split by patient, or if this is meant, {}", Setting::AllowSharedPatients.set());
        return Err(Error::data(cause).at(file).hint(cure));
    }
    let mut positions = 0..;
    Ok(slides.extract_if(.., |_| !positions.next().is_some_and(is_kept)).collect())
}

/// Each slide with its split and its line. `splits_0.csv` has a column of names for each split, and `splits_0_bool.csv`
/// a row for each slide.
fn read(file: &Path) -> Result<Vec<(String, String, u64)>> {
    let mut table = open_table(file, &[SPLITS])?;
    let columns: Vec<_> = table
        .header()
        .iter()
        .cloned()
        .enumerate()
        .filter(|(_, name)| role_of(name.trim()).is_some())
        .collect();
    let mut entries = Vec::new();
    while let Some(row) = table.next()? {
        for (column, split) in &columns {
            let name = match &*row.optional(*column).to_lowercase() {
                "" | "false" => continue,
                "true" => row.text(0)?,
                _ => row.optional(*column),
            };
            entries.push((name.into(), split.trim().into(), row.line));
        }
    }
    Ok(entries)
}
