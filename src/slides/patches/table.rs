//! Reading patch tables, ours and PathAIA's.

use std::collections::HashMap;
use std::ffi::OsString;
use std::num::NonZero;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::set::{PackedPatch, Patch, PatchSet, SlideDetails};
use crate::cure::{Setting, message};
use crate::error::{Error, Result, bad_data};
use crate::logging::warning;
use crate::set::columns::Labels;
use crate::storage::{self, TextFile};
use crate::table::{self, Table, TableRow};

pub(super) const SLIDE: &[&str] =
    &["slide", "slide_path", "slide_file", "wsi", "path", "file", "filename", ESCAPED_SLIDE];
const LABEL: &[&str] = &["label", "labels", "class", VALUE];
/// A column of labels that are floats even where all are whole.
pub(super) const VALUE: &str = "label_value";
/// A column of percent-encoded paths, for those that a cell cannot hold as they are.
pub(super) const ESCAPED_SLIDE: &str = "slide_escaped";
/// Two further columns that `save` writes where a column of names would be read back as other classes, for example
/// in another order. The first has each row's class number, and the second has in one row all names as a JSON list.
pub(super) const CLASS_NUMBER: &str = "label_number";
pub(super) const CLASS_NAMES: &str = "class_names";

/// Gathers a set from one file after another.
#[derive(Default)]
pub(super) struct PatchSetBuilder {
    set: PatchSet,
    entries: Vec<PackedPatch>,
    /// Each slide's position in the set.
    numbers: HashMap<PathBuf, usize>,
    labels: table::LabelColumn,
    labelled: usize,
    floats: bool,
    /// The names of the numbers in [`CLASS_NUMBER`].
    class_names: Vec<String>,
}

impl PatchSetBuilder {
    /// The slide's position in the set.
    pub(super) fn slide(&mut self, path: PathBuf) -> usize {
        *self.numbers.entry(path).or_insert_with_key(|path| {
            storage::note_listed([path]);
            self.set.slides.push(path.clone());
            self.set.details.push(SlideDetails::default());
            self.set.slides.len() - 1
        })
    }

    /// Starts another file, to which the lines of the following patches refer.
    pub(super) fn origin(&mut self, path: &Path) {
        self.set.origins.push(path.into());
    }

    pub(super) fn push(&mut self, patch: Patch, line: u64) -> Result<()> {
        let source = NonZero::new(line as u32).map(|line| (self.set.origins.len() as u32 - 1, line));
        let mut entry = PackedPatch::new(patch)?;
        entry.source = source;
        self.entries.push(entry);
        Ok(())
    }

