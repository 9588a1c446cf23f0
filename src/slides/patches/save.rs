//! Writing a patch table that reads back the same.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::set::PatchSet;
use super::table::{CLASS_NAMES, CLASS_NUMBER, ESCAPED_SLIDE, VALUE};
use crate::error::{Error, Result, require};
use crate::set::columns::Labels;
use crate::table::{self, LabelColumn, NewTable};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%').add(b'\\');

impl PatchSet {
    /// Writes a [`table`](Self::table), atomically, that reads back to the same patches and labels.
    /// Slides under its folder get relative paths. Labels of more than one float cannot be saved.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        require!(!self.columns.is_mixture(), "a table holds each patch once, so the shares would be lost");
        let (slide_column, slides) = self.slide_cells(path)?;
        let patch = |id: usize| self.entries[id].patch();
        let mut table = NewTable::new(0..self.len());
        table.add(slide_column, |id| &slides[patch(id).slide]);
        table.add("x", |id| patch(id).x);
        table.add("y", |id| patch(id).y);
        table.add_optional("level", |id| patch(id).level);
        table.add_optional("size", |id| Some(patch(id).size?[0]));
        table.add_optional("size_y", |id| Some(patch(id).size.filter(|size| size[0] != size[1])?[1]));
        table.add_optional("resize", |id| patch(id).resize);
        add_labels(&mut table, &self.columns.labels)?;
        table.add_optional("slide_mpp", |id| self.details[patch(id).slide].mpp);
        table.save(path)
    }

    /// The name of the column of slides, and each slide's cell in it.
    fn slide_cells(&self, table: &Path) -> Result<(&'static str, Vec<String>)> {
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
        Ok(match paths.iter().map(plain).collect::<Option<Vec<_>>>() {
            Some(cells) => ("slide", cells),
            None => (ESCAPED_SLIDE, paths.iter().map(escaped).collect()),
        })
    }
}

fn add_labels<'a>(table: &mut NewTable<'a, Range<usize>>, labels: &'a Labels) -> Result<()> {
    let names = labels.names();
    if let Some(shape) = labels.value_shape() {
        require!(shape.is_empty(), "a table holds only one label a patch");
        require!(
            (0..labels.len()).all(|id| labels.values(id)[0].is_finite()),
            "some labels are not finite, so the table could not be read back"
        );
        table.add_optional(VALUE, |id| Some(format!("{:?}", labels.values(id)[0])));
    } else if labels.are_classes() && names.is_empty() {
        table.add_optional("label", |id| Some(labels.class(id)));
    } else if labels.are_classes() {
        let name = |id| table::as_text(&names[labels.class(id) as usize].replace(char::is_control, " "));
        table.add_optional("label", move |id| Some(name(id)));
        if !names_give_back(labels.class_numbers(), names) {
            table.add_optional(CLASS_NUMBER, |id| Some(labels.class(id)));
            table.add_optional(CLASS_NAMES, move |id| (id == 0).then(|| serde_json::json!(names)));
        }
    }
    Ok(())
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
