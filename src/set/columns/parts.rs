//! The column that says which of several joined sets each sample came from.

use super::column::{ColumnKind, Sample};
use super::frame::Frame;
use super::integers;
use super::packed::{Cell, PackedColumn, Place};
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

    fn fields(&self, name: &str, _: &Frame) -> Vec<Field> {
        vec![Field::new::<i64>(name, &[])]
    }

    fn write(&self, name: &str, row: usize, _: &mut Sample, job: &mut Job) -> Result<()> {
        job.set(name, self.numbers[row].into());
        Ok(())
    }

    fn digest(&self, digest: Digest, row: usize) -> Digest {
        digest.number(self.numbers[row].into())
    }

    fn packed_as(&self, name: &str) -> Option<PackedColumn> {
        Some(PackedColumn::new(name, integers::KIND, Place::JsonNumbers, ()))
    }

    fn pack(&self, _: &str, row: usize) -> Result<Cell> {
        Ok(Cell::json(self.numbers[row]))
    }
}
