//! The trait that a user's data set implements.

use std::sync::Arc;

use super::row::Row;
use crate::loader::Field;
use crate::random::Rng;

/// Samples that can be read by index, from many threads at once.
///
/// See the [example of the module](crate::dataset).
pub trait Dataset: Send + Sync + 'static {
    /// The number of samples.
    fn len(&self) -> usize;

    /// The tensors of one sample.
    fn fields(&self) -> Vec<Field>;

    /// Writes sample `index` into `row`, which starts as zeros. For reproducible batches, take all
    /// randomness from `rng`. Avoid tensor calls here: each can start an OpenMP team.
    fn read(&self, index: usize, rng: &mut Rng, row: &mut Row) -> anyhow::Result<()>;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The class of a sample, which only [`balanced`](crate::LoaderBuilder::balanced) sampling needs.
    fn class(&self, _index: usize) -> Option<i64> {
        None
    }

    /// A text that changes when the data does, such as a version. A saved position is refused if
    /// this, the length or the fields differ.
    fn fingerprint(&self) -> String {
        String::new()
    }
}

impl<D: Dataset + ?Sized> Dataset for Arc<D> {
    fn len(&self) -> usize {
        D::len(self)
    }

    fn fields(&self) -> Vec<Field> {
        D::fields(self)
    }

    fn read(&self, index: usize, rng: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
        D::read(self, index, rng, row)
    }

    fn class(&self, index: usize) -> Option<i64> {
        D::class(self, index)
    }

    fn fingerprint(&self) -> String {
        D::fingerprint(self)
    }
}
