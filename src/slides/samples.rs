//! The slide reader's place in the engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::PatchBatch;
use super::concentric::{Surroundings, check_scales};
use super::file::{ReadOptions, Region, RegionReader, TileStore};
use super::reader::SlideReader;
use super::resolve::Resolved;
use super::sampling::PatchSampling;
use crate::cure::Setting;
use crate::error::{Result, bad_data, require};
use crate::loader::{
    ClassFacts, Field, Identity, Indexed, Job, LoaderBuilder, NamedTensors, OnError, Reader, Settings,
};
use crate::logging::warning;
use crate::order::{Digest, Fingerprint, MixturePart, Phase};
use crate::packer::Packer;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::canvas::{Decoded, pixel};
use crate::pixels::decode::ImageHeader;
use crate::pixels::trail::{SlideArea, Trail};
use crate::pixels::views::{Deliver, Outgoing, change_all, crop_all};
use crate::pixels::{Geometry, Views};
use crate::random::Rng;
use crate::render::columns::{ColumnWriter, require_trail};
use crate::render::pixel_fields::PixelFields;
use crate::set::columns::{MASKS, ReaderFacts};
use crate::stats::Stats;
use crate::storage::Requests;

impl SlideReader {
    /// Goes on to the settings that all readers share. `build` opens each slide and checks each patch. Under
    /// [`OnError::Skip`] it leaves out a slide that is bad, and names it.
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
    resolved: Resolved,
    sampling: PatchSampling,
    slides: RegionReader,
    packer: Packer,
    pixels: PixelFields,
    columns: Arc<ColumnWriter>,
}

impl PatchSamples {
    fn new(mut reader: SlideReader, settings: &Settings) -> Result<Self> {
        let set = &reader.set;
        let origin = set.origins.iter().chain(&set.slides).next().map(|path| format!("{}: ", path.display()));
        require!(!set.is_empty(), "{}there are no patches to read", origin.unwrap_or_default());
        check_scales(&reader.scales)?;
        require!(
            !reader.recipe.has_views() || reader.scales.is_empty(),
            "concentric patches cannot have views too"
        );
        require_trail(&set.columns, &reader.recipe)?;
        let packer = Packer::new(reader.packing()?, settings.fused, settings.device)?;
        let mut resolved =
            Resolved::new(&reader, settings.workers.count(), settings.on_error == OnError::Skip)?;
        if resolved.slides.is_empty() {
            bad_data!("no slide can be read, the first being {}", resolved.failures[0].message);
        }
        resolved.failures.iter().for_each(|failure| warning!("skipped the slide {}", failure.message));
        let (width, height) = resolved.output;
        reader.recipe.geometry = Geometry::stretch(width, height);
        reader.recipe.check()?;
        resolved.warn(&reader);
        if !settings.shuffle {
            resolved.mark_neighbours(&reader.options);
        }
        let groups = match reader.scales.len() {
            0 => &reader.recipe.groups,
            count => &vec![Views::new(count, Geometry::stretch(width, height))],
        };
        let options = ReadOptions { budget: settings.cache_bytes, ..reader.options };
        let pixels = PixelFields::new(&packer, resolved.output, groups);
        let mut fields = pixels.fields.clone();
        fields.extend([
            Field::new::<i64>("ids", &[]),
            Field::new::<i64>("coords", &[2]),
            Field::new::<i64>("slides", &[]),
        ]);
        let facts = ReaderFacts { size: resolved.output, is_fused: settings.fused, ..ReaderFacts::default() };
        let samples = Self {
            pixels,
            columns: ColumnWriter::new(&set.columns, facts, fields, settings)?,
            sampling: PatchSampling::new(set, &resolved, reader.per_slide)?,
            slides: RegionReader::new(resolved.slides.clone(), options, settings.fetch),
            reader,
            resolved,
            packer,
        };
        for (id, region, _) in samples.resolved.kept() {
            samples
                .scales_of(region)
                .try_for_each(|scale| scale.map(drop))
                .map_err(|e| samples.reader.set.blame(id, e))?;
        }
        Ok(samples)
    }

    /// What is read for a patch.
    fn scales_of(&self, patch: Region) -> impl Iterator<Item = Result<Surroundings>> {
        let scales = if self.reader.scales.is_empty() { &[1.0][..] } else { &self.reader.scales };
        let info = self.slides.info(patch.slide);
        scales.iter().map(move |&scale| {
            Surroundings::of(patch, scale, info, self.resolved.output, self.reader.tolerance)
        })
    }

    /// Leaves in `scratch.image` what comes before augmentation.
    fn read(&self, area: &Surroundings, requests: &Requests<TileStore>, scratch: &mut Scratch) -> Result<()> {
        let slide = area.region.slide;
        self.slides.read(&area.region, requests, scratch)?;
        area.pad(pixel(self.slides.background(slide)), scratch);
        if let Some(profile) = &self.resolved.profiles[slide as usize] {
            profile.apply(&mut scratch.image, &mut scratch.spare)?;
        }
        scratch.stretch(self.resolved.output, self.reader.recipe.filter);
        self.reader.normalizer.inspect(|normalizer| normalizer.change(scratch.image.pixels_mut()));
        Ok(())
    }

