//! Tensors that are already in memory, as a data set.

use std::fmt;
use std::sync::Arc;

use tch::{Device, Kind, Tensor};

use super::{Dataset, Field, Row};
use crate::error::{Error, Result, require};
use crate::order::Digest;
use crate::random::Rng;

/// Named tensors whose first axis is the sample, as in PyTorch's `TensorDataset`.
///
/// They are copied once, so later changes to them do not reach the batches. Clones share the copy.
/// A field named `labels` with one i64 for each sample gives the classes for balanced sampling.
///
/// ```
/// use tch_feed::dataset::{DatasetReader, Tensors};
/// use tch_feed::tch::{Tensor, kind};
///
/// let (x, labels) = (Tensor::randn([10, 4], kind::FLOAT_CPU), Tensor::arange(10, kind::INT64_CPU));
/// let data = Tensors::new([("x", &x), ("labels", &labels)])?;
/// let batch = DatasetReader::eval(data).loader().build()?.epoch(0).next().unwrap()?;
/// assert_eq!(batch["x"], x);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Tensors {
    len: usize,
    columns: Arc<[(Field, Vec<u8>)]>,
}

impl Tensors {
    /// Fails unless there is a tensor, and all have the same length along their first axis.
    pub fn new<'a>(tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Self> {
        let mut len = None;
        let mut columns = Vec::new();
        for (name, tensor) in tensors {
            let kind = tensor.f_kind()?;
            let size = tensor.size();
            require!(!size.is_empty(), "the tensor {name:?} has no axis for samples");
            let expected = *len.get_or_insert(size[0]);
            require!(
                size[0] == expected,
                "the tensor {name:?} has {} samples, but the first has {expected}",
                size[0]
            );
            let mut bytes = vec![0; tensor.numel() * kind.elt_size_in_bytes()];
            tensor.f_to_device(Device::Cpu)?.f_copy_data_u8(&mut bytes, tensor.numel())?;
            let shape: Vec<usize> = size[1..].iter().map(|&size| size as usize).collect();
            columns.push((Field::of_kind(name, kind, &shape), bytes));
        }
        let len = len.ok_or_else(|| Error::settings("a data set needs at least one tensor"))?;
        Ok(Self { len: len as usize, columns: columns.into() })
    }

    fn row<'a>(&self, bytes: &'a [u8], index: usize) -> &'a [u8] {
        let width = bytes.len() / self.len;
        &bytes[index * width..][..width]
    }
}

impl Dataset for Tensors {
    fn len(&self) -> usize {
        self.len
    }

    fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|(field, _)| field.clone()).collect()
    }

    fn read(&self, index: usize, _: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
        for (field, bytes) in self.columns.iter() {
            // By name, because a data set that wraps this one may add fields of its own.
            anyhow::ensure!(row.fields.contains(field), "the row has no field like {field:?}");
            row.job.cell(&field.name).copy_from_slice(self.row(bytes, index));
        }
        Ok(())
    }

    fn class(&self, index: usize) -> Option<i64> {
        let (_, bytes) =
            self.columns.iter().find(|(field, _)| &*field.name == "labels" && field.kind == Kind::Int64)?;
        self.row(bytes, index).try_into().ok().map(i64::from_ne_bytes)
    }

    /// A hash of up to 1,024 samples, spread evenly.
    fn fingerprint(&self) -> String {
        let indices = (0..self.len).step_by(self.len.div_ceil(1024).max(1));
        let rows =
            indices.flat_map(|index| self.columns.iter().map(move |(_, bytes)| self.row(bytes, index)));
        rows.fold(Digest::default(), Digest::bytes).to_string()
    }
}

impl fmt::Debug for Tensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensors").field("len", &self.len).field("fields", &self.fields()).finish()
    }
}
