//! The kind of column that holds a whole number for each sample, such as that of its group. Mixing leaves it as it is.

use super::column::{Column, ColumnKind, RenderedSample};
use super::packed::{Cell, PackedColumn, PackedIn, PackedRows};
use super::reader_facts::ReaderFacts;
use crate::error::Result;
use crate::loader::{Field, Job};
use crate::order::Digest;

pub(super) const KIND: &str = "integers";

struct Integers(Vec<i64>);

impl Column {
    /// A whole number for each sample, such as that of its group or its key in a database. A batch has `[n]`, i64.
    pub fn integers(numbers: impl IntoIterator<Item = i64>) -> Self {
        Self::new(Integers(numbers.into_iter().collect()))
    }
}

impl ColumnKind for Integers {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn fields(&self, name: &str, _: &ReaderFacts) -> Vec<Field> {
        vec![Field::new::<i64>(name, &[])]
    }

    fn write(&self, name: &str, row: usize, _: &mut RenderedSample, job: &mut Job) -> Result<()> {
        job.set(name, self.0[row]);
        Ok(())
    }

    fn digest(&self, digest: Digest, row: usize) -> Digest {
        digest.number(self.0[row] as u64)
    }

    fn packed_as(&self, name: &str) -> Option<PackedColumn> {
        Some(PackedColumn::new(name, KIND, PackedIn::JsonNumbers, ()))
    }

    fn pack(&self, _: &str, row: usize) -> Result<Cell> {
        Ok(Cell::json(self.0[row]))
    }

    fn concat(&self, columns: &[Column]) -> Option<Result<Column>> {
        let rows = columns.iter().flat_map(|column| (0..column.len()).map(|id| column.locate_as::<Self>(id)));
        Some(Ok(Column::integers(rows.map(|(numbers, row)| numbers.0[row]))))
    }

    /// One set's weights may all happen to be whole.
    fn widened(&self) -> Option<Column> {
        Column::values(self.0.iter().map(|&number| number as f32)).ok()
    }
}

pub(super) fn unpack(rows: &PackedRows) -> Result<Column> {
    rows.numbers().map(Column::integers)
}
