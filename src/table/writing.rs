//! Writing a table, whose every column is declared with the cell that it has in a row.

use std::path::Path;

use crate::error::Result;
use crate::storage;

type Cell<'a, Row> = Box<dyn Fn(Row) -> String + 'a>;

pub(crate) struct NewTable<'a, Rows: Iterator> {
    rows: Rows,
    columns: Vec<(String, Cell<'a, Rows::Item>)>,
}

impl<'a, Rows: Iterator<Item: Copy> + Clone> NewTable<'a, Rows> {
    pub(crate) fn new(rows: Rows) -> Self {
        Self { rows, columns: Vec::new() }
    }

    pub(crate) fn add<T: ToString>(&mut self, name: impl Into<String>, cell: impl Fn(Rows::Item) -> T + 'a) {
        self.columns.push((name.into(), Box::new(move |row| cell(row).to_string())));
    }

    /// A column whose cells may be empty. It is left out if all are.
    pub(crate) fn add_optional<T: ToString>(
        &mut self,
        name: &str,
        cell: impl Fn(Rows::Item) -> Option<T> + 'a,
    ) {
        if self.rows.clone().any(|row| cell(row).is_some()) {
            self.add(name, move |row| cell(row).map_or(String::new(), |value| value.to_string()));
        }
    }

    /// Writes it as CSV, atomically.
    pub(crate) fn save(self, path: &Path) -> Result<()> {
        storage::write(path, |out| {
            let mut writer = csv::Writer::from_writer(out);
            writer.write_record(self.columns.iter().map(|(name, _)| name))?;
            for row in self.rows {
                writer.write_record(self.columns.iter().map(|(_, cell)| cell(row)))?;
            }
            writer.flush()
        })
    }
}
