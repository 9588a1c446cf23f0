//! Some of another data set's samples.

use super::{Dataset, Field, Row};
use crate::error::Result;
use crate::order::{Digest, check_subset};
use crate::random::Rng;

/// The samples of a data set at the given indices, numbered again from 0.
///
/// To take two subsets of one data set, put it in an [`Arc`](std::sync::Arc) and clone that.
///
/// ```
/// use tch_feed::dataset::{Dataset, Subset, Tensors};
/// use tch_feed::tch::{Tensor, kind};
///
/// let data = Tensors::new([("x", &Tensor::randn([10, 4], kind::FLOAT_CPU))])?;
/// assert_eq!(Subset::new(data, &[0, 3, 7])?.len(), 3);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Subset<D> {
    data: D,
    indices: Vec<usize>,
}

impl<D: Dataset> Subset<D> {
    /// Fails if `indices` is empty or one is out of range. An index may repeat.
    pub fn new(data: D, indices: &[usize]) -> Result<Self> {
        check_subset(indices, data.len())?;
        Ok(Self { data, indices: indices.to_vec() })
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    fn len(&self) -> usize {
        self.indices.len()
    }

    fn fields(&self) -> Vec<Field> {
        self.data.fields()
    }

    fn read(&self, index: usize, rng: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
        self.data.read(self.indices[index], rng, row)
    }

    fn class(&self, index: usize) -> Option<i64> {
        self.data.class(self.indices[index])
    }

    fn fingerprint(&self) -> String {
        let indices = Digest::of(self.indices.iter().map(|&index| index as u64));
        format!("subset {indices} of {} {}", self.data.len(), self.data.fingerprint())
    }
}
