//! The slides of a cohort, from its table or its folder.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::listed::ListedSlide;
use super::settings::Cohort;
use super::split_file::keep_split;
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::logging::{notice, warning};
use crate::set::columns::Labels;
use crate::slides::file::{FilesByName, files_under, find, find_any, is_dicom, name_of};
use crate::slides::patches::table::{SLIDE, VALUE, label_column, open_table, slide_path};
use crate::storage::{self, has_extension, parent_of};
use crate::table::{LabelColumn, PATIENT, Targets};

const TABLES: [&str; 4] = ["csv", "tsv", "txt", "tab"];
const SLIDE_IDS: &[&str] = &["slide_id", "slide_name", "image_id"];
/// What R and spreadsheets write for an empty cell.
const NOT_AVAILABLE: [&str; 5] = ["", "na", "n/a", "#n/a", "nan"];

pub(crate) struct SlideList {
    pub slides: Vec<ListedSlide>,
    /// Those that are not of the split that was asked for.
    pub left_out: Vec<ListedSlide>,
    /// An error is kept rather than returned, because extraction and annotated cohorts do not need these labels.
    pub labels: Result<Labels>,
}

impl Cohort {
    /// Whether a file is a cohort's table, and not one of patches, which has the columns `x` and `y`.
    pub fn is_table(path: impl AsRef<Path>) -> bool {
        let has_any_of = |names: &[&str]| open_table(path.as_ref(), &[names]).is_ok();
        has_extension(path.as_ref(), &TABLES)
            && !has_any_of(&["x", "y"])
            && has_any_of(&[SLIDE, SLIDE_IDS].concat())
    }

    /// The rows of the table, with each slide's path as it is written.
    pub(crate) fn rows(&self) -> Result<SlideList> {
        let mut table = open_table(&self.path, &[&[SLIDE, SLIDE_IDS].concat()])?;
        let slide = table.column(SLIDE)?.or(table.column(SLIDE_IDS)?).expect("the header has it");
        let mpp = table.column(&["mpp", "slide_mpp"])?;
        let patient = table.column(PATIENT)?;
        let annotations = table.column(&["annotations", "annotation"])?;
        let tissue_mask = table.column(&["tissue_mask"])?;
        let mut label_columns = Vec::new();
        for position in 0..self.label_columns.len().max(1) {
            label_columns.extend(label_column(&table, self.label_columns.get(position).map(String::as_str))?);
        }
        require!(
            label_columns.len() < 2 || self.targets.is_some_and(|targets| targets != Targets::Class),
            message!(
                "several columns of labels give no single class; {}",
                Setting::CohortTargets.set_to_one_of(&["survival", "values"])
            )
        );
        let label = label_columns.first().copied();
        require!(
            label.is_some() || self.targets.is_none(),
            message!(
                "{}: it has no column of labels; name those with {}",
                self.path.display(),
                Setting::CohortLabelColumn
            )
        );
        if label.is_none() {
            let known = [Some(slide), mpp, patient, annotations, tissue_mask];
            let is_other =
                |&(column, name): &(usize, &String)| !known.contains(&Some(column)) && !name.is_empty();
            let others: Vec<_> =
                table.header().iter().enumerate().filter(is_other).map(|(_, name)| name).collect();
            if !others.is_empty() {
                let table = self.path.display();
                notice!(message!(
                    "{table}: the slides have no labels; choose one of {others:?} with {}",
                    Setting::CohortLabelColumn
                ));
            }
        }
        let are_values = label.is_some() && label == table.column(&[VALUE])?;

        let mut slides = Vec::new();
        let mut lines = HashMap::new();
        let new_column = |&column: &usize| (table.header()[column].clone(), LabelColumn::default());
        let mut labels: Vec<_> = label_columns.iter().map(new_column).collect();
        let mut labelled = 0;
        let mut patients = HashMap::new();
        while let Some(row) = table.next()? {
            let is_filled = |&column: &usize| {
                !NOT_AVAILABLE.iter().any(|word| word.eq_ignore_ascii_case(row.optional(column)))
            };
            let given = |column: Option<usize>| column.filter(is_filled);
            let text = |column| given(column).map(|column| row.optional(column));
            let file = |column| text(column).map(|cell| parent_of(&self.path).join(slide_path(cell, false)));
            for column in [Some(slide), annotations, tissue_mask].into_iter().flatten() {
                row.require_no_url(row.optional(column))?;
            }
            let path = slide_path(row.text(slide)?, false);
            if let Some(line) = lines.insert(path.clone(), row.line) {
                return Err(row.error(format!("the slide {} is on line {line} too", path.display())));
            }
            if let Some(name) = text(patient).filter(|_| !self.has_exact_patients) {
                let first = patients.entry(name.to_lowercase()).or_insert_with(|| name.to_owned());
                if first != name {
                    let error =
                        row.error(format!("the patients {first:?} and {name:?} could be one person or two"));
                    return Err(error.hint(message!(
                        "spell them alike, or if they are two, {}",
                        Setting::ExactPatients.set()
                    )));
                }
            }
            let is_labelled = label_columns.iter().all(is_filled);
            let label_fault =
                (!is_labelled).then(|| row.error(format!("the label is missing for {}", path.display())));
            slides.push(ListedSlide {
                name: name_of(&path).into(),
                path,
                mpp: given(mpp).map(|column| row.real(column)).transpose()?,
                patient: text(patient).map(Into::into),
                annotations: file(annotations),
                tissue_mask: file(tissue_mask),
                label: labelled,
                label_fault,
            });
            if is_labelled {
                for ((_, cells), &column) in labels.iter_mut().zip(&label_columns) {
                    cells.push(row.text(column)?, row.line);
                }
                labelled += 1;
            }
        }
        if slides.is_empty() {
            return Err(Error::data("the table has no slides").at(&self.path));
        }
        let labels = self.labels_of(labels, are_values, labelled).map_err(|e| e.at(&self.path));
        let left_out = self.left_out_of(&mut slides)?;
        Ok(SlideList { slides, left_out, labels })
    }

