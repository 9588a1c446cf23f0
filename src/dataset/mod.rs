//! Your own fixed-shape data, with everything that the built-in readers get.
//!
//! Implement [`Dataset`], or wrap tensors that are already in memory in [`Tensors`]. For samples
//! whose length varies, see [`provider`](crate::provider).
//!
//! ```
//! use tch_feed::dataset::{Dataset, DatasetReader, Field, Row};
//! use tch_feed::Rng;
//!
//! struct NoisySquares;
//!
//! impl Dataset for NoisySquares {
//!     fn len(&self) -> usize {
//!         100
//!     }
//!
//!     fn fields(&self) -> Vec<Field> {
//!         vec![Field::new::<f32>("x", &[1]), Field::new::<f32>("y", &[])]
//!     }
//!
//!     fn read(&self, index: usize, rng: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
//!         let x = index as f32 / 100.0;
//!         row.set("x", &[x])?;
//!         row.set("y", &[x * x + 0.01 * rng.normal() as f32])?;
//!         Ok(())
//!     }
//! }
//!
//! let loader = DatasetReader::train(NoisySquares).loader().batch_size(25).build()?;
//! for batch in loader.epoch(0) {
//!     assert_eq!(batch?["x"].size(), [25, 1]);
//! }
//! # anyhow::Ok(())
//! ```

mod subset;
mod tensors;

use std::ops::Index;
use std::sync::Arc;

pub use subset::Subset;
use tch::{Kind, Tensor};
pub use tensors::Tensors;

use crate::error::{Error, Result, require};
use crate::loader::{self, Indexed, Job, LoaderBuilder, Names};
use crate::order::{Fingerprint, Phase};
use crate::random::Rng;

/// Samples of fixed shape that can be read by index, from many threads at once.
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

    /// The class of a sample, which only [`balanced`](LoaderBuilder::balanced) sampling needs.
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

mod sealed {
    pub trait Sealed: bytemuck::Pod + tch::kind::Element {}
}

/// A number type that a [`Field`] can hold: `u8`, `i8`, `i16`, `i32`, `i64`, `f32` or `f64`.
pub trait Element: sealed::Sealed {}

macro_rules! elements {
    ($($number:ty),*) => {$(
        impl sealed::Sealed for $number {}
        impl Element for $number {}
    )*};
}
elements!(u8, i8, i16, i32, i64, f32, f64);

/// The name, type and shape of one tensor of a sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    name: String,
    kind: Kind,
    shape: Vec<usize>,
}

impl Field {
    /// A field of `T`s. The shape has no batch axis, so a single number has shape `&[]`.
    pub fn new<T: Element>(name: impl Into<String>, shape: &[usize]) -> Self {
        Self { name: name.into(), kind: T::KIND, shape: shape.to_vec() }
    }
}

/// One sample's place in the batch. Writing to it writes the batch, with no copy between.
pub struct Row<'a> {
    job: &'a mut dyn Cells,
    fields: &'a [Field],
}

/// Hides a job's own lifetime.
trait Cells {
    fn bytes(&mut self, field: usize) -> &mut [u8];
}

impl Cells for Job<'_> {
    fn bytes(&mut self, field: usize) -> &mut [u8] {
        self.cell(field)
    }
}

impl Row<'_> {
    /// The values of a field, in row-major order. Fails on an unknown name or the wrong type.
    pub fn get_mut<T: Element>(&mut self, name: &str) -> Result<&mut [T]> {
        let found = self.fields.iter().position(|field| field.name == name);
        let index = found.ok_or_else(|| Error::settings(format!("the data set has no field {name:?}")))?;
        let kind = self.fields[index].kind;
        require!(kind == T::KIND, "the field {name:?} holds {kind:?}, not {:?}", T::KIND);
        // Only an empty field's bytes can be misaligned.
        Ok(bytemuck::try_cast_slice_mut(self.job.bytes(index)).unwrap_or_default())
    }

    /// Copies `values` into a field. Fails as [`get_mut`](Self::get_mut) does, or on the wrong length.
    pub fn set<T: Element>(&mut self, name: &str, values: &[T]) -> Result<()> {
        let cell = self.get_mut(name)?;
        if cell.len() != values.len() {
            return Err(Error::data(format!(
                "the field {name:?} takes {} values, not {}",
                cell.len(),
                values.len()
            )));
        }
        cell.copy_from_slice(values);
        Ok(())
    }
}

