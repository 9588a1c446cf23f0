//! Writing a patch table that reads back the same.

use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::set::{Patch, PatchSet};
use super::table::{CLASS_NAMES, CLASS_NUMBER, ESCAPED_SLIDE, VALUE};
use crate::error::{Error, Result, require};
use crate::storage;
use crate::table::{self, LabelColumn};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%').add(b'\\');

/// A column's name, and its cell for each patch.
type SavedColumn<'a> = (&'static str, Box<dyn Fn(usize) -> Option<String> + 'a>);

impl PatchSet {
    /// Writes a [`table`](Self::table), atomically, that reads back to the same patches and labels.
    /// Slides under its folder get relative paths. Labels of more than one float cannot be saved.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        require!(!self.columns.is_mixture(), "a table holds each patch once, so the shares would be lost");
        let mut columns = vec![self.slide_column(path)?];
        columns.extend(self.place_columns());
        columns.extend(self.label_columns()?);
        columns.push(("slide_mpp", Box::new(|id| Some(self.details[self.slide_of(id)].mpp?.to_string()))));
        let optional = columns.split_off(3);
        columns.extend(optional.into_iter().filter(|(_, cell)| (0..self.len()).any(|id| cell(id).is_some())));

        storage::write(path, |out| {
            let mut writer = csv::Writer::from_writer(out);
            writer.write_record(columns.iter().map(|(name, _)| name))?;
            for id in 0..self.len() {
                writer.write_record(columns.iter().map(|(_, cell)| cell(id).unwrap_or_default()))?;
            }
            writer.flush()
        })
    }

    fn slide_column(&self, table: &Path) -> Result<SavedColumn<'_>> {
        let absolute = |path: &Path| path::absolute(path).map_err(|e| Error::io(path, e));
        let folder = absolute(table)?.with_file_name("");
        let mut paths = Vec::new();
        for slide in &self.slides {
            let slide = absolute(slide)?;
            paths.push(slide.strip_prefix(&folder).unwrap_or(&slide).to_owned());
        }
        let plain = |path: &PathBuf| {
            path.to_str().filter(|text| table::reads_back(text) && !text.contains('\\')).map(table::as_text)
        };
        let escaped = |path: &PathBuf| {
            table::as_text(&percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string())
        };
        let (name, cells) = match paths.iter().map(plain).collect::<Option<Vec<_>>>() {
            Some(cells) => ("slide", cells),
            None => (ESCAPED_SLIDE, paths.iter().map(escaped).collect()),
        };
        Ok((name, Box::new(move |id| Some(cells[self.entries[id].patch().slide].clone()))))
    }

    fn place_columns(&self) -> [SavedColumn<'_>; 6] {
        let column = |name, number: fn(Patch) -> Option<usize>| -> SavedColumn<'_> {
            (name, Box::new(move |id| Some(number(self.entries[id].patch())?.to_string())))
        };
        [
            column("x", |patch| Some(patch.x)),
            column("y", |patch| Some(patch.y)),
            column("level", |patch| patch.level),
            column("size", |patch| Some(patch.size?[0])),
            column("size_y", |patch| {
                patch.size.filter(|[width, height]| width != height).map(|size| size[1])
            }),
            column("resize", |patch| patch.resize),
        ]
    }

    fn label_columns(&self) -> Result<Vec<SavedColumn<'_>>> {
        let labels = &self.columns.labels;
        if let Some(shape) = labels.value_shape() {
            require!(shape.is_empty(), "a table holds only one label a patch");
            require!(
                (0..self.len()).all(|id| labels.values(id)[0].is_finite()),
                "some labels are not finite, so the table could not be read back"
            );
            return Ok(vec![(VALUE, Box::new(|id| Some(format!("{:?}", labels.values(id)[0]))))]);
        }
        if !labels.are_classes() {
            return Ok(Vec::new());
        }
        let names = labels.names();
        let number = |id: usize| Some(labels.class(id).to_string());
        if names.is_empty() {
            return Ok(vec![("label", Box::new(number))]);
        }
        let name = |id: usize| {
            Some(table::as_text(&names[labels.class(id) as usize].replace(char::is_control, " ")))
        };
        let mut columns: Vec<SavedColumn> = vec![("label", Box::new(name))];
        if !names_give_back(labels.class_numbers(), names) {
            columns.push((CLASS_NUMBER, Box::new(number)));
            columns.push((
                CLASS_NAMES,
                Box::new(move |id| (id == 0).then(|| serde_json::json!(names).to_string())),
            ));
        }
        Ok(columns)
    }
}

/// Whether a column of the labels' names is read as these labels and names.
fn names_give_back(labels: &[i32], names: &[String]) -> bool {
    let mut column = LabelColumn::default();
    labels.iter().for_each(|&label| column.push(&names[label as usize], 0));
    names.iter().all(|name| table::reads_back(name))
        && column
            .into_classes()
            .is_ok_and(|(read_labels, read_names)| read_labels == labels && read_names == names)
}
