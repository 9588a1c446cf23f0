//! Tables that hold several splits, with a column that says which each row is of.

use std::sync::Arc;

use super::names::role_of;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::set::findings::SplitRows;
use crate::table::{Table, TableRow, plain_spelling};

/// The name that asks for every row.
const ALL: &str = "all";

/// The rows of each split, by its plain spelling, so that `Val.` in one row does not drop it from `val`.
#[derive(Default)]
pub(crate) struct SplitColumn {
    pub column: Option<usize>,
    rows: SplitRows,
    len: usize,
}

impl SplitColumn {
    /// A column of that name is no column of splits if it is the `label`.
    pub(crate) fn of(table: &Table, label: Option<usize>) -> Result<Self> {
        Ok(Self {
            column: table.column(&["split"])?.filter(|&column| Some(column) != label),
            ..Self::default()
        })
    }

    pub(crate) fn push(&mut self, row: &TableRow) {
        if let Some(column) = self.column {
            self.push_name(row.optional(column));
        }
    }

    pub(crate) fn push_name(&mut self, split: &str) {
        self.rows.entry(plain_spelling(split)).or_default().push(self.len);
        self.len += 1;
    }

    /// It is `None` unless the rows are of several splits, and one of those has a usual name.
    pub(crate) fn finish(self) -> Option<Arc<SplitRows>> {
        let has_splits = self.rows.len() > 1 && self.rows.keys().any(|name| role_of(name).is_some());
        has_splits.then(|| Arc::new(self.rows))
    }
}

/// The rows of the split of this name, or else of the one that has its role.
pub(crate) fn rows_of(rows: &SplitRows, wanted: Option<&str>) -> Result<Vec<usize>> {
    let wanted = plain_spelling(wanted.unwrap_or_default());
    if wanted == ALL {
        return Ok((0..rows.values().map(Vec::len).sum()).collect());
    }
    let names: Vec<&String> = rows.keys().filter(|name| !name.is_empty()).collect();
    let mut fitting: Vec<_> = names.iter().filter(|name| ***name == wanted).collect();
    if fitting.is_empty() && role_of(&wanted).is_some() {
        fitting.extend(names.iter().filter(|name| role_of(name) == role_of(&wanted)));
    }
    match fitting[..] {
        [name] => Ok(rows[*name].clone()),
        _ => Err(Error::data(message!(
            "its rows are of several splits; name one of {names:?}, or {ALL:?}, with {}",
            Setting::Split
        ))),
    }
}
