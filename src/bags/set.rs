//! A list of feature files, with their slides' labels and patients.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::logging::warning;
use crate::order::{Split, check_subset};
use crate::set::columns::{Column, Columns, Labels};
use crate::slides::Cohort;
use crate::slides::file::{FilesByName, files_under};
use crate::slides::patches::{check_patients, folds_by_patient, patients_of, split_by_patient};
use crate::storage;
use crate::table::Targets;

/// Feature files, with optional labels and patients. A bag's id is its position here.
///
/// See the [example of the module](crate::bags).
#[derive(Clone)]
pub struct BagSet {
    files: Vec<PathBuf>,
    /// For each bag of a patient, the files of the slides after the first.
    further_files: Vec<Vec<PathBuf>>,
    pub(super) columns: Columns,
    patients: Vec<Option<String>>,
}

impl BagSet {
    /// The `.h5` files under a folder in sorted order, or if it has none its `.pt` files, or the one file given.
    pub fn folder(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !path.is_dir() {
            return storage::open(path).and_then(|_| Self::from_files([path]));
        }
        let mut files = files_under(path, &["h5", "hdf5"])?;
        if files.is_empty() {
            files = files_under(path, &["pt"])?;
        }
        if files.is_empty() {
            return Err(Error::data("the folder has no .h5 or .pt files").at(path));
        }
        Self::from_files(files)
    }

    /// These files, in this order.
    pub fn from_files(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let files: Vec<PathBuf> = files.into_iter().map(|file| file.as_ref().into()).collect();
        require!(!files.is_empty(), "a set of bags needs at least one file");
        storage::note_listed(&files);
        Ok(Self {
            patients: vec![None; files.len()],
            further_files: vec![Vec::new(); files.len()],
            columns: Columns::new(Labels::none(files.len())),
            files,
        })
    }

    /// Takes labels and patients from a cohort's table, in which each file's stem names a slide. Files with no row
    /// are left out, with a warning. A row with no file comes last, and is a bad sample. One with no label is an error, unless the
    /// cohort skips those.
    pub fn with_cohort(self, cohort: &Cohort) -> Result<Self> {
        let rows = cohort.rows()?;
        let table = cohort.path.display();
        require!(
            self.columns.all().len() == 1 && self.further_files.iter().all(Vec::is_empty),
            "a cohort chooses the bags, so give it before any column, and before joining sets"
        );
        let mut columns = Columns::new(rows.labels?);
        if let Some(names) = &cohort.classes {
            columns.renumber(names, "slides").map_err(|e| e.at(&cohort.path))?;
        }
        let by_name = FilesByName::new(self.files.clone());
        let mut row_of = HashMap::new();
        let mut absent = Vec::new();
        for (row, member) in rows.slides.iter().enumerate() {
            if let Some(fault) = &member.label_fault {
                if !cohort.skips_errors {
                    return Err(fault
                        .duplicate()
                        .hint(message!("{} to go on without it", Setting::SkipErrors.set())));
                }
                warning!("skipped {fault}");
                continue;
            }
            let whole_name = member.path.file_name().unwrap_or_default();
            let Some(file) = by_name.get(&[&member.name, whole_name]).map_err(|e| e.at(&cohort.path))? else {
                absent.push((self.expected_file(&member.name), row));
                continue;
            };
            if row_of.insert(file, row).is_some() {
                return Err(
                    Error::data(format!("two of its slides are called {:?}", member.name)).at(&cohort.path)
                );
            }
        }
        if row_of.is_empty() {
            let example = self.files[0].file_name().unwrap_or_default();
            let message = format!(
                "none of its slides, such as {:?}, has a feature file, such as {example:?}",
                rows.slides[0].name
            );
            return Err(Error::data(message).at(&cohort.path));
        }
        let of_other_splits: HashSet<_> = rows.left_out.iter().map(|slide| slide.name.as_os_str()).collect();
        let is_unlisted = |file: &&PathBuf| {
            !row_of.contains_key(file.as_path())
                && !of_other_splits.contains(file.file_stem().unwrap_or_default())
        };
        if let Some(first) = self.files.iter().find(is_unlisted) {
            let count = self.files.iter().filter(is_unlisted).count();
            warning!(
                "{table}: {count} feature files have no row or no label, and are left out; the first is {}",
                first.display()
            );
        }
        let listed = self.files.iter().filter_map(|file| Some((file.clone(), *row_of.get(file.as_path())?)));
        let (files, own_rows): (Vec<_>, Vec<_>) = listed.chain(absent).unzip();
        let patients = own_rows.iter().map(|&row| rows.slides[row].patient.clone()).collect();
        let places: Vec<_> = own_rows.iter().map(|&row| rows.slides[row].label).collect();
        Ok(Self {
            further_files: vec![Vec::new(); files.len()],
            files,
            columns: columns.subset(&places),
            patients,
        })
    }

    fn expected_file(&self, slide: &OsStr) -> PathBuf {
        let mut name = slide.to_owned();
        name.push(".");
        name.push(self.files[0].extension().unwrap_or("h5".as_ref()));
        self.files[0].with_file_name(name)
    }

