//! The image reader's place in the engine.

use super::followers::Followers;
use super::{ImageBatch, ImageReader};
use crate::error::Result;
use crate::loader::{ClassFacts, Field, Identity, Indexed, Job, LoaderBuilder, NamedTensors, Settings};
use crate::order::{Blocks, Fingerprint, Shuffle};
use crate::printable::path_without_secrets;
use crate::random::Rng;
use crate::render::pipeline::Pipeline;
use crate::render::pixel_fields::PixelFields;
use crate::set::ImageSet;
use crate::set::paired_masks::PairedMasks;
use crate::set::store::SingleReads;
use crate::stats::Stats;
use crate::storage::Requests;

impl ImageReader {
    /// Goes on to the settings that all readers share.
    pub fn loader(self) -> LoaderBuilder<ImageBatch> {
        LoaderBuilder::indexed(self.phase, |settings| ImageSamples::new(self, settings))
    }
}

struct ImageSamples {
    pipeline: Pipeline,
    pixels: PixelFields,
    followers: Followers,
    is_by_windows: bool,
}

impl ImageSamples {
    fn new(mut reader: ImageReader, settings: &Settings) -> Result<Self> {
        let set = &mut reader.set;
        let is_by_windows =
            settings.shuffle && settings.shuffle_by.unwrap_or(set.usual_shuffle()) == Shuffle::Window;
        // One rank takes all of each block, and it is still in memory if the order is kept or the set is small.
        let takes_whole_blocks = settings.shard.world() == 1 && (!settings.shuffle || set.fits_in_a_window());
        set.reads_in_blocks =
            is_by_windows || (takes_whole_blocks && set.single_reads() == SingleReads::Slow);
        let mut settings = settings.clone();
        if set.targets.masks.is_some() {
            // Images and masks share the budget.
            settings.fetch.bytes /= 2;
            settings.fetch.threads = settings.fetch.threads.div_ceil(2);
        }
        let followers = Followers::new(&reader, &settings)?;
        let pipeline = Pipeline::new(reader, &settings)?;
        let pixels =
            PixelFields::new(&pipeline.packer, pipeline.recipe.geometry.size(), &pipeline.recipe.groups);
        Ok(Self { pipeline, pixels, followers, is_by_windows })
    }
}

impl Indexed for ImageSamples {
    type Batch = ImageBatch;
    type Requests = (Requests<ImageSet>, Requests<PairedMasks>);

    fn len(&self) -> usize {
        self.pipeline.set().len()
    }

    fn fields(&self) -> Vec<Field> {
        let mut fields = self.pixels.fields.clone();
        fields.push(match self.pipeline.set().vector_width() {
            Some(width) => Field::new::<f32>("labels", &[width]),
            None => Field::new::<i64>("labels", &[]),
        });
        fields.push(Field::new::<i64>("ids", &[]));
        fields.extend(self.followers.fields());
        fields
    }

    fn blocks(&self) -> Option<Blocks> {
        self.is_by_windows.then(|| self.pipeline.set().blocks())
    }

    fn samples_ahead(&self) -> usize {
        self.pipeline.images_ahead().max(self.followers.samples_ahead())
    }

    fn fetch(&self, id: usize, _: Rng) -> Self::Requests {
        let is_worth_it = self.pipeline.images_ahead() > 0;
        (self.pipeline.fetch(is_worth_it.then_some(id)), self.followers.fetch(id))
    }

    fn fill(&self, id: usize, rng: &mut Rng, requests: &Self::Requests, job: &mut Job) -> Result<()> {
        let set = self.pipeline.set();
        match set.vector_width() {
            Some(_) => set.write_vector(id, job.cell("labels")),
            None => job.set("labels", set.label(id)),
        }
        job.set("ids", id as i64);
        let packer = &self.pipeline.packer;
        let (image, mask) = requests;
        let trail = self.pipeline.render(id, rng.clone().into(), image, &mut |view, pixels| {
            self.pixels.write(packer, view, pixels, job)
        })?;
        self.followers.write(id, &trail, mask, job).map_err(|e| e.at(&set.path(id)))
    }

    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        self.followers.finish(tensors)?;
        self.pixels.finish(&self.pipeline.packer, tensors)
    }

    fn batch(&self, mut tensors: NamedTensors) -> ImageBatch {
        let (images, views) = self.pixels.take(&mut tensors);
        ImageBatch {
            images,
            views,
            labels: tensors.take("labels"),
            ids: tensors.take("ids"),
            masks: self.followers.take_masks(&mut tensors),
            boxes: self.followers.take_boxes(&mut tensors),
            ignored_id: self.followers.ignored_id(),
            packing: self.pipeline.packer.packing,
            label_kind: self.pipeline.set().label_kind(),
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.set("reader", "images");
        self.pipeline.fingerprint(fingerprint);
        self.followers.fingerprint(fingerprint);
        let set = self.pipeline.set();
        set.targets.fingerprint(set.class_count(), fingerprint);
    }

    fn report(&self, stats: &mut Stats) {
        self.pipeline.report(stats);
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.pipeline.set().is_labelled().then(|| self.pipeline.set().labels().collect())
    }

    fn identify(&self, id: usize) -> Identity {
        let set = self.pipeline.set();
        let name = || path_without_secrets(&set.path(id)).to_string_lossy().into();
        Vec::from_iter((id < set.len()).then(|| ("name", name())))
    }

    fn classes(&self) -> Option<ClassFacts> {
        self.pipeline.set().class_facts()
    }
}
