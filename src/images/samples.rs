//! The image reader's place in the engine.

use std::sync::Arc;

use super::batch::{Boxes, ImageBatch};
use super::reader::ImageReader;
use crate::error::{Error, Result, require};
use crate::loader::{
    ClassFacts, Field, Identity, Indexed, Job, LoaderBuilder, NamedTensors, Reader, Settings,
};
use crate::order::{Blocks, Fingerprint, MixturePart, Shuffle};
use crate::printable::path_without_secrets;
use crate::random::Rng;
use crate::render::bands::BandRenderer;
use crate::render::columns::{ColumnWriter, require_trail};
use crate::render::originals::Originals;
use crate::render::pipeline::Pipeline;
use crate::render::pixel_fields::{IMAGES, PixelFields};
use crate::render::reads::SetReads;
use crate::set::columns::{BOXES, Column, DrawnOn, MASKS, PLACEMENTS, Placements, ReaderFacts};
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
    bands: Option<BandRenderer>,
    columns: Arc<ColumnWriter>,
    originals: Option<Arc<Originals>>,
    drawn_on: Option<DrawnOn>,
    is_by_windows: bool,
}

impl ImageSamples {
    fn new(mut reader: ImageReader, settings: &Settings) -> Result<Self> {
        let bands = reader.bands.take();
        reader.decoding.reads_bands = bands.is_some();
        let ImageReader { ref set, ref recipe, drawn_on, decoding, least_visible, .. } = reader;
        let tells_placements = reader.tells_placements || set.columns.any_moves_with_pixels();
        require!(
            (0.0..=1.0).contains(&least_visible),
            "the least visible share is {least_visible}, but must be from 0 to 1"
        );
        require!(!reader.tells_placements || !recipe.has_views(), "several views have no one placement");
        require_trail(&set.columns, recipe)?;
        require!(
            drawn_on != Some(DrawnOn::Upright) || decoding.exif_orientation,
            "targets that were drawn on the upright picture need its EXIF orientation, which is turned off"
        );
        let is_by_windows =
            settings.shuffle && settings.shuffle_by.unwrap_or(set.usual_shuffle()) == Shuffle::Window;
        // One rank takes all of each block, and it is still in memory if the order is kept or the set is small.
        let takes_whole_blocks = settings.shard.world() == 1 && (!settings.shuffle || set.fits_in_a_window());
        let in_blocks = is_by_windows || (takes_whole_blocks && set.single_reads() == SingleReads::Slow);
        let pipeline = reader.into_pipeline(in_blocks, settings)?;

        let set = pipeline.set();
        let size = pipeline.recipe.geometry.size();
        let pixels = PixelFields::new(&pipeline.packer, size, &pipeline.recipe.groups);
        let packing = pipeline.packer.packing;
        let renderer = |bands| BandRenderer::new(&bands, set, &pipeline.recipe, pipeline.decoding, packing);
        let bands = bands.map(renderer).transpose()?;
        let mut own_fields =
            bands.as_ref().map_or(pixels.fields.clone(), |bands| vec![bands.field(IMAGES, size)]);
        own_fields.push(Field::new::<i64>("ids", &[]));
        let packing = bands.is_none().then_some(packing);
        let facts =
            ReaderFacts { size, drawn_on, decoding, is_fused: settings.fused, packing, least_visible };
        let mut columns = set.columns.clone();
        if tells_placements {
            columns.insert(PLACEMENTS, Column::new(Placements(set.len())))?;
        }
        let name_the_image = |error: Error| match error.sample() {
            Some(id) => error.at(&set.path(id as usize)),
            None => error,
        };
        let columns = ColumnWriter::new(&columns, facts, own_fields, settings).map_err(name_the_image)?;
        let has_boxes = columns.columns.iter().any(|(name, _)| name == BOXES);
        let changes_pixels = bands.is_some() || !pipeline.recipe.augmentations.is_empty();
        let originals =
            (has_boxes && !changes_pixels).then(|| Arc::new(Originals::new(set.clone(), pipeline.decoding)));
        Ok(Self { pipeline, pixels, bands, columns, originals, drawn_on, is_by_windows })
    }
}

impl Indexed for ImageSamples {
    type Batch = ImageBatch;
    type Requests = Requests<SetReads>;

    fn len(&self) -> usize {
        self.pipeline.set().len()
    }

    fn fields(&self) -> Vec<Field> {
        self.columns.fields.clone()
    }

    fn blocks(&self) -> Option<Blocks> {
        self.is_by_windows.then(|| self.pipeline.set().blocks())
    }

    fn mixture(&self) -> Option<Vec<MixturePart>> {
        let set = self.pipeline.set();
        let mut parts = set.columns.mixture()?;
        for part in parts.iter_mut().filter(|_| self.is_by_windows) {
            part.blocks = set.subset(&part.ids).ok().map(|own| own.blocks());
        }
        Some(parts)
    }

    fn samples_ahead(&self) -> usize {
        self.pipeline.images_ahead()
    }

    fn fetch(&self, id: usize, _: Rng) -> Self::Requests {
        self.pipeline.fetch([id])
    }

    fn fill(&self, id: usize, rng: &mut Rng, requests: &Self::Requests, job: &mut Job) -> Result<()> {
        job.set("ids", id as i64);
        let packer = &self.pipeline.packer;
        let chance = rng.clone().into();
        let trail = match &self.bands {
            Some(bands) => self.pipeline.render_bands(bands, id, chance, requests, job.cell(IMAGES))?,
            None => self.pipeline.render(id, chance, requests, &mut |view, pixels| {
                self.pixels.write(packer, view, pixels, job)
            })?,
        };
        let read = |column: &Column, position| self.pipeline.read_column(column, position, id, requests);
        self.columns.write(id, Some(&trail), read, job).map_err(|e| e.at(&self.pipeline.set().path(id)))
    }

    fn batch(&self, mut tensors: NamedTensors) -> ImageBatch {
        let (images, views) = self.pixels.take(&mut tensors);
        let labels = tensors.take("labels");
        let ids = tensors.take("ids");
        let mut columns = self.columns.take(tensors);
        let masks = columns.remove(MASKS);
        let boxes = Boxes::take(&mut columns);
        ImageBatch {
            originals: self.originals.clone(),
            images,
            views,
            labels,
            ids,
            masks,
            boxes,
            columns,
            packing: self.pipeline.packer.packing,
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.set("reader", "images");
        self.pipeline.fingerprint(fingerprint);
        if self.drawn_on == Some(DrawnOn::Stored) {
            fingerprint.set("targets drawn on", "the stored picture");
        }
        self.bands.iter().for_each(|bands| bands.fingerprint(fingerprint));
        if self.columns.facts.least_visible > 0.0 {
            fingerprint.set("least visible share", self.columns.facts.least_visible);
        }
        let columns = &self.pipeline.set().columns;
        // Single classes are part of the entry for the data.
        if columns.labels.are_vectors() {
            fingerprint.set("targets", Column::shared(columns.labels.clone()).describe());
        }
        columns.fingerprint(fingerprint);
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.pipeline.set().is_labelled().then(|| self.pipeline.set().labels().collect())
    }
}

impl Reader for ImageSamples {
    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        self.columns.finish(tensors)?;
        match &self.bands {
            Some(bands) => tensors.update(IMAGES, |images| bands.finish(images)),
            None => self.pixels.finish(&self.pipeline.packer, tensors),
        }
    }

    fn can_keep_cache(&self) -> bool {
        self.bands.is_none()
    }

    fn report(&self, stats: &mut Stats) {
        self.pipeline.report(stats);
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
