//! The further columns of Parquet files.

use std::path::PathBuf;
use std::sync::Arc;

use parquet::basic::Type;

use super::chunks::read_footer;
use super::files::{ParquetColumn, row_groups};
use super::schema::leaf_named;
use crate::error::{Error, Result};
use crate::listing::cells;
use crate::parallel;
use crate::set::columns::Column;
use crate::set::store::SampleStore;
use crate::set::unread::UnreadColumns;
use crate::storage::Storage;
use crate::table::LabelColumn;

pub(super) struct FurtherColumns {
    pub paths: Vec<PathBuf>,
    pub storage: Storage,
    pub names: Vec<String>,
}

impl FurtherColumns {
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
        Ok(ParquetColumn::new(files).with_empty_nulls())
    }
}

impl UnreadColumns for FurtherColumns {
    fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn text(&self, name: &str) -> Result<Column> {
        let column = self.open(name)?;
        if column.descriptor().max_rep_level() > 0 {
            return Err(Error::data(format!("{name} holds several values, but a sample has one text")));
        }
        let len = column.len();
        Ok(Column::text_in(Arc::new(column), len))
    }

    fn numbers(&self, name: &str) -> Result<Column> {
        let column = self.open(name)?;
        let descriptor = column.descriptor();
        let are_floats = matches!(descriptor.physical_type(), Type::FLOAT | Type::DOUBLE);
        let mut cells = LabelColumn::default();
        column.for_each(|row, cell| {
            let mut text = String::from_utf8_lossy(&cell.unwrap_or_default()).into_owned();
            // A column of floats stays one, even if all its values are whole.
            if are_floats && text.parse::<i64>().is_ok() {
                text += ".0";
            }
            cells.push(&text, row as u64);
        })?;
        cells::numbers(name, cells).map_err(|error| column.blame(error))
    }
}