    /// `labelled` is the number of cells in each column. With no column, it is that of the slides.
    fn labels_of(
        &self,
        mut columns: Vec<(String, LabelColumn)>,
        are_values: bool,
        labelled: usize,
    ) -> Result<Labels> {
        if let Some(targets) = self.targets {
            return Labels::of_table(columns, targets);
        }
        let Some((_, cells)) = columns.pop() else { return Ok(Labels::none(labelled)) };
        let labels = Labels::of_cells(cells, are_values)?;
        match doubt_classes(&labels).filter(|_| self.classes.is_none()) {
            Some(why) => Err(Error::data(why).hint(message!(
                "if they are values, {}, and if they are classes, name those with {}",
                Setting::CohortTargets.set_to("values"),
                Setting::CohortClasses
            ))),
            None => Ok(labels),
        }
    }

    fn left_out_of(&self, slides: &mut Vec<ListedSlide>) -> Result<Vec<ListedSlide>> {
        match &self.split {
            Some((file, name)) => keep_split(slides, file, name, self.allows_shared_patients),
            None => Ok(Vec::new()),
        }
    }

    /// The slides with all their files. It opens none.
    pub(super) fn members(&self) -> Result<SlideList> {
        let mut members = if has_extension(&self.path, &TABLES) {
            let mut rows = self.rows()?;
            self.locate(&mut rows.slides)?;
            rows
        } else {
            require!(
                self.root.is_none() && self.label_columns.is_empty(),
                "{}: a folder of slides and a column of labels are for a table",
                self.path.display()
            );
            let mut slides = self.slides_in_folder()?;
            SlideList { left_out: self.left_out_of(&mut slides)?, slides, labels: Ok(Labels::default()) }
        };
        if let Some(path) = &self.annotations {
            pair(&mut members.slides, path, &["geojson", "json", "xml"], |member| &mut member.annotations)?;
        }
        if let Some(path) = &self.tissue_masks {
            pair(&mut members.slides, path, &["png", "tif", "tiff", "gif", "bmp"], |member| {
                &mut member.tissue_mask
            })?;
        }
        storage::note_listed(members.slides.iter().flat_map(|member| {
            [Some(&member.path), member.annotations.as_ref(), member.tissue_mask.as_ref()]
                .into_iter()
                .flatten()
        }));
        Ok(members)
    }

