//! The image reader's place in the engine.

use super::pipeline::Pipeline;
use super::{ImageBatch, ImageReader, ImageSet};
use crate::error::Result;
use crate::loader::{ClassFacts, Field, Indexed, Job, LoaderBuilder, NamedTensors};
use crate::order::Fingerprint;
use crate::random::Rng;
use crate::stats::Stats;
use crate::storage::Requests;

impl ImageReader {
    /// Goes on to the settings that all readers share.
    pub fn loader(self) -> LoaderBuilder<ImageBatch> {
        LoaderBuilder::indexed(self.phase, |settings| {
            self.set.warn_of_doubts();
            Pipeline::new(self, settings).map(ImageSamples)
        })
    }
}

struct ImageSamples(Pipeline);

impl Indexed for ImageSamples {
    type Batch = ImageBatch;
    type Requests = Requests<ImageSet>;

    fn len(&self) -> usize {
        self.0.set().len()
    }

    fn fields(&self) -> Vec<Field> {
        vec![self.0.field("images", &[]), Field::new::<i64>("labels", &[]), Field::new::<i64>("ids", &[])]
    }

    fn samples_ahead(&self) -> usize {
        self.0.images_ahead()
    }

    fn fetch(&self, id: usize, _: Rng) -> Self::Requests {
        self.0.fetch([id])
    }

    fn fill(&self, id: usize, rng: &mut Rng, requests: &Self::Requests, job: &mut Job) -> Result<()> {
        job.set("labels", self.0.set().label(id));
        job.set("ids", id as i64);
        self.0.write(id, rng.clone(), requests, job.cell("images"))
    }

    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        tensors.update("images", |images| self.0.packer.finish(images))
    }

    fn batch(&self, mut tensors: NamedTensors) -> ImageBatch {
        ImageBatch {
            images: tensors.take("images"),
            labels: tensors.take("labels"),
            ids: tensors.take("ids"),
            packing: self.0.packer.packing,
            classes: self.0.set().is_labelled().then(|| self.0.set().class_count()),
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.set("reader", "images");
        self.0.fingerprint(fingerprint);
    }

    fn report(&self, stats: &mut Stats) {
        self.0.report(stats);
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.0.set().is_labelled().then(|| self.0.set().labels().collect())
    }

    fn classes(&self) -> Option<ClassFacts> {
        self.0.set().class_facts()
    }
}
