//! The slide reader's place in the engine.

use std::collections::BTreeMap;

use tch::Kind;

use super::batch::PatchBatch;
use super::concentric::{Surroundings, check_scales};
use super::file::{ReadOptions, Region, RegionReader, TileStore};
use super::labels::Labels;
use super::patches::IGNORED_ID;
use super::reader::SlideReader;
use super::resolve::Resolved;
use super::sampling::PatchSampling;
use crate::error::{Result, bad_data, require};
use crate::loader::{
    ClassFacts, Field, Identity, Indexed, Job, LoaderBuilder, NamedTensors, OnError, Settings,
};
use crate::logging::warning;
use crate::order::{Digest, Fingerprint, Phase};
use crate::packer::Packer;
use crate::pixels::canvas::{Pixel, pixel};
use crate::pixels::crop::Decoded;
use crate::pixels::motion::Motion;
use crate::pixels::scratch::Scratch;
use crate::pixels::trail::move_mask;
use crate::pixels::views::{Deliver, ViewGroups, change_all, crop_all};
use crate::pixels::{Augment, Geometry, Views};
use crate::random::Rng;
use crate::render::mix::LabelKind;
use crate::render::pixel_fields::PixelFields;
use crate::stats::Stats;
use crate::storage::Requests;

const MASKS: &str = "masks";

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

    fn has_masks(&self) -> bool {
        !self.set.mask_classes.is_empty()
    }

    fn check_combination(&self) -> Result<()> {
        let has_views = !self.groups.0.is_empty();
        check_scales(&self.scales)?;
        require!(!has_views || self.scales.is_empty(), "concentric patches cannot have views too");
        require!(!has_views || !self.has_masks(), "masks cannot follow several views");
        require!(
            !self.has_masks() || !self.augmentations.0.iter().any(Augment::hides_motion),
            "masks cannot follow a custom augmentation; if it moves no pixel, make it with Augment::custom_color"
        );
        Ok(())
    }
}

struct PatchSamples {
    reader: SlideReader,
    resolved: Resolved,
    sampling: PatchSampling,
    slides: RegionReader,
    packer: Packer,
    pixels: PixelFields,
    label_kind: LabelKind,
}

impl PatchSamples {
    fn new(reader: SlideReader, settings: &Settings) -> Result<Self> {
        let set = &reader.set;
        let origin = set.origins.iter().chain(&set.slides).next().map(|path| format!("{}: ", path.display()));
        require!(!set.is_empty(), "{}there are no patches to read", origin.unwrap_or_default());
        reader.check_combination()?;
        let packer = Packer::new(reader.packing()?, settings.fused, settings.device)?;
        let mut resolved =
            Resolved::new(&reader, settings.workers.count(), settings.on_error == OnError::Skip)?;
        if resolved.slides.is_empty() {
            bad_data!("no slide can be read, the first being {}", resolved.failures[0].message);
        }
        resolved.failures.iter().for_each(|failure| warning!("skipped the slide {}", failure.message));
        reader.augmentations.check(resolved.output)?;
        reader.groups.check(&reader.augmentations)?;
        resolved.warn(&reader);
        if !settings.shuffle {
            resolved.mark_neighbours(&reader.options);
        }
        let (width, height) = resolved.output;
        let groups = match reader.scales.len() {
            0 => &reader.groups,
            count => &ViewGroups(vec![Views::new(count, Geometry::stretch(width, height))]),
        };
        let options = ReadOptions { budget: settings.cache_bytes, ..reader.options };
        let samples = Self {
            pixels: PixelFields::new(&packer, resolved.output, groups),
            sampling: PatchSampling::new(set, &resolved, reader.per_slide)?,
            slides: RegionReader::new(resolved.slides.clone(), options, settings.fetch),
            label_kind: match &*set.labels {
                Labels::None => LabelKind::None,
                Labels::Classes(..) => LabelKind::Classes(set.class_count()),
                Labels::Values(..) => LabelKind::Values,
            },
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
        scratch.stretch(self.resolved.output, self.reader.filter);
        self.reader.normalizer.inspect(|normalizer| normalizer.change(scratch.image.pixels_mut()));
        Ok(())
    }

    /// From the patch in `scratch.image`.
    fn render(&self, rng: Rng, scratch: &mut Scratch, deliver: Deliver) -> Result<Vec<Motion>> {
        let SlideReader { augmentations, groups, filter, .. } = &self.reader;
        if groups.0.is_empty() {
            let motions = augmentations.draw(self.resolved.output, rng).render(scratch)?;
            deliver(0, &scratch.image);
            return Ok(motions);
        }
        let views = groups.draw(augmentations, self.resolved.output, *filter, rng)?;
        let patch = std::mem::take(&mut scratch.image);
        crop_all(&views, Decoded::whole(&patch, 1), scratch);
        scratch.image = patch;
        change_all(&views, scratch, deliver)
    }

    fn write_mask(
        &self,
        id: usize,
        region: &Region,
        motions: &[Motion],
        scratch: &mut Scratch,
        out: &mut [u8],
    ) {
        let set = &self.reader.set;
        let Scratch { image, spare, .. } = scratch;
        let (width, height) = self.resolved.output;
        let id_of =
            |class: &str| set.mask_classes.iter().position(|name| name == class).unwrap_or(0) as Pixel;
        let extent = region.extent(self.slides.info(region.slide));
        image.reshape(width, height);
        set.details[set.slide_of(id)].mask.paint([region.x, region.y].map(f64::from), extent, id_of, image);
        move_mask(motions, image, spare);
        out.iter_mut().zip(image.pixels()).for_each(|(to, &id)| *to = id.min(IGNORED_ID as Pixel) as u8);
    }
}

impl Indexed for PatchSamples {
    type Batch = PatchBatch;
    type Requests = Requests<TileStore>;

