//! A batch of a user's data set.

use std::ops::Index;
use std::sync::Arc;

use tch::Tensor;

use crate::loader::Field;

/// A batch of a [`Dataset`](super::Dataset). Index it by a field's name: `batch["x"]`.
///
/// See the [example of the module](crate::dataset).
#[derive(Debug)]
#[non_exhaustive]
pub struct DatasetBatch {
    /// One tensor for each field, in the order declared, with the batch axis first. A ragged field
    /// has the items of all samples along that axis.
    pub tensors: Vec<Tensor>,
    /// `[n]`, i64: the index of each sample.
    pub ids: Tensor,
    pub(super) offsets: Vec<Option<Tensor>>,
    pub(super) fields: Arc<[Field]>,
}

impl DatasetBatch {
    /// The tensor of a field, if there is one of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(self.position(name)?)
    }

    /// `[n + 1]`, i64: sample `i` has the items from `offsets[i]` up to `offsets[i + 1]` of a ragged
    /// field. It is `None` for any other name.
    pub fn offsets(&self, name: &str) -> Option<&Tensor> {
        self.offsets[self.position(name)?].as_ref()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| *field.name == *name)
    }
}

impl Index<&str> for DatasetBatch {
    type Output = Tensor;

    /// Panics if there is no such field.
    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("the data set has no field {name:?}"))
    }
}
