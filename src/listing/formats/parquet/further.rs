//! The further columns of Parquet files.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ConvertedType, Type};
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use super::chunks::read_footer;
use super::files::{ParquetColumn, row_groups};
use super::schema::{class_names, leaf_named};
use crate::error::{Error, Result};
use crate::listing::cells;
use crate::parallel;
use crate::pixels::data::ImageData;
use crate::set::columns::{Cell, Column};
use crate::set::store::SampleStore;
use crate::set::unread::{ReadCells, UnreadColumns};
use crate::storage::Storage;
use crate::table::LabelColumn;

pub(super) struct ParquetColumns {
    pub paths: Vec<PathBuf>,
    pub storage: Storage,
    pub names: Vec<String>,
}

impl ParquetColumns {
    fn open(&self, name: &str) -> Result<ParquetColumn> {
        let open = |path: &PathBuf| {
            let file = self.storage.object(path)?;
            let footer = read_footer(&file)?;
            let leaf = leaf_named(&footer, name)?.ok_or_else(|| cells::no_column(name, &self.names))?;
            Ok((file, row_groups(&footer, leaf)?))
        };
        let files = parallel::try_map(parallel::cores(), &self.paths, |path| {
            open(path).map_err(|e: Error| e.at(path))
        })?;
        let mut column = ParquetColumn::new(files);
        column.are_nulls_empty = true;
        Ok(column)
    }

    /// The column's class numbers with their names, if the files give it any. Every split has the same.
    fn classes(&self, name: &str, column: &ParquetColumn) -> Result<Option<(Vec<i64>, Vec<String>)>> {
        let names = class_names(&read_footer(&self.storage.object(&self.paths[0])?)?, column.descriptor());
        if names.is_empty() {
            return Ok(None);
        }
        let mut numbers = Vec::new();
        column.for_each(|_, cell| {
            numbers.push(cell.and_then(|cell| str::from_utf8(&cell).ok()?.parse().ok()).unwrap_or(-1))
        })?;
        match numbers.iter().position(|number| !(0..names.len() as i64).contains(number)) {
            Some(row) => Err(Error::data(format!("{name} is missing")).at(&column.path(row))),
            None => Ok(Some((numbers, names))),
        }
    }
}

impl UnreadColumns for ParquetColumns {
    fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn text(&self, name: &str) -> Result<Column> {
        let column = self.open(name)?;
        if column.descriptor().max_rep_level() > 0 {
            return Err(cells::several_texts(name));
        }
        if let Some((numbers, names)) = self.classes(name, &column)? {
            return Ok(Column::text(numbers.into_iter().map(|number| &names[number as usize])));
        }
        let len = column.len();
        Ok(Column::text_in(Arc::new(column), len))
    }

    fn numbers(&self, name: &str) -> Result<Column> {
        let column = self.open(name)?;
        if column.descriptor().physical_type() == Type::BYTE_ARRAY {
            return Err(
                Error::data(format!("{name} holds text or bytes, and no numbers")).hint(cells::for_names())
            );
        }
        if column.descriptor().max_rep_level() > 1 {
            return Err(Error::data(format!(
                "{name} holds lists of lists, but a sample has at most one list"
            )));
        }
        if let Some((numbers, names)) = self.classes(name, &column)? {
            return Column::classes(numbers, &Vec::from_iter(names.iter().map(String::as_str)));
        }
        let mut cells = LabelColumn::default();
        column.for_each(|row, cell| {
            cells.push(&String::from_utf8_lossy(&cell.unwrap_or_default()), row as u64)
        })?;
        cells::numbers(name, cells).map_err(|error| column.blame(error))
    }

    fn cells(&self) -> Result<ReadCells> {
        let footer = read_footer(&self.storage.object(&self.paths[0])?)?;
        let leaves = footer.file_metadata().schema_descr().columns();
        let mut columns = Vec::new();
        for top in &self.names {
            let is_own =
                |leaf: &ColumnDescriptor| leaf.path().parts()[0] == *top || leaf.path().string() == *top;
            let own: Vec<_> = leaves.iter().filter(|leaf| is_own(leaf)).collect();
            for leaf in &own {
                // Each field of a struct is a column, which goes by its path.
                let name = if own.len() == 1 { top.clone() } else { leaf.path().string() };
                let classes = class_names(&footer, leaf);
                match self.open(&name) {
                    Err(error) if !error.is_skippable() => return Err(error),
                    column => columns.push((name, classes, column.ok().filter(|_| can_be_packed(leaf)))),
                }
            }
        }
        Ok(Box::new(move |index| {
            let cell = |(name, classes, column): &(String, Vec<String>, Option<ParquetColumn>)| {
                let Some(column) = column else { return Ok((name.clone(), Cell::Lost)) };
                let ImageData::Encoded(bytes) = column.read(index, true)? else {
                    unreachable!("cells are bytes")
                };
                // A class goes by its name, since its number would mean nothing without the file's list.
                let class =
                    str::from_utf8(&bytes).ok().and_then(|number| classes.get(number.parse::<usize>().ok()?));
                let cell = class.map_or_else(|| packed(name, column.descriptor(), bytes), Cell::json);
                Ok((name.clone(), cell))
            };
            columns.iter().map(cell).collect()
        }))
    }
}

/// Whether a cell is read with nothing lost, which those of nested lists and of lists of files are not.
fn can_be_packed(leaf: &ColumnDescriptor) -> bool {
    match leaf.physical_type() {
        _ if leaf.converted_type() == ConvertedType::DECIMAL => false,
        Type::INT96 | Type::FIXED_LEN_BYTE_ARRAY => false,
        Type::BYTE_ARRAY if leaf.converted_type() == ConvertedType::NONE => leaf.max_rep_level() == 0,
        _ => leaf.max_rep_level() <= 1,
    }
}

/// A cell is read as text, a list as JSON with a text for each item, and a null as no bytes.
fn packed(name: &str, leaf: &ColumnDescriptor, bytes: Bytes) -> Cell {
    let Ok(text) = str::from_utf8(&bytes) else {
        let Ok(format) = image::guess_format(&bytes) else { return Cell::Lost };
        let stem = name.trim_end_matches(".bytes").replace(|c: char| !c.is_alphanumeric(), "_");
        return Cell::Member(format!("{stem}.{}", format.extensions_str()[0]), bytes);
    };
    let value = |text: &str| match leaf.physical_type() {
        Type::BYTE_ARRAY => text.into(),
        _ if text.is_empty() => Value::Null,
        Type::FLOAT | Type::DOUBLE => {
            text.parse().ok().filter(|real: &f64| real.is_finite()).map_or(text.into(), Value::from)
        }
        _ => text.parse::<i64>().map_or(text.into(), Value::from),
    };
    if leaf.max_rep_level() > 0 {
        let items: Option<Vec<String>> = serde_json::from_str(text).ok();
        return Cell::json(items.map(|items| Vec::from_iter(items.iter().map(|item| value(item)))));
    }
    if leaf.physical_type() == Type::BYTE_ARRAY { Cell::text(name, text) } else { Cell::json(value(text)) }
}
