//! The kind of column that holds any number of values for each sample, such as one for each of its boxes.

use super::column::{Column, ColumnKind, Sample};
use super::frame::Frame;
use crate::error::Result;
use crate::loader::{Field, Job, NamedTensors};
use crate::order::Digest;
use crate::table::Ragged;

struct Lists(Ragged<f32>);

impl Column {
    /// Any number of values for each sample. A batch has `NAME`, f32, with the values of its n samples end to end, and
    /// `NAME.offsets` `[n + 1]`.
    pub fn lists(rows: impl IntoIterator<Item = impl IntoIterator<Item = f32>>) -> Self {
        Self::new(Lists(rows.into_iter().collect()))
    }
}

impl ColumnKind for Lists {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn fields(&self, name: &str, _: &Frame) -> Vec<Field> {
        vec![Field::ragged::<f32>(name, &[])]
    }

    fn write(&self, name: &str, row: usize, sample: &mut Sample, job: &mut Job) -> Result<()> {
        let values = self.0.row(row);
        match &sample.kept_items {
            Some(kept) => kept.iter().for_each(|&item| job.push(name, &[values[item]])),
            None => job.push(name, values),
        }
        Ok(())
    }

    fn digest(&self, digest: Digest, row: usize) -> Digest {
        digest.bytes(bytemuck::cast_slice(self.0.row(row)))
    }

    fn item_count(&self, row: usize) -> Option<usize> {
        Some(self.0.row(row).len())
    }

    fn finish(&self, name: &str, tensors: &mut NamedTensors) -> Result<()> {
        tensors.show_offsets(name);
        Ok(())
    }
}
