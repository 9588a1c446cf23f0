//! Saved predictions, as CSV with a row for each sample.

use std::path::Path;

use crate::error::Result;
use crate::loader::Loader;
use crate::storage;
use crate::table::as_text;

pub(super) const NO_PREDICTIONS: &str = "no predictions were kept; set Validation::predictions(true)";

pub(super) struct PredictionTable<'a> {
    pub header: Vec<String>,
    /// Each sample's id, and its cells.
    pub rows: Box<dyn Iterator<Item = (i64, Vec<String>)> + 'a>,
}

impl<'a> PredictionTable<'a> {
    /// Puts what the loader calls each sample after the first `leading` columns.
    pub(super) fn with_names<B>(mut self, leading: usize, loader: &'a Loader<B>) -> Self {
        let reader = loader.reader();
        let columns = reader.identify(0);
        self.header.splice(leading..leading, columns.iter().map(|&(column, _)| column.into()));
        let rows = self.rows.map(move |(id, mut cells)| {
            let mut own: Vec<_> =
                reader.identify(id as usize).iter().map(|(_, cell)| as_text(cell)).collect();
            own.resize(columns.len(), String::new());
            cells.splice(leading..leading, own);
            (id, cells)
        });
        Self { header: self.header, rows: Box::new(rows) }
    }

    pub(super) fn save(self, path: impl AsRef<Path>) -> Result<()> {
        storage::write(path.as_ref(), |out| {
            let mut writer = csv::Writer::from_writer(out);
            writer.write_record(self.header)?;
            for (_, cells) in self.rows {
                writer.write_record(cells)?;
            }
            writer.flush()
        })
    }
}
