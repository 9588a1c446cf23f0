//! Tables whose rows have several classes, or values.

use std::path::Path;

use super::layout::{LABEL, RowLayout, TableSettings, Top, is_index, named_as_image};
use super::rows::ListedRows;
use crate::error::Result;
use crate::listing::splits::column::SplitColumn;
use crate::logging::notice;
use crate::set::ImageSet;
use crate::table::{self, Table, TableRow};

pub(crate) fn read(list: &Path, settings: &TableSettings) -> Result<ImageSet> {
    // Only the paths are left to the usual search.
    let for_paths = TableSettings { is_unlabelled: true, ..settings.clone() };
    let file = settings.storage.text_file(list)?;
    let (mut table, layout) = Top::of(&file, &for_paths)?.layout()?;
    let path = match layout {
        RowLayout::Fields { path, .. } | RowLayout::Objects { path, .. } => Some(path),
        RowLayout::Spaced => None,
    };
    let columns = label_columns(&table, path, settings, list)?;
    let name =
        |&column: &usize| table.header().get(column).cloned().unwrap_or(format!("field {}", column + 1));
    let mut rows = if columns.is_empty() {
        ListedRows::new(settings)
    } else {
        ListedRows::with_columns(settings, columns.iter().map(name))
    };
    rows.splits = SplitColumn::of(&table, None)?;
    while let Some(row) = table.next()? {
        match path {
            Some(path) if !columns.is_empty() => {
                let cells: Vec<_> = columns.iter().map(|&column| row.optional(column)).collect();
                rows.push(row.text(path)?, &cells, &row)?;
            }
            Some(path) => rows.push(row.text(path)?, &[&rest_of(&row, path)], &row)?,
            None => {
                let (path, rest) = split_after_image(row.text(0)?);
                rows.push(path, &[rest], &row)?;
            }
        }
    }
    rows.into_table_set(&table, |column, name| {
        Some(column) != path && !columns.contains(&column) && !is_index(name)
    })
}

/// It is empty where there is no header, and all that follows a path is its label.
fn label_columns(
    table: &Table,
    path: Option<usize>,
    settings: &TableSettings,
    list: &Path,
) -> Result<Vec<usize>> {
    let header = table.header();
    let find = |name: &str| match name.parse::<usize>() {
        Ok(number @ 1..) => Ok(number - 1),
        _ => table
            .column(&[name])?
            .ok_or_else(|| table.header_error(format!("there is no column {name:?} among {header:?}"))),
    };
    if settings.label_column.is_some() || header.is_empty() {
        return settings.label_columns().map(find).collect();
    }
    if let Some(label) = table.column(LABEL)? {
        return Ok(vec![label]);
    }
    let not_labels = [path, SplitColumn::of(table, None)?.column];
    let is_further = |name: &str| {
        settings.is_text_or_masks(name)
            || settings.number_columns.iter().any(|own| table::is_one_of(name, &[own]))
    };
    let others: Vec<_> = (0..header.len())
        .filter(|&column| !is_further(&header[column]))
        .filter(|&column| !not_labels.contains(&Some(column)) && !is_index(&header[column]))
        .collect();
    if others.is_empty() {
        return Err(table.header_error("there is no column for the labels"));
    }
    let names: Vec<_> = others.iter().map(|&column| &header[column]).collect();
    notice!("{}: the labels are in the columns {names:?}", list.display());
    Ok(others)
}

/// The fields after the path, as one cell. Commas in them stay decimal marks.
fn rest_of(row: &TableRow, path: usize) -> String {
    let fields: Vec<_> = (path + 1..row.width).map(|column| row.optional(column)).collect();
    if fields.len() == 1 { fields[0].into() } else { fields.join("|") }
}

fn split_after_image(line: &str) -> (&str, &str) {
    let mut gaps = line.match_indices(char::is_whitespace).map(|(gap, _)| gap).chain([line.len()]);
    let first_gap = gaps.clone().next().unwrap_or(line.len());
    let (path, rest) =
        line.split_at(gaps.find(|&gap| named_as_image(table::tidy(&line[..gap]))).unwrap_or(first_gap));
    (table::tidy(path), table::tidy(rest))
}