    fn slides_in_folder(&self) -> Result<Vec<ListedSlide>> {
        let files = find(&self.path)?;
        let mut slides_under = HashMap::<&Path, usize>::new();
        for folder in files.iter().flat_map(|file| file.ancestors().skip(1)) {
            *slides_under.entry(folder).or_default() += 1;
        }
        let member = |path: &PathBuf| {
            let folder = parent_of(path);
            let has_own_folder = is_dicom(path)
                && *path != self.path
                && folder != self.path
                && slides_under.get(folder.as_path()) == Some(&1);
            let name = if has_own_folder { folder.file_name() } else { path.file_stem() };
            ListedSlide {
                path: path.clone(),
                name: name.unwrap_or_default().into(),
                ..ListedSlide::default()
            }
        };
        Ok(files.iter().map(member).collect())
    }

    /// Finds the file of each slide that a table names. A slide that is not found fails later, when it is opened.
    fn locate(&self, members: &mut [ListedSlide]) -> Result<()> {
        let root = self.root.clone().unwrap_or_else(|| parent_of(&self.path));
        let mut by_name = None;
        let mut unfound = 0;
        for member in &mut *members {
            let lacks_extension = member.path.file_name() == Some(&member.name);
            let is_bare = member.path.components().count() == 1;
            let cell = std::mem::take(&mut member.path);
            member.path = root.join(&cell);
            if lacks_extension && member.path.is_dir() {
                if let Ok([only]) = find(&member.path).as_deref() {
                    member.path = only.clone();
                }
            } else if is_bare && (lacks_extension || self.root.is_some()) && !member.path.exists() {
                let files = match &mut by_name {
                    Some(files) => files,
                    none => none.insert(FilesByName::new(find_any(&root)?)),
                };
                match files.get(&[cell.as_os_str()]).map_err(|e| e.at(&self.path))? {
                    Some(found) => member.path = found.into(),
                    None => unfound += 1,
                }
            }
        }
        if unfound == members.len() {
            let first = &members[0].name;
            let error =
                Error::data(format!("none of its slides, such as {first:?}, is under {}", root.display()));
            return Err(error
                .at(&self.path)
                .hint(message!("name their folder with {}", Setting::SlidesFolder)));
        }
        Ok(())
    }
}

/// Gives each member the file of its name in a folder, or the only member the one file.
fn pair(
    members: &mut [ListedSlide],
    path: &Path,
    extensions: &[&str],
    place: fn(&mut ListedSlide) -> &mut Option<PathBuf>,
) -> Result<()> {
    storage::require_on_disk(path)?;
    if !path.is_dir() {
        require!(
            members.len() == 1,
            "{}: this is for one slide, but there are {}; give a folder of files that are named as their slides",
            path.display(),
            members.len()
        );
        *place(&mut members[0]) = Some(path.into());
        return Ok(());
    }
    let files = FilesByName::new(files_under(path, extensions)?);
    let mut unpaired = Vec::new();
    let mut owners = HashMap::new();
    for member in &mut *members {
        let names: [&OsStr; 2] = [&member.name, member.path.file_name().unwrap_or_default()];
        let found = files.get(&names).map_err(|e| e.at(&member.path))?.map(PathBuf::from);
        if let Some(file) = &found
            && let Some(other) = owners.insert(file.clone(), member.path.clone())
        {
            let error =
                Error::data(format!("it could be of {} or of {}", other.display(), member.path.display()));
            return Err(error.at(file).hint("name each slide's file in a cohort's table"));
        }
        unpaired.extend(found.is_none().then(|| member.name.clone()));
        *place(member) = found;
    }
    match unpaired.first() {
        Some(first) if unpaired.len() == members.len() => {
            return Err(
                Error::data(format!("no file here is named as a slide is, such as {first:?}")).at(path)
            );
        }
        Some(first) => warning!(
            "{}: {} slides have no file here, the first being {first:?}",
            path.display(),
            unpaired.len()
        ),
        None => {}
    }
    Ok(())
}

/// Why the labels of a cohort's slides are probably no classes, if nearly every slide has its own.
fn doubt_classes(labels: &Labels) -> Option<String> {
    /// Among fewer slides, it is no wonder if each has a class of its own.
    const MANY_SLIDES: usize = 8;
    let slides = labels.len();
    if !labels.names().is_empty() {
        return crate::table::doubt_captions(labels.names(), slides);
    }
    // A patient's slides share a value, so it is the classes with no slide that give days or ages away.
    let different = std::collections::HashSet::<_>::from_iter(labels.class_numbers()).len();
    let count = labels.class_count;
    (different >= MANY_SLIDES && count > 2 * different).then(|| {
        format!("its {slides} slides have {different} different labels, and as class numbers those would need {count} classes")
    })
}
