//! Tables of predictions that say which sample each row is.

use std::path::Path;

use super::report::{Prediction, Report};
use crate::error::{Result, require};
use crate::loader::Loader;
use crate::storage;
use crate::table::as_text;

/// A sample's id, and its cells.
pub(super) type Row = (i64, Vec<String>);

/// Writes each row with the name of its sample after the first `leading` cells, of which the first is its id.
pub(super) fn save_named<B>(
    path: &Path,
    loader: &Loader<B>,
    mut header: Vec<String>,
    leading: usize,
    rows: impl Iterator<Item = Row>,
) -> Result<()> {
    let columns: Vec<_> =
        loader.reader().identify(0).into_iter().map(|(column, _)| column.to_owned()).collect();
    header.splice(leading..leading, columns.iter().cloned());
    storage::write(path, |out| {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(header)?;
        for (id, mut cells) in rows {
            let mut own: Vec<_> =
                loader.reader().identify(id as usize).iter().map(|(_, cell)| as_text(cell)).collect();
            own.resize(columns.len(), String::new());
            cells.splice(leading..leading, own);
            writer.write_record(cells)?;
        }
        writer.flush()
    })
}

impl Report {
    /// As [`save_predictions`](Self::save_predictions), with more columns: the sample's `name`, or its `slide`, `x` and `y`;
    /// `label_name` and `prediction_name` if the classes have names; and `probability_0` and so on. It needs
    /// [`Validation::details`](super::Validation::details), and the loader of the validation, on any rank.
    pub fn save_details<B>(&self, path: impl AsRef<Path>, loader: &Loader<B>) -> Result<()> {
        let kept = &self.counts.probabilities;
        require!(
            kept.is_some() || self.samples() == 0,
            "no details were kept; set Validation::details(true)"
        );
        let names = loader.classes().unwrap_or_default().names;
        let mut header = ["id", "label", "prediction", "probability"].map(String::from).to_vec();
        let leading = header.len();
        if !names.is_empty() {
            header.extend(["label_name", "prediction_name"].map(String::from));
        }
        header.extend((0..self.counts.labels.len()).map(|class| format!("probability_{class}")));
        header.extend(self.counts.hash_column());
        let row = |Prediction { id, label, prediction, probability }| {
            let shown_label = if label < 0 { String::new() } else { label.to_string() };
            let mut cells =
                vec![id.to_string(), shown_label, prediction.to_string(), format!("{probability:.6}")];
            if !names.is_empty() {
                cells.extend(
                    [label, prediction]
                        .map(|class| names.get(class as usize).map_or(String::new(), |name| as_text(name))),
                );
            }
            cells.extend(
                kept.iter().flat_map(|kept| kept.get(&id)).flatten().map(|each| format!("{each:.6}")),
            );
            cells.extend(self.counts.hash_cell(id));
            (id, cells)
        };
        save_named(path.as_ref(), loader, header, leading, self.predictions().map(row))
    }
}
