//! Image sets from list files and tables.

use std::path::Path;

use super::set::NO_LABEL;
use super::store::Files;
use super::{EXTENSIONS, ImageSet};
use crate::error::{Error, Result};
use crate::storage::{self, Names};
use crate::table::{self, LabelColumn, Line, SEPARATORS, Table, TableRow};

const PATH: &[&str] = &[
    "path",
    "file",
    "filename",
    "filepath",
    "image",
    "image_path",
    "image_name",
    "image_id",
    "img",
    "img_path",
];
const LABEL: &[&str] = &["label", "labels", "class", "class_name", "class_id", "category", "target"];

/// Where a row has its path and label.
#[derive(Clone, Copy)]
enum Columns {
    /// `path label` on one line, where the path may hold spaces.
    Spaced,
    Fields {
        path: usize,
        label: Option<usize>,
    },
}

impl ImageSet {
    /// A list with `path label` on each line, or a CSV or TSV table with or without a header.
    ///
    /// Labels are class numbers or names, which are numbered in sorted order; a list of bare paths
    /// has no labels. Relative paths start at the list's folder, or at `images/` in that folder if
    /// the first image is only there.
    pub fn list(list: impl AsRef<Path>) -> Result<Self> {
        let folder = list.as_ref().parent().unwrap_or(Path::new(""));
        Self::list_in_first(list.as_ref(), &[folder, &folder.join("images")])
    }

    /// A [`list`](Self::list) whose relative paths start at `root`.
    pub fn list_in(list: impl AsRef<Path>, root: impl AsRef<Path>) -> Result<Self> {
        Self::list_in_first(list.as_ref(), &[root.as_ref()])
    }

    /// A list under the first of the roots that has its first image.
    fn list_in_first(list: &Path, roots: &[&Path]) -> Result<Self> {
        let (mut table, columns) = open(list, roots[0])?;
        let mut paths = Names::default();
        let mut labels = LabelColumn::default();
        let mut labelled = None;
        let mut len = 0;
        while let Some(row) = table.next()? {
            let (path, label) = columns.read(&row)?;
            if *labelled.get_or_insert(label.is_some()) != label.is_some() {
                let [this, first] = if label.is_some() { ["a", "none"] } else { ["no", "one"] };
                return Err(row.error(format!("the row has {this} label, but the first row has {first}")));
            }
            paths.push(&*table::path_text(path));
            label.into_iter().for_each(|label| labels.push(label, row.line));
            len += 1;
        }
        let (labels, classes) = match labelled {
            Some(true) => labels.into_classes().map_err(|e| e.at(list))?,
            _ => (vec![NO_LABEL; len], Vec::new()),
        };
        let root = roots.iter().find(|root| len > 0 && root.join(paths.get(0)).exists()).unwrap_or(&roots[0]);
        Self::new(list, Files::new(root, paths), labels, classes)
    }

    /// The class names in a file with one on each line, for [`with_classes`](Self::with_classes).
    /// Blank lines do not count.
    pub fn read_classes(path: impl AsRef<Path>) -> Result<Vec<String>> {
        let mut table = Table::headerless(path.as_ref(), None, 1)?;
        let mut names = Vec::new();
        table.keep_separators = true;
        while let Some(row) = table.next()? {
            let name = row.text(0)?;
            let last = name.rsplit(SEPARATORS.map(char::from)).next().unwrap_or(name).trim();
            if names.is_empty() && LABEL.iter().chain(&["name"]).any(|word| word.eq_ignore_ascii_case(last)) {
                return Err(row.error(format!(
                    "{name:?} could be a header or class 0; give one name a line and no header"
                )));
            }
            names.push(name.to_owned());
        }
        if names.is_empty() {
            return Err(Error::data("there are no class names").at(path.as_ref()));
        }
        Ok(names)
    }
}

fn named_as_image(text: &str) -> bool {
    storage::has_extension(Path::new(text), &EXTENSIONS)
}

