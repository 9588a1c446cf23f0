//! What a reader gives the engine: `plan` on the planning thread, `fill` on the workers, and `finish`
//! on the tensor thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cancel::Cancel;
use super::field::Field;
use super::job::Job;
use super::named::NamedTensors;
use crate::cure::Message;
use crate::error::Result;
use crate::order::{Cursor, Fingerprint};
use crate::stats::{Skip, Stats};

/// All the batches of a loader, in every epoch.
pub(crate) trait Schedule: Send + Sync {
    /// Plans the rest of an epoch.
    fn planner(self: Arc<Self>, from: Cursor, cancel: &Cancel) -> Box<dyn Planner>;

    /// This rank's number of batches in an epoch, if it is known.
    fn steps(&self) -> Option<usize>;

    /// Turns a batch's buffers, now on the device, into its final tensors.
    fn finish(&self, tensors: &mut NamedTensors) -> Result<()>;

    fn fingerprint(&self, fingerprint: &mut Fingerprint);

    /// Adds what only the reader knows.
    fn report(&self, stats: &mut Stats);

    /// It is `None` unless labels are class numbers.
    fn classes(&self) -> Option<ClassFacts> {
        None
    }

    /// What a sample is called, as the cells of a table with their columns. There are none if it has only its id.
    fn identify(&self, _id: usize) -> Identity {
        Vec::new()
    }

    /// For patches, by id: what ties a saved prediction to its patch of its slide.
    fn patch_hashes(&self, _ids: &[i64]) -> Result<BTreeMap<i64, u32>> {
        Ok(BTreeMap::new())
    }
}

pub(crate) type Identity = Vec<(&'static str, String)>;

/// What a reader knows of its classes.
#[derive(Default)]
pub(crate) struct ClassFacts {
    pub count: usize,
    /// There are none if the labels were numbers.
    pub names: Vec<String>,
    /// If the numbers came from sorting names, and so shift where a class is missing, how to give others.
    pub sorted_advice: Option<Message>,
    pub may_count_from_one: bool,
    /// Why a model that was trained elsewhere may number the classes in another way, if they are numerals.
    pub text_order: Option<Message>,
}

pub(crate) trait Planner {
    /// The next batch, or `None` at the end of the epoch. An error ends the run.
    fn plan(&mut self) -> Result<Option<Plan>>;
}

pub(crate) type Fill = Box<dyn Fn(&mut Job) -> Result<()> + Send + Sync>;

/// One batch, before any of it is read.
pub(crate) struct Plan {
    pub fields: Arc<[Field]>,
    pub rows: usize,
    /// The jobs that each row is cut into.
    pub parts: usize,
    pub fill: Fill,
    pub size: BatchSize,
    /// Samples that planning itself passed over.
    pub skips: Vec<Skip>,
    /// Names the batch, for the generator of the `map` hook.
    pub key: [u64; 2],
    /// The position once this batch is delivered.
    pub after: Cursor,
}

impl Plan {
    pub(super) fn jobs(&self) -> usize {
        self.rows * self.parts
    }
}

/// What the host knows of a batch's size, so that nobody has to ask the device.
#[derive(Clone, Default)]
pub(crate) struct BatchSize {
    pub samples: usize,
    pub cost: usize,
    /// For each group of sequences: the most parts in a sample, and the most steps in a part.
    pub longest: Vec<[usize; 2]>,
}
