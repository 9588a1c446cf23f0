//! A user's data set in the engine.

use std::sync::Arc;

use super::batch::DatasetBatch;
use super::row::Row;
use super::samples::Dataset;
use crate::error::{Error, Result, require};
use crate::kinds;
use crate::loader::{Field, Indexed, Job, LoaderBuilder, NamedTensors, Reader};
use crate::order::{Fingerprint, Phase};
use crate::random::Rng;

/// The NUL keeps it apart from the names that users give.
const IDS: &str = "\0ids";

/// Reads a [`Dataset`].
///
/// See the [example of the module](crate::dataset).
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
        LoaderBuilder::indexed(self.phase, |_| self.checked())
    }

    fn checked(self) -> Result<Self> {
        for (i, field) in self.fields.iter().enumerate() {
            require!(
                self.fields[..i].iter().all(|other| other.name != field.name),
                "two fields are named {:?}",
                field.name
            );
            require!(
                !field.is_ragged() || field.item_bytes() > 0,
                "the ragged field {:?} has items with no values",
                field.name
            );
        }
        Ok(self)
    }
}

impl Indexed for DatasetReader {
    type Batch = DatasetBatch;
    type Requests = ();

    fn len(&self) -> usize {
        self.data.len()
    }

    fn fields(&self) -> Vec<Field> {
        self.fields.iter().cloned().chain([Field::new::<i64>(IDS, &[])]).collect()
    }

    fn fill(&self, index: usize, rng: &mut Rng, _: &(), job: &mut Job) -> Result<()> {
        let fields = &*self.fields;
        for field in fields.iter().filter(|field| !field.is_ragged()) {
            job.cell::<u8>(&field.name).fill(0);
        }
        job.set(IDS, index as i64);
        self.data.read(index, rng, &mut Row { job: job.reborrow(), fields }).map_err(Error::callback)
    }

    fn batch(&self, mut named: NamedTensors) -> DatasetBatch {
        let fields = self.fields.clone();
        let tensors = fields.iter().map(|field| named.take(&field.name)).collect();
        let offsets =
            fields.iter().map(|field| field.is_ragged().then(|| named.take_offsets(&field.name))).collect();
        DatasetBatch { tensors, ids: named.take(IDS), offsets, fields }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let fields = self.fields.iter().map(describe);
        fingerprint.set("reader", "dataset");
        fingerprint.set("fields", fields.collect::<Vec<_>>().join(", "));
        fingerprint.set("data", format!("{} samples {}", self.len(), self.data.fingerprint()).trim_end());
    }

    fn labels(&self) -> Option<Vec<i64>> {
        (0..self.len()).map(|index| self.data.class(index)).collect()
    }
}

impl Reader for DatasetReader {}

// Saved positions hold this text.
fn describe(field: &Field) -> String {
    let sizes: Vec<String> = field.shape.iter().map(usize::to_string).collect();
    let ragged = if field.is_ragged() { " ragged" } else { "" };
    format!("{} {} [{}]{ragged}", field.name, kinds::name(field.kind), sizes.join(", "))
}