    /// Applies the recipe to the patch in `scratch.image`.
    fn render(&self, rng: Rng, scratch: &mut Scratch, deliver: Deliver) -> Result<Trail> {
        let recipe = &self.reader.recipe;
        let header =
            ImageHeader { size: self.resolved.output, can_shrink: false, orientation: Default::default() };
        let draws = recipe.draw(header, rng.into())?;
        if !recipe.has_views() {
            // The patch has its final size already, so there is nothing to crop.
            let motions = draws.views[0].changes.render(scratch)?;
            deliver(0, Outgoing::Finished(scratch.image.pixels()));
            return Ok(draws.into_trail(motions));
        }
        let patch = std::mem::take(&mut scratch.image);
        crop_all(&draws.views, Decoded::whole(&patch, 1), scratch);
        scratch.image = patch;
        let motions = change_all(&draws.views, scratch, deliver)?;
        Ok(draws.into_trail(motions))
    }
}

impl Indexed for PatchSamples {
    type Batch = PatchBatch;
    type Requests = Requests<TileStore>;

    fn len(&self) -> usize {
        self.sampling.len()
    }

    fn fields(&self) -> Vec<Field> {
        self.columns.fields.clone()
    }

    fn mixture(&self) -> Option<Vec<MixturePart>> {
        self.sampling.mixture(&self.reader.set)
    }

    fn samples_ahead(&self) -> usize {
        self.slides.regions_ahead() / self.reader.scales.len().max(1)
    }

    fn fetch(&self, index: usize, mut rng: Rng) -> Self::Requests {
        let (_, region) = self.sampling.draw(index, &self.reader.set, &self.resolved, &mut rng);
        self.slides.fetch(self.scales_of(region).flatten().map(|area| area.region))
    }

    fn fill(&self, index: usize, rng: &mut Rng, requests: &Self::Requests, job: &mut Job) -> Result<()> {
        let set = &self.reader.set;
        let (id, region) = self.sampling.draw(index, set, &self.resolved, rng);
        job.set("ids", id as i64);
        job.cell("coords").copy_from_slice(&[region.x, region.y].map(i64::from));
        job.set("slides", set.slide_of(id) as i64);
        let info = self.slides.info(region.slide);
        let blame = |error: crate::Error| error.at(&info.path).of_sample(id);
        let write_pixels = |scratch: &mut Scratch| {
            let mut last = None;
            for (scale, area) in self.scales_of(region).enumerate() {
                self.read(&area?, requests, scratch)?;
                let mut deliver = |view: usize, pixels: Outgoing| {
                    self.pixels.write(&self.packer, scale + view, pixels, job)
                };
                last = Some(self.render(rng.clone(), scratch, &mut deliver)?);
            }
            Ok(last.expect("a patch has a scale"))
        };
        let mut trail = Scratch::with(write_pixels).map_err(blame)?;
        let corner = [region.x, region.y].map(f64::from);
        trail.on_slide = Some(SlideArea { corner, extent: region.extent(info) });
        self.columns.write(id, Some(&trail), |column, _| column.read(id, false), job).map_err(blame)
    }

    fn batch(&self, mut tensors: NamedTensors) -> PatchBatch {
        let (images, views) = self.pixels.take(&mut tensors);
        let [labels, ids, coords, slides] =
            ["labels", "ids", "coords", "slides"].map(|name| tensors.take(name));
        let mut columns = self.columns.take(tensors);
        let masks = columns.remove(MASKS);
        PatchBatch {
            images,
            views,
            labels,
            ids,
            coords,
            slides,
            masks,
            columns,
            packing: self.packer.packing,
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let set = &self.reader.set;
        let slides = set.slides.iter().fold(Digest::default(), |digest, path| digest.file_name(path));
        let patch = |digest, (id, label): (usize, i64)| {
            self.reader.digest(digest, id).number(set.entries[id].slide.into()).number(label as u64)
        };
        let values: Vec<f32> = (0..set.len()).flat_map(|id| set.columns.labels.values(id)).copied().collect();
        let digest = set.labels().enumerate().fold(slides, patch).bytes(bytemuck::cast_slice(&values));
        self.reader.describe(&self.packer.packing, fingerprint);
        fingerprint.set("reader", "slides");
        fingerprint.set("data", format!("{} patches {digest}", set.len()));
        if !self.resolved.failures.is_empty() {
            let failed = self.resolved.failures.iter().flat_map(|failure| &failure.path);
            let digest = failed.fold(Digest::default(), |digest, path| digest.file_name(path));
            fingerprint.set("skipped slides", format!("{} {digest}", self.resolved.failures.len()));
        }
        set.columns.fingerprint(fingerprint);
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.classes().and_then(|_| self.sampling.classes(&self.reader.set))
    }
}

impl Reader for PatchSamples {
    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        self.columns.finish(tensors)?;
        self.pixels.finish(&self.packer, tensors)
    }

    fn report(&self, stats: &mut Stats) {
        self.slides.report(stats);
        if !self.resolved.failures.is_empty() {
            stats.skipped += self.resolved.regions.iter().filter(|region| region.is_none()).count() as u64;
            stats.skips.extend(self.resolved.failures.iter().cloned());
        }
    }

    fn identify(&self, id: usize) -> Identity {
        let set = &self.reader.set;
        let Some(patch) = set.entries.get(id).map(|entry| entry.patch()) else { return Vec::new() };
        let mut cells = vec![("slide", set.slides[patch.slide].to_string_lossy().into())];
        // At a random position, a sample is not where its patch is.
        if self.reader.per_slide.is_none() {
            cells.extend([("x", patch.x.to_string()), ("y", patch.y.to_string())]);
        }
        cells
    }

    fn patch_hashes(&self, ids: &[i64]) -> Result<BTreeMap<i64, u32>> {
        self.reader.set.patch_hashes(ids)
    }

    fn classes(&self) -> Option<ClassFacts> {
        self.reader.set.columns.labels.class_facts(Setting::PatchClasses)
    }
}