    fn len(&self) -> usize {
        self.sampling.len()
    }

    fn fields(&self) -> Vec<Field> {
        let (width, height) = self.resolved.output;
        let mut fields = self.pixels.fields.clone();
        fields.extend([
            self.reader.set.labels.field(),
            Field::new::<i64>("ids", &[]),
            Field::new::<i64>("coords", &[2]),
            Field::new::<i64>("slides", &[]),
        ]);
        fields.extend(self.reader.has_masks().then(|| Field::new::<u8>(MASKS, &[height, width])));
        fields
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
        set.labels.write(id, job);
        job.set("ids", id as i64);
        job.cell("coords").copy_from_slice(&[region.x, region.y].map(i64::from));
        job.set("slides", set.slide_of(id) as i64);
        let write = |scratch: &mut Scratch| {
            let mut motions = Vec::new();
            for (scale, area) in self.scales_of(region).enumerate() {
                self.read(&area?, requests, scratch)?;
                let mut deliver =
                    |view: usize, pixels: &_| self.pixels.write(&self.packer, scale + view, pixels, job);
                motions = self.render(rng.clone(), scratch, &mut deliver)?;
            }
            if self.reader.has_masks() {
                self.write_mask(id, &region, &motions, scratch, job.cell(MASKS));
            }
            Result::<()>::Ok(())
        };
        Scratch::with(write).map_err(|e| e.at(&self.slides.info(region.slide).path).of_sample(id))
    }

    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        if self.reader.has_masks() {
            tensors.update(MASKS, |masks| Ok(masks.f_to_kind(Kind::Int64)?))?;
        }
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
            masks: self.reader.has_masks().then(|| tensors.take(MASKS)),
            packing: self.packer.packing,
            label_kind: self.label_kind,
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let set = &self.reader.set;
        let slides = set.slides.iter().fold(Digest::default(), |digest, path| digest.file_name(path));
        let patch = |digest, (id, label): (usize, i64)| {
            self.reader.digest(digest, id).number(set.entries[id].slide.into()).number(label as u64)
        };
        let values = if let Labels::Values(values, _) = &*set.labels { &values[..] } else { &[] };
        let digest = set.labels().enumerate().fold(slides, patch).bytes(bytemuck::cast_slice(values));
        self.reader.describe(&self.packer.packing, fingerprint);
        fingerprint.set("reader", "slides");
        fingerprint.set("data", format!("{} patches {digest}", set.len()));
        if !self.resolved.failures.is_empty() {
            let failed = self.resolved.failures.iter().flat_map(|failure| &failure.path);
            let digest = failed.fold(Digest::default(), |digest, path| digest.file_name(path));
            fingerprint.set("skipped slides", format!("{} {digest}", self.resolved.failures.len()));
        }
        if self.reader.has_masks() {
            let digest = Digest::of(set.details.iter().map(|details| details.mask.digest().value()));
            fingerprint.set("masks", format!("{} {digest}", set.mask_classes.join(", ")));
        }
    }

    fn report(&self, stats: &mut Stats) {
        self.slides.report(stats);
        if !self.resolved.failures.is_empty() {
            stats.skipped += self.resolved.regions.iter().filter(|region| region.is_none()).count() as u64;
            stats.skips.extend(self.resolved.failures.iter().cloned());
        }
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.classes().and_then(|_| self.sampling.classes(&self.reader.set))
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
        self.reader.set.labels.class_facts()
    }
}