    /// Adds a table. `slide_of` finds the slide of a row, from its slide column if there is one.
    pub(super) fn table(
        &mut self,
        path: &Path,
        label: Option<&str>,
        slide_of: impl Fn(Option<&Path>) -> Result<PathBuf>,
    ) -> Result<()> {
        let mut table = open_table(path, &[&["x"], &["y"]])?;
        let slide = table.column(SLIDE)?;
        let x = table.column(&["x"])?.expect("the header has it");
        let y = table.column(&["y"])?.expect("the header has it");
        let level = table.column(&["level", "patch_level"])?;
        let width = table.column(&["size", "patch_size", "size_x"])?;
        let height = table.column(&["size_y"])?;
        let resize = table.column(&["resize"])?;
        let mpp = table.column(&["slide_mpp"])?;
        let label_column = label_column(&table, label)?;
        self.floats |= label_column.is_some() && label_column == table.column(&[VALUE])?;
        let is_escaped = table.column(&[ESCAPED_SLIDE])?.is_some();
        let numbering =
            table.column(&[CLASS_NUMBER])?.zip(table.column(&[CLASS_NAMES])?).filter(|_| label.is_none());
        // The text of the label that each class number came with.
        let mut spellings = HashMap::new();
        self.origin(path);
        let mut last: Option<(Option<String>, usize)> = None;
        while let Some(row) = table.next()? {
            let name = slide.map(|column| row.text(column)).transpose()?;
            let slide = match &last {
                Some((known, number)) if known.as_deref() == name => *number,
                _ => {
                    row.require_no_url(name.unwrap_or_default())?;
                    let found = slide_of(name.map(|name| slide_path(name, is_escaped)).as_deref())
                        .map_err(|e| row.error(e))?;
                    last.insert((name.map(Into::into), self.slide(found))).1
                }
            };
            let given = |column: Option<usize>| column.filter(|&column| !row.optional(column).is_empty());
            let number = |column| given(column).map(|column| whole(&row, column)).transpose();
            let size = number(width)?
                .map(|width| number(height).map(|height| [width, height.unwrap_or(width)]))
                .transpose()?;
            let corner = Patch::new(slide, whole(&row, x)?, whole(&row, y)?);
            self.push(Patch { level: number(level)?, size, resize: number(resize)?, ..corner }, row.line)
                .map_err(|e| row.error(e))?;
            if let Some(mpp) = given(mpp).map(|column| row.real(column)).transpose()?
                && let Some(before) = self.set.details[slide].mpp.replace(mpp).filter(|&before| before != mpp)
            {
                return Err(row.error(format!(
                    "the slide_mpp is {mpp}, but an earlier row of this slide has {before}"
                )));
            }
            if let Some((number, names)) = numbering {
                let number = row.text(number)?;
                let spelling = label_column.map_or("", |column| row.optional(column));
                if spellings.entry(number.to_owned()).or_insert_with(|| spelling.to_owned()) != spelling {
                    let message = format!("the {CLASS_NUMBER} {number} has another label in an earlier row");
                    return Err(row.error(message).hint("change both, or remove that column"));
                }
                if !row.optional(names).is_empty() {
                    let invalid = |e| row.error(format!("the {CLASS_NAMES} are no JSON list of names: {e}"));
                    self.class_names = serde_json::from_str(row.optional(names)).map_err(invalid)?;
                }
                self.labels.push(number, row.line);
                self.labelled += 1;
            } else if let Some(column) = label_column {
                self.labels.push(row.text(column)?, row.line);
                self.labelled += 1;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, origin: &Path) -> Result<PatchSet> {
        let labels = match self.labelled {
            0 => Ok(Labels::none(self.entries.len())),
            count if count != self.entries.len() => {
                Err(Error::data("some of the tables have labels and some have none"))
            }
            _ => Labels::of_cells(self.labels, self.floats).and_then(|labels| {
                if let Some(doubt) = table::doubt_word_lists(labels.names()) {
                    warning!("{}: {doubt}, but each different one is one class", origin.display());
                }
                let count = self.class_names.len();
                if count == 0 || !labels.are_classes() {
                    return Ok(labels);
                }
                if !labels.names().is_empty() || labels.class_count > count {
                    bad_data!("a {CLASS_NUMBER} is not that of one of the {count} {CLASS_NAMES}");
                }
                Ok(labels.named(self.class_names))
            }),
        };
        self.set.entries = Arc::new(self.entries);
        self.set.columns.labels = Arc::new(labels.map_err(|e| e.at(origin))?);
        Ok(self.set)
    }
}

/// The rows under the first line that has a column from each group of names. The first of a group stands for it in the error.
pub(super) fn open_table(path: &Path, required: &[&[&str]]) -> Result<Table> {
    let file = TextFile::on_disk(path);
    Table::with_header(&file, &table::top_lines(&file)?, required)?.ok_or_else(|| {
        let names = Vec::from_iter(required.iter().map(|names| names[0])).join(" and ");
        let columns = if required.len() == 1 { "column" } else { "columns" };
        Error::data(format!("no line near the top is a header with the {columns} {names}")).at(path)
    })
}

/// The column that the user named, which must be there, or else any with a usual name.
pub(super) fn label_column(table: &Table, name: Option<&str>) -> Result<Option<usize>> {
    let Some(name) = name else { return table.column(LABEL) };
    table.column(&[name])?.map(Some).ok_or_else(|| table.header_error(format!("there is no column {name:?}")))
}

pub(super) fn slide_path(cell: &str, is_escaped: bool) -> PathBuf {
    if is_escaped {
        return OsString::from_vec(percent_encoding::percent_decode_str(cell).collect()).into();
    }
    table::path_text(cell).into_owned().into()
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
        let mut builder = PatchSetBuilder::default();
        let no_slide = || {
            Error::data("the table has no slide column")
                .hint(message!("name the slide with {}", Setting::ImportedSlide))
        };
        builder.table(path, None, |name| {
            name.map(|name| path.with_file_name("").join(name)).ok_or_else(no_slide)
        })?;
        builder.finish(path)
    }
}
