//! Patch tables, ours and PathAIA's: reading and writing.

use std::collections::HashMap;
use std::num::NonZero;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use super::set::{Entry, PatchLabels};
use super::{Patch, PatchSet};
use crate::error::{Error, Result, require};
use crate::storage;
use crate::table::{self, Table, TableRow};

const SLIDE: &[&str] = &["slide", "slide_path", "slide_file", "wsi", "path", "file", "filename"];
const LABEL: &[&str] = &["label", "labels", "class", VALUE];
/// A column of labels that are floats even where all are whole.
const VALUE: &str = "label_value";

/// Gathers a set from one file after another.
#[derive(Default)]
pub(super) struct Gathering {
    set: PatchSet,
    entries: Vec<Entry>,
    numbers: HashMap<PathBuf, usize>,
    labels: table::LabelColumn,
    labelled: usize,
    floats: bool,
}

impl Gathering {
    /// The slide's position in the set.
    pub(super) fn slide(&mut self, path: PathBuf) -> usize {
        *self.numbers.entry(path).or_insert_with_key(|path| {
            self.set.slides.push(path.clone());
            self.set.mpps.push(None);
            self.set.slides.len() - 1
        })
    }

    /// Starts another file. Its rows are counted from 1.
    pub(super) fn origin(&mut self, path: &Path) {
        self.set.origins.push(path.into());
    }

    pub(super) fn push(&mut self, patch: Patch, line: u64) -> Result<()> {
        let source = NonZero::new(line as u32).map(|line| (self.set.origins.len() as u32 - 1, line));
        let mut entry = Entry::new(patch)?;
        entry.source = source;
        self.entries.push(entry);
        Ok(())
    }

