//! The columns that a set's files hold, and that are read only if the user asks for them.

use std::sync::Arc;

use super::columns::Column;
use super::store::SampleStore;
use crate::error::Result;

/// Each column that it gives has a row for each image of the set's store.
pub(crate) trait UnreadColumns: Send + Sync {
    /// Those that are neither the images nor the labels.
    fn names(&self) -> Vec<String>;

    fn text(&self, name: &str) -> Result<Column>;

    /// Whole numbers, values, lists of values, or names that stand for classes.
    fn numbers(&self, name: &str) -> Result<Column>;

    /// The files that a column holds or names. It is `None` where the format reads them as a set of their own.
    fn files(&self, _name: &str) -> Result<Option<Arc<dyn SampleStore>>> {
        Ok(None)
    }
}