/// Finds the header or, above any header, the first line that names an image.
fn open(list: &Path, root: &Path) -> Result<(Table, Columns)> {
    let is_image = |text: &str| named_as_image(text) || root.join(&*table::path_text(text)).is_file();
    let top = table::top_lines(list)?;
    let first = top.iter().enumerate().find_map(|(i, line)| Some((i, first_row(line, &is_image)?)));
    let above = &top[..first.map_or(top.len(), |(i, _)| i)];
    let header = match Table::with_header(list, above, &[PATH, LABEL])? {
        None => Table::with_header(list, above, &[PATH])?,
        labelled => labelled,
    };
    if let Some(table) = header {
        let path = table.column(PATH)?.unwrap_or(0);
        let label = table.column(LABEL)?;
        let others: Vec<_> = table.other_columns(path).collect();
        if label.is_none() && !others.is_empty() {
            let message = format!(
                "none of the columns {others:?} is called label; rename one, or remove them to predict"
            );
            return Err(table.header_error(message));
        }
        return Ok((table, Columns::Fields { path, label }));
    }
    let Some((i, (separator, path, width))) = first else {
        let what = if top.is_empty() {
            "the list is empty"
        } else {
            "no line near the top names an image file or a path column"
        };
        return Err(Error::data(what).at(list));
    };
    // The path's column may have any name, since its contents give it away.
    if let Some(table) =
        Table::with_header(list, above, &[LABEL])?.filter(|table| table.separator() == separator)
        && let Some(label) = table.column(LABEL)?.filter(|&label| label != path)
    {
        return Ok((table, Columns::Fields { path, label: Some(label) }));
    }
    if width > path + 2 {
        let message = "several fields follow the path, so the label is ambiguous; add a header that names path and label";
        return Err(Error::data(message).at(list).on_line(top[i].number));
    }
    let columns = separator.map_or(Columns::Spaced, |_| Columns::Fields { path, label: Some(path + 1) });
    Ok((Table::headerless(list, separator, top[i].number)?, columns))
}

/// The separator, the path's column and the number of fields, if the line is a sample.
fn first_row(line: &Line, is_image: &impl Fn(&str) -> bool) -> Option<(Option<u8>, usize, usize)> {
    let text = table::tidy(&line.text);
    let spaced = text.split_whitespace().any(|word| named_as_image(word.trim_matches('"')));
    let delimited = SEPARATORS.iter().find_map(|&separator| {
        let mut fields = line.fields(separator);
        fields.truncate(fields.iter().rposition(|field| !field.is_empty())? + 1);
        let bare_pair = fields.len() == 2 && !spaced && is_image(&fields[0]);
        let path = fields[..fields.len() - 1].iter().position(|field| bare_pair || named_as_image(field))?;
        Some((Some(separator), path, fields.len()))
    });
    delimited.or_else(|| (spaced || is_image(split_spaced(text).0)).then_some((None, 0, 0)))
}

fn split_spaced(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(char::is_whitespace) {
        Some((path, label)) if !named_as_image(text) || named_as_image(table::tidy(path)) => {
            (table::tidy(path), Some(table::tidy(label)))
        }
        _ => (text, None),
    }
}

impl Columns {
    fn read<'a>(self, row: &'a TableRow) -> Result<(&'a str, Option<&'a str>)> {
        match self {
            Self::Fields { path, label } => {
                if row.is_headerless() && row.width > path + 2 {
                    return Err(row.error(format!(
                        "the row has {} fields, but the first has {}",
                        row.width,
                        path + 2
                    )));
                }
                Ok((row.text(path)?, label.map(|label| row.text(label)).transpose()?))
            }
            Self::Spaced => {
                let (path, label) = split_spaced(row.text(0)?);
                if !named_as_image(path) && path.split_whitespace().any(named_as_image) {
                    return Err(row.error(
                        "several words follow the path; separate a label that has spaces with a tab or comma",
                    ));
                }
                Ok((path, label))
            }
        }
    }
}
