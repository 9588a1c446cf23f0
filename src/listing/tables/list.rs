//! Image sets from list files and tables.

use std::path::Path;

use super::layout::{LABEL, RowLayout, TableSettings, Top, is_index, named_as_image};
use super::rows::ListedRows;
use super::vector_table;
use crate::error::{Error, Result};
use crate::listing::splits::column::SplitColumn;
use crate::set::ImageSet;
use crate::storage::TextFile;
use crate::table::{self, SEPARATORS, Table};

/// Whether a file lists images, and so is no list of classes.
pub(crate) fn names_images(file: &TextFile) -> Result<bool> {
    let is_gap = |c: char| c == ' ' || c == '"' || SEPARATORS.map(char::from).contains(&c);
    Ok(table::top_lines(file)?.iter().any(|line| line.text.split(is_gap).any(named_as_image)))
}

pub(crate) fn read(list: &Path, settings: &TableSettings) -> Result<ImageSet> {
    if settings.wants_vectors() {
        return vector_table::read(list, settings);
    }
    let file = settings.storage.text_file(list)?;
    let (mut table, columns) = Top::of(&file, settings)?.layout()?;
    let mut rows = ListedRows::new(settings);
    let fields = if let RowLayout::Fields { path, label, .. } = columns { Some((path, label)) } else { None };
    if let Some((_, label)) = fields {
        rows.splits = SplitColumn::of(&table, label)?;
    }
    while let Some(row) = table.next()? {
        let (path, label) = columns.read(&row)?;
        rows.push(path, label.as_slice(), &row)?;
    }
    let Some((path, label)) = fields else { return rows.into_set(&file, None) };
    // Where no label was found, even a column that is named like an index may hold it.
    let is_further =
        |column, name: &str| column != path && Some(column) != label && !(label.is_some() && is_index(name));
    rows.into_table_set(&table, is_further)
}

impl ImageSet {
    /// The class names in a file with one on each line, for [`with_classes`](Self::with_classes).
    /// Blank lines do not count, and nor does a header above lines that are numbered.
    pub fn read_classes(path: impl AsRef<Path>) -> Result<Vec<String>> {
        read_classes(&TextFile::on_disk(path.as_ref()))
    }
}

pub(crate) fn read_classes(path: &TextFile) -> Result<Vec<String>> {
    let mut table = Table::headerless(path, None, 1)?;
    table.keep_separators = true;
    let mut names = Vec::new();
    let mut first_line = None;
    while let Some(row) = table.next()? {
        first_line.get_or_insert(row.line);
        names.push(row.text(0)?.to_owned());
    }
    let Some((first, rest)) = names.split_first() else {
        return Err(Error::data("there are no class names").at(path));
    };
    if table::is_numbered(&names) {
        return Ok(names);
    }
    let is_header_word =
        |word: &str| LABEL.iter().chain(&["name"]).any(|usual| usual.eq_ignore_ascii_case(word.trim()));
    let is_gap = |c: char| c == ' ' || SEPARATORS.map(char::from).contains(&c);
    if first.split(is_gap).any(is_header_word) && table::is_numbered(rest) {
        return Ok(rest.to_vec());
    }
    if first.rsplit(SEPARATORS.map(char::from)).next().is_some_and(is_header_word) {
        let message = format!(
            "{first:?} could be a header or class 0; remove it if it is a header, or else number the lines from 0"
        );
        return Err(Error::data(message).at(path).on_line(first_line.unwrap_or(1)));
    }
    Ok(names)
}
