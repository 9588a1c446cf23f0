//! The columns that a set's files hold, and that are read only if the user asks for them.

use std::sync::Arc;

use super::columns::{Cell, Column};
use super::store::SampleStore;
use crate::error::{Error, Result};

/// Each column that it gives has a row for each image of the set's store. By default there are none.
pub(crate) trait UnreadColumns: Send + Sync {
    /// Those that are neither the images nor the labels.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    fn text(&self, name: &str) -> Result<Column> {
        Err(Error::data(format!("it has no further columns, such as {name:?}")))
    }

    /// Whole numbers, values or lists of values.
    fn numbers(&self, name: &str) -> Result<Column> {
        self.text(name)
    }

    /// The files that a column holds or names. It is `None` where the format reads them as a set of their own.
    fn files(&self, _name: &str) -> Result<Option<Arc<dyn SampleStore>>> {
        Ok(None)
    }

    /// All of them, for packing. It leaves out what the store has as [`other_members`](SampleStore::other_members).
    fn cells(&self) -> Result<ReadCells> {
        Ok(Box::new(|_| Ok(Vec::new())))
    }
}

pub(super) struct NoColumns;

impl UnreadColumns for NoColumns {}

/// Gives the cells of the image at an index of the store, each with the name of its column.
pub(crate) type ReadCells = Box<dyn Fn(usize) -> Result<Vec<(String, Cell)>> + Send + Sync>;
