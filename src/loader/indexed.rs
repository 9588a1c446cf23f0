//! What a reader whose samples can be read by index gives the engine.

use super::field::Field;
use super::job::Job;
use super::named::NamedTensors;
use crate::error::Result;
use crate::order::Fingerprint;
use crate::random::Rng;
use crate::stats::Stats;

pub(crate) trait Indexed: Send + Sync + 'static {
    type Batch;

    fn len(&self) -> usize;

    fn fields(&self) -> Vec<Field>;

    /// The jobs that one sample is cut into. Each gets a copy of the sample's generator, and a
    /// sample of several parts finds its own substitutes.
    fn parts(&self) -> usize {
        1
    }

    /// On a worker: writes one sample.
    fn fill(&self, index: usize, rng: &mut Rng, job: &mut Job) -> Result<()>;

    /// On the tensor thread: turns a batch's buffers, now on the device, into its final tensors.
    fn finish(&self, _: &mut NamedTensors) -> Result<()> {
        Ok(())
    }

    /// On the user's thread.
    fn batch(&self, tensors: NamedTensors) -> Self::Batch;

    fn fingerprint(&self, fingerprint: &mut Fingerprint);

    fn report(&self, _: &mut Stats) {}

    /// Each sample's class, for balanced sampling.
    fn labels(&self) -> Option<Vec<i64>> {
        None
    }

    fn classes(&self) -> Option<usize> {
        None
    }
}