/// A batch of a [`Dataset`]. Index it by a field's name: `batch["x"]`.
#[derive(Debug)]
#[non_exhaustive]
pub struct DatasetBatch {
    /// One tensor for each field, in the order declared, with the batch axis first.
    pub tensors: Vec<Tensor>,
    /// `[n]`, i64: the index of each sample.
    pub ids: Tensor,
    fields: Arc<[Field]>,
}

impl DatasetBatch {
    /// The tensor of a field, if there is one of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(self.fields.iter().position(|field| field.name == name)?)
    }
}

impl Index<&str> for DatasetBatch {
    type Output = Tensor;

    /// Panics if there is no such field.
    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("the data set has no field {name:?}"))
    }
}

/// Reads a [`Dataset`].
#[must_use]
pub struct DatasetReader {
    data: Box<dyn Dataset>,
    fields: Arc<[Field]>,
    phase: Phase,
}

impl DatasetReader {
    /// [`train`](Self::train) or [`eval`](Self::eval), by the phase.
    pub fn new(data: impl Dataset, phase: Phase) -> Self {
        Self { fields: data.fields().into(), data: Box::new(data), phase }
    }

    /// Shuffles, and gives each sample a new generator in each epoch.
    pub fn train(data: impl Dataset) -> Self {
        Self::new(data, Phase::Train)
    }

    /// Keeps the order, and gives each sample the same generator in each epoch.
    pub fn eval(data: impl Dataset) -> Self {
        Self::new(data, Phase::Eval)
    }

    /// Goes on to the settings that all readers share.
    pub fn loader(self) -> LoaderBuilder<DatasetBatch> {
        LoaderBuilder::indexed(self.phase, |_| self.checked().map(Opened))
    }

    fn checked(self) -> Result<Self> {
        for (i, field) in self.fields.iter().enumerate() {
            require!(
                self.fields[..i].iter().all(|other| other.name != field.name),
                "two fields are named {:?}",
                field.name
            );
        }
        Ok(self)
    }
}

struct Opened(DatasetReader);

impl Indexed for Opened {
    fn len(&self) -> usize {
        self.0.data.len()
    }

    fn fields(&self) -> Vec<loader::Field> {
        let own = self.0.fields.iter().map(|field| loader::Field::new(field.kind, &field.shape));
        own.chain([loader::Field::new(Kind::Int64, &[])]).collect()
    }

    fn fill(&self, index: usize, rng: &mut Rng, job: &mut Job) -> Result<()> {
        let fields = &*self.0.fields;
        (0..fields.len()).for_each(|field| job.cell::<u8>(field).fill(0));
        job.cell(fields.len())[0] = index as i64;
        self.0.data.read(index, rng, &mut Row { job, fields }).map_err(Error::callback)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let fields = self.0.fields.iter().map(|f| format!("{} {:?} {:?}", f.name, f.kind, f.shape));
        fingerprint.set("reader", "dataset");
        fingerprint.set("fields", fields.collect::<Vec<_>>().join(", "));
        fingerprint.set("data", format!("{} samples {}", self.len(), self.0.data.fingerprint()).trim_end());
    }

    fn labels(&self) -> Option<Vec<i64>> {
        (0..self.len()).map(|index| self.0.data.class(index)).collect()
    }
}

impl Names for Opened {
    type Batch = DatasetBatch;

    fn batch(&self, mut tensors: Vec<Tensor>) -> DatasetBatch {
        let ids = tensors.remove(self.0.fields.len());
        DatasetBatch { tensors, ids, fields: self.0.fields.clone() }
    }
}
