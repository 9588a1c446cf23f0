//! The column that says which of several joined sets each sample came from.

use super::column::{ColumnKind, RenderedSample};
use super::integers;
use super::packed::{Cell, PackedColumn, PackedIn};
use super::reader_facts::ReaderFacts;
use crate::error::Result;
use crate::loader::{Field, Job};
use crate::order::Digest;

pub(crate) struct Parts {
    /// The part of each sample.
    pub numbers: Vec<u32>,
    /// For a mixture, the share of each part in the order.
    pub shares: Option<Vec<f64>>,
}

impl Parts {
    pub(super) fn subset(&self, ids: &[usize]) -> Self {
        Self { numbers: ids.iter().map(|&id| self.numbers[id]).collect(), shares: self.shares.clone() }
    }
}

impl ColumnKind for Parts {
    fn len(&self) -> usize {
        self.numbers.len()
    }

    fn fields(&self, name: &str, _: &ReaderFacts) -> Vec<Field> {
        vec![Field::new::<i64>(name, &[])]
    }

    fn write(&self, name: &str, row: usize, _: &mut RenderedSample, job: &mut Job) -> Result<()> {
        job.set(name, self.numbers[row].into());
        Ok(())
    }

    fn digest(&self, digest: Digest, row: usize) -> Digest {
        digest.number(self.numbers[row].into())
    }

    fn packed_as(&self, name: &str) -> Option<PackedColumn> {
        Some(PackedColumn::new(name, integers::KIND, PackedIn::JsonNumbers, ()))
    }

    fn pack(&self, _: &str, row: usize) -> Result<Cell> {
        Ok(Cell::json(self.numbers[row]))
    }
}
