//! The slide reader's place in the engine.

use super::region::{ReadOptions, Region};
use super::region_reader::RegionReader;
use super::resolve::Resolved;
use super::set::PatchLabels;
use super::tile_store::TileStore;
use super::{PatchBatch, SlideReader};
use crate::error::{Result, require};
use crate::images::mix::LabelKind;
use crate::images::pixel_fields::PixelFields;
use crate::loader::{ClassFacts, Field, Indexed, Job, LoaderBuilder, NamedTensors, Settings};
use crate::logging::warning;
use crate::order::{Digest, Fingerprint, Phase};
use crate::packer::Packer;
use crate::pixels::crop::Decoded;
use crate::pixels::scratch::Scratch;
use crate::pixels::views::{Deliver, change_all, crop_all};
use crate::random::Rng;
use crate::stats::Stats;
use crate::storage::Requests;

impl SlideReader {
    /// Goes on to the settings that all readers share. `build` opens each slide and checks each patch.
    pub fn loader(self) -> LoaderBuilder<PatchBatch> {
        let train = self.phase == Phase::Train;
        let budget = self.options.budget;
        LoaderBuilder::indexed(self.phase, |settings| PatchSamples::new(self, settings))
            .drop_last(train)
            .cache_bytes(budget)
    }
}

struct PatchSamples {
    reader: SlideReader,
    regions: Vec<Region>,
    output: (usize, usize),
    slides: RegionReader,
    packer: Packer,
    pixels: PixelFields,
    class_count: usize,
}

impl PatchSamples {
    fn new(reader: SlideReader, settings: &Settings) -> Result<Self> {
        let origin = reader
            .set
            .origins
            .iter()
            .chain(&reader.set.slides)
            .next()
            .map(|path| format!("{}: ", path.display()));
        require!(!reader.set.is_empty(), "{}there are no patches to read", origin.unwrap_or_default());
        let packer = Packer::new(reader.packing()?, settings.fused, settings.device)?;
        let mut resolved = Resolved::new(&reader, settings.workers.count())?;
        reader.augmentations.check(resolved.output)?;
        reader.groups.check(&reader.augmentations)?;
        let pixels = PixelFields::new(&packer, resolved.output, &reader.groups);
        let (width, height) = resolved.output;
        let size = reader.size;
        if reader.resize.is_none() && width != size {
            warning!(
                "the patches' own size of {width} x {height} beats the size {size}; to change it, set SlideReader::resize"
            );
        }
        if !settings.shuffle {
            resolved.mark_neighbours(&reader.options);
        }
        let options = ReadOptions { budget: settings.cache_bytes, ..reader.options };
        let slides = RegionReader::new(resolved.slides, options, settings.fetch);
        Ok(Self {
            class_count: reader.set.class_count(),
            reader,
            regions: resolved.regions,
            output: resolved.output,
            slides,
            packer,
            pixels,
        })
    }

    /// From the patch in `scratch.image`.
    fn render(&self, rng: Rng, scratch: &mut Scratch, deliver: Deliver) -> Result<()> {
        let SlideReader { augmentations, groups, filter, .. } = &self.reader;
        if groups.0.is_empty() {
            augmentations.draw(self.output, rng).render(scratch)?;
            deliver(0, &scratch.image);
            return Ok(());
        }
        let views = groups.draw(augmentations, self.output, *filter, rng)?;
        let patch = std::mem::take(&mut scratch.image);
        crop_all(&views, Decoded::whole(&patch, 1), scratch);
        scratch.image = patch;
        change_all(&views, scratch, deliver).map(drop)
    }
}

impl Indexed for PatchSamples {
    type Batch = PatchBatch;
    type Requests = Requests<TileStore>;

    fn len(&self) -> usize {
        self.regions.len()
    }

    fn fields(&self) -> Vec<Field> {
        let labels = match &*self.reader.set.labels {
            PatchLabels::Values(_, shape) => Field::new::<f32>("labels", shape),
            _ => Field::new::<i64>("labels", &[]),
        };
        let mut fields = self.pixels.fields.clone();
        fields.extend([
            labels,
            Field::new::<i64>("ids", &[]),
            Field::new::<i64>("coords", &[2]),
            Field::new::<i64>("slides", &[]),
        ]);
        fields
    }

    fn samples_ahead(&self) -> usize {
        self.slides.regions_ahead()
    }

    fn fetch(&self, id: usize, _: Rng) -> Self::Requests {
        self.slides.fetch(&self.regions[id])
    }

    fn fill(&self, id: usize, rng: &mut Rng, requests: &Self::Requests, job: &mut Job) -> Result<()> {
        let region = &self.regions[id];
        let set = &self.reader.set;
        match &*set.labels {
            PatchLabels::None => job.set("labels", -1),
            PatchLabels::Classes(labels, _) => job.set("labels", labels[id].into()),
            PatchLabels::Values(values, _) => {
                let cell = job.cell("labels");
                cell.copy_from_slice(&values[id * cell.len()..][..cell.len()]);
            }
        }
        job.set("ids", id as i64);
        job.cell("coords").copy_from_slice(&[region.x, region.y].map(i64::from));
        job.set("slides", set.entries[id].slide.into());
        let write = |scratch: &mut Scratch| {
            self.slides.read(region, requests, scratch)?;
            scratch.stretch(self.output, self.reader.filter);
            self.render(rng.clone(), scratch, &mut |view, pixels| {
                self.pixels.write(&self.packer, view, pixels, job)
            })
        };
        Scratch::with(write).map_err(|e| e.at(&self.slides.info(region.slide).path))
    }

    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        self.pixels.finish(&self.packer, tensors)
    }

    fn batch(&self, mut tensors: NamedTensors) -> PatchBatch {
        let (images, views) = self.pixels.take(&mut tensors);
        PatchBatch {
            images,
            views,
            labels: tensors.take("labels"),
            ids: tensors.take("ids"),
            coords: tensors.take("coords"),
            slides: tensors.take("slides"),
            packing: self.packer.packing,
            label_kind: match &*self.reader.set.labels {
                PatchLabels::None => LabelKind::None,
                PatchLabels::Classes(..) => LabelKind::Classes(self.class_count),
                PatchLabels::Values(..) => LabelKind::Values,
            },
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let set = &self.reader.set;
        let slides = set.slides.iter().fold(Digest::default(), |digest, path| digest.file_name(path));
        let patch = |digest, (id, label): (usize, i64)| {
            self.reader.digest(digest, id).number(set.entries[id].slide.into()).number(label as u64)
        };
        let values = if let PatchLabels::Values(values, _) = &*set.labels { &values[..] } else { &[] };
        let digest = set.labels().enumerate().fold(slides, patch).bytes(bytemuck::cast_slice(values));
        self.reader.describe(&self.packer.packing, fingerprint);
        fingerprint.set("reader", "slides");
        fingerprint.set("data", format!("{} patches {digest}", set.len()));
    }

    fn report(&self, stats: &mut Stats) {
        self.slides.report(stats);
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.classes().map(|_| self.reader.set.labels().collect())
    }

    fn classes(&self) -> Option<ClassFacts> {
        let count = self.class_count;
        (count > 0).then(|| ClassFacts { count, ..ClassFacts::default() })
    }
}