    /// Adds a table. `slide_of` finds the slide of a row, from its slide column if there is one.
    pub(super) fn table(
        &mut self,
        path: &Path,
        label: Option<&str>,
        slide_of: impl Fn(Option<&str>) -> Result<PathBuf>,
    ) -> Result<()> {
        let no_header = || Error::data("no line near the top is a header with the columns x and y").at(path);
        let mut table =
            Table::with_header(path, &table::top_lines(path)?, &[&["x"], &["y"]])?.ok_or_else(no_header)?;
        let names: [&[&str]; 9] = [
            SLIDE,
            &["x"],
            &["y"],
            &["level", "patch_level"],
            &["size", "patch_size", "size_x"],
            &["size_y"],
            &["resize"],
            &["slide_mpp"],
            &label.map_or(LABEL.to_vec(), |label| vec![label]),
        ];
        let columns = names.iter().map(|names| table.column(names)).collect::<Result<Vec<_>>>()?;
        let [slide, x, y, level, width, height, resize, mpp, label_column] = columns[..] else {
            unreachable!("nine names")
        };
        if let (Some(label), None) = (label, label_column) {
            return Err(table.header_error(format!("there is no column {label:?}")));
        }
        self.floats |= label_column.is_some() && label_column == table.column(&[VALUE])?;
        self.origin(path);
        let mut last: Option<(Option<String>, usize)> = None;
        while let Some(row) = table.next()? {
            let name = slide.map(|column| row.text(column)).transpose()?;
            let slide = match &last {
                Some((known, number)) if known.as_deref() == name => *number,
                _ => {
                    let found = slide_of(name.map(table::path_text).as_deref()).map_err(|e| row.error(e))?;
                    last.insert((name.map(Into::into), self.slide(found))).1
                }
            };
            let given = |column: Option<usize>| column.filter(|&column| !row.optional(column).is_empty());
            let number = |column| given(column).map(|column| whole(&row, column)).transpose();
            let size = number(width)?
                .map(|width| number(height).map(|height| [width, height.unwrap_or(width)]))
                .transpose()?;
            let corner = Patch::new(slide, whole(&row, x.unwrap_or(0))?, whole(&row, y.unwrap_or(0))?);
            self.push(Patch { level: number(level)?, size, resize: number(resize)?, ..corner }, row.line)
                .map_err(|e| row.error(e))?;
            if let Some(mpp) = given(mpp).map(|column| row.real(column)).transpose()?
                && let Some(before) = self.set.mpps[slide].replace(mpp).filter(|&before| before != mpp)
            {
                return Err(row.error(format!(
                    "the slide_mpp is {mpp}, but an earlier row of this slide has {before}"
                )));
            }
            if let Some(column) = label_column {
                self.labels.push(row.text(column)?, row.line);
                self.labelled += 1;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, origin: &Path) -> Result<PatchSet> {
        let labels = match self.labelled {
            0 => Ok(PatchLabels::None),
            count if count != self.entries.len() => {
                Err(Error::data("some of the tables have labels and some have none"))
            }
            _ if self.floats || self.labels.are_reals() => {
                self.labels.into_reals().map(|values| PatchLabels::Values(values, Vec::new()))
            }
            _ => self.labels.into_classes().map(|(labels, names)| PatchLabels::Classes(labels, names)),
        };
        self.set.entries = Arc::new(self.entries);
        self.set.labels = Arc::new(labels.map_err(|e| e.at(origin))?);
        Ok(self.set)
    }
}

fn whole(row: &TableRow, column: usize) -> Result<usize> {
    row.whole(column, u32::MAX.into()).map(|number| number as usize)
}

impl PatchSet {
    /// A table with the columns `slide`, `x` and `y`, and optionally `level`, `size`, `resize`,
    /// `label` and `slide_mpp`. Relative slide paths start at the table's folder.
    ///
    /// Labels are class numbers, names, or floats if any of them is fractional or negative, or the
    /// column is called `label_value`.
    pub fn table(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut gathering = Gathering::default();
        let no_slide =
            || Error::data("the table has no slide column").hint("name the slide with PatchSet::import");
        gathering.table(path, None, |name| {
            name.map(|name| path.with_file_name("").join(name)).ok_or_else(no_slide)
        })?;
        gathering.finish(path)
    }

    /// Writes a [`table`](Self::table), atomically. Slides under its folder get relative paths.
    /// Labels of more than one float cannot be saved. Classes are saved by name, so give a subset that
    /// lacks some their numbers back with [`with_classes`](Self::with_classes).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        require!(
            !matches!(&*self.labels, PatchLabels::Values(_, shape) if !shape.is_empty()),
            "a table holds only one label a patch"
        );
        let absolute = |path: &Path| path::absolute(path).map_err(|e| Error::io(path, e));
        let folder = absolute(path)?.with_file_name("");
        let spell = |slide: &PathBuf| {
            let slide = absolute(slide)?;
            let text = slide.strip_prefix(&folder).unwrap_or(&slide).to_str().map(table::as_text);
            text.ok_or_else(|| Error::data("a table cannot hold a path that is not UTF-8").at(&slide))
        };
        let slides = self.slides.iter().map(spell).collect::<Result<Vec<_>>>()?;
        let fields = |id: usize| {
            let patch = self.entries[id].patch();
            let text = |number: Option<usize>| number.map(|number| number.to_string());
            let label = match &*self.labels {
                PatchLabels::None => None,
                PatchLabels::Classes(labels, names) => names
                    .get(labels[id] as usize)
                    .map(|name| table::as_text(name))
                    .or_else(|| Some(labels[id].to_string())),
                PatchLabels::Values(values, _) => Some(format!("{:?}", values[id])),
            };
            [
                Some(slides[patch.slide].clone()),
                text(Some(patch.x)),
                text(Some(patch.y)),
                text(patch.level),
                text(patch.size.map(|size| size[0])),
                text(patch.size.filter(|size| size[0] != size[1]).map(|size| size[1])),
                text(patch.resize),
                label,
                self.mpps[patch.slide].map(|mpp| mpp.to_string()),
            ]
        };
        let label = if matches!(*self.labels, PatchLabels::Values(..)) { VALUE } else { "label" };
        let header = ["slide", "x", "y", "level", "size", "size_y", "resize", label, "slide_mpp"];
        let mut used: [bool; 9] = std::array::from_fn(|column| column < 3);
        (0..self.len()).for_each(|id| {
            used.iter_mut().zip(fields(id)).for_each(|(used, field)| *used |= field.is_some())
        });
        storage::write(path, |out| {
            let mut writer = csv::Writer::from_writer(out);
            for row in
                [header.map(|name| Some(name.to_owned()))].into_iter().chain((0..self.len()).map(fields))
            {
                writer.write_record(
                    row.into_iter()
                        .zip(used)
                        .filter(|field| field.1)
                        .map(|field| field.0.unwrap_or_default()),
                )?;
            }
            writer.flush()
        })
    }
}
