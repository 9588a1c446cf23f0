//! What a reader whose samples can be read by index gives the engine.

use super::field::Field;
use super::job::Job;
use super::reader::Reader;
use crate::device::NamedTensors;
use crate::error::Result;
use crate::order::{Blocks, Fingerprint, MixturePart};
use crate::random::Rng;

pub(crate) trait Indexed: Reader {
    type Batch;
    /// What [`fetch`](Self::fetch) asked for.
    type Requests: Default + Send + Sync;

    fn len(&self) -> usize;

    fn fields(&self) -> Vec<Field>;

    /// The jobs that one sample is cut into. Each gets a copy of the sample's generator, and a
    /// sample of several jobs finds its own substitutes.
    fn jobs_in_a_row(&self) -> usize {
        1
    }

    /// Its blocks, if it is to be shuffled by windows.
    fn blocks(&self) -> Option<Blocks> {
        None
    }

    /// Its parts, if it is a mixture.
    fn mixture(&self) -> Option<Vec<MixturePart>> {
        None
    }

    /// How many samples are worth fetching ahead just now.
    fn samples_ahead(&self) -> usize {
        0
    }

    /// On the planning thread: asks for the bytes that `fill` will want with the same generator.
    fn fetch(&self, _index: usize, _: Rng) -> Self::Requests {
        Self::Requests::default()
    }

    /// On a worker: writes one sample, which may or may not have been fetched.
    fn fill(&self, index: usize, rng: &mut Rng, requests: &Self::Requests, job: &mut Job) -> Result<()>;

    /// On the user's thread.
    fn batch(&self, tensors: NamedTensors) -> Self::Batch;

    fn fingerprint(&self, fingerprint: &mut Fingerprint);

    /// Each sample's class, for balanced sampling.
    fn labels(&self) -> Option<Vec<i64>> {
        None
    }
}