    /// As [`ImageSet::with`](crate::images::ImageSet::with), for columns that need no pixels.
    pub fn with(mut self, name: &str, column: Column) -> Result<Self> {
        require!(!column.kind().moves_with_pixels(), "a bag has no pixels for {name} to follow");
        require!(name != "offsets", "a column cannot be called {name:?}, since a batch has that already");
        self.columns.insert(name, column)?;
        Ok(self)
    }

    /// The number of bags, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.files.len()
    }

    /// Each bag's file. That of a [patient's bag](Self::by_patient) is the first of its files.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub(super) fn files_of(&self, id: usize) -> impl Iterator<Item = &PathBuf> {
        [&self.files[id]].into_iter().chain(&self.further_files[id])
    }

    /// One bag for each patient, with the patches of all their slides in the set's order. Further columns are those of the
    /// first slide. Fails unless each bag has a patient, and a patient's slides have one label.
    pub fn by_patient(&self) -> Result<Self> {
        let labels = &self.columns.labels;
        let mut number_of = HashMap::new();
        let mut members = Vec::<Vec<usize>>::new();
        for (id, patient) in patients_of(self.files_and_patients())?.into_iter().enumerate() {
            let number = *number_of.entry(patient).or_insert(members.len());
            members.resize_with(number_of.len(), Vec::new);
            members[number].push(id);
            let first = members[number][0];
            if labels.class(id) != labels.class(first) || labels.vector(id) != labels.vector(first) {
                let cause = format!(
                    "its label is not that of {}, which is of the patient {patient:?} too",
                    self.files[first].display()
                );
                return Err(Error::data(cause).at(&self.files[id]));
            }
        }
        let mut joined = self.subset(&Vec::from_iter(members.iter().map(|ids| ids[0])))?;
        for (files, ids) in joined.further_files.iter_mut().zip(&members) {
            files.extend(ids[1..].iter().flat_map(|&id| self.files_of(id)).cloned());
        }
        Ok(joined)
    }

    /// What its labels are.
    pub fn targets(&self) -> Targets {
        self.columns.labels.targets()
    }

    /// Each bag's class, or -1 for all if the labels are not classes.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        (0..self.len()).map(|id| self.columns.labels.class(id))
    }

    /// The names of the classes, by number. It is empty unless the labels were names.
    pub fn classes(&self) -> &[String] {
        self.columns.labels.names()
    }

    /// The number of classes: that of the names, or else the largest label plus one.
    pub fn class_count(&self) -> usize {
        self.columns.labels.class_count
    }

    /// A bag's patient, if a cohort's table gave one.
    pub fn patient(&self, id: usize) -> Option<&str> {
        self.patients.get(id)?.as_deref()
    }

    /// [`Split::by_group`] with patients as the groups. Fails unless each bag has one, and if a side is left with a
    /// single class. [`folds`](Self::folds) keeps the classes' shares.
    pub fn split_by_patient(&self, fraction: f64, seed: u64) -> Result<Split> {
        split_by_patient(self.files_and_patients(), &self.columns.labels, fraction, seed)
    }

    /// [`Split::folds`] of its bags by their classes or events, with each patient in one fold.
    pub fn folds(&self, count: usize, seed: u64) -> Result<Vec<Split>> {
        folds_by_patient(self.files_and_patients(), &self.columns.labels, count, seed)
    }

    fn files_and_patients(&self) -> impl Iterator<Item = (&Path, Option<&str>)> {
        (0..self.len()).map(|id| (self.files[id].as_path(), self.patient(id)))
    }

    /// As [`ImageSet::concat`](crate::images::ImageSet::concat). Patients of one name are one person.
    pub fn concat(sets: impl IntoIterator<Item = Self>) -> Result<Self> {
        Self::join(sets.into_iter().collect(), None)
    }

    /// As [`ImageSet::mixture`](crate::images::ImageSet::mixture).
    pub fn mixture(sets: impl IntoIterator<Item = (Self, f64)>) -> Result<Self> {
        let (sets, shares) = sets.into_iter().unzip();
        Self::join(sets, Some(shares))
    }

    fn join(sets: Vec<Self>, shares: Option<Vec<f64>>) -> Result<Self> {
        check_patients(sets.iter().map(Self::files_and_patients))?;
        Ok(Self {
            columns: Columns::join_numbered(sets.iter().map(|set| &set.columns), shares)?,
            files: sets.iter().flat_map(|set| set.files.clone()).collect(),
            further_files: sets.iter().flat_map(|set| set.further_files.clone()).collect(),
            patients: sets.into_iter().flat_map(|set| set.patients).collect(),
        })
    }

    /// The bags at `ids`, numbered again from 0, with the same classes.
    pub fn subset(&self, ids: &[usize]) -> Result<Self> {
        check_subset(ids, self.len())?;
        Ok(Self {
            files: ids.iter().map(|&id| self.files[id].clone()).collect(),
            further_files: ids.iter().map(|&id| self.further_files[id].clone()).collect(),
            columns: self.columns.subset(ids),
            patients: ids.iter().map(|&id| self.patients[id].clone()).collect(),
        })
    }
}

impl fmt::Debug for BagSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BagSet({} bags of {} classes)", self.len(), self.class_count())
    }
}
