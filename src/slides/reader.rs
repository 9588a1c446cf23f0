//! The slide reader's settings, and its place in the engine.

use tch::Tensor;

use super::PatchSet;
use super::pool::{Options, Pool, Region};
use super::resolve::Resolved;
use super::set::Labels;
use crate::error::{Result, require};
use crate::loader::{Field, Indexed, Job, LoaderBuilder, NamedTensors, Settings};
use crate::logging::warning;
use crate::order::{Digest, Fingerprint, Phase};
use crate::packer::Packer;
use crate::pixels::scratch::Scratch;
use crate::pixels::{Augment, Augmentations, Filter, IMAGENET, Packing, Picture, PixelFormat};
use crate::random::Rng;
use crate::stats::Stats;

/// A batch of patches, on the loader's device.
#[derive(Debug)]
#[non_exhaustive]
pub struct PatchBatch {
    /// `[n, C, H, W]`, in the reader's [`PixelFormat`].
    pub images: Tensor,
    /// `[n]`, i64 for classes and -1 where there are no labels, or `[n, ..shape]`, f32 for values.
    pub labels: Tensor,
    /// `[n]`, i64: positions in the [`PatchSet`].
    pub ids: Tensor,
    /// `[n, 2]`, i64: x and y at level 0.
    pub coords: Tensor,
    /// `[n]`, i64: positions in [`PatchSet::slides`].
    pub slides: Tensor,
    packing: Packing,
}

impl PatchBatch {
    /// A contact sheet of the patches as a model sees them, with normalisation undone.
    pub fn preview(&self) -> Result<Picture> {
        Picture::contact_sheet(&self.packing.pictures(&self.images)?)
    }
}

/// Reads a [`PatchSet`].
///
/// The loader's `cache_bytes` is the one budget for decoded tiles and for OpenSlide's handles, which
/// count as 32 MiB each. One handle is always allowed.
#[derive(Clone)]
#[must_use]
pub struct SlideReader {
    pub(super) set: PatchSet,
    pub(super) phase: Phase,
    pub(super) size: usize,
    pub(super) level: usize,
    pub(super) mpp: Option<f64>,
    pub(super) resize: Option<usize>,
    pub(super) options: Options,
    filter: Filter,
    augmentations: Augmentations,
    format: PixelFormat,
}

impl SlideReader {
    /// Shuffles and drops the short last batch, with no augmentation. `size` is for patches that
    /// have none of their own; to change theirs, see [`resize`](Self::resize).
    pub fn train(set: PatchSet, size: usize) -> Self {
        Self::new(set, Phase::Train, size)
    }

    /// [`train`](Self::train) or [`eval`](Self::eval), by the phase.
    pub fn new(set: PatchSet, phase: Phase, size: usize) -> Self {
        let (options, filter, augmentations, format) = Default::default();
        Self { set, phase, size, level: 0, mpp: None, resize: None, options, filter, augmentations, format }
    }

    /// Keeps the order and every patch.
    pub fn eval(set: PatchSet, size: usize) -> Self {
        Self::new(set, Phase::Eval, size)
    }

    /// The level for patches that have none of their own. The default is 0.
    pub fn level(mut self, level: usize) -> Self {
        self.level = level;
        self
    }

    /// Reads every patch at this many microns per pixel, whatever its level: from its slide's best
    /// level, then resized unless that level is within 1%.
    pub fn mpp(mut self, mpp: f64) -> Self {
        self.mpp = Some(mpp);
        self
    }

    /// Resizes every patch to a square of this side after reading it.
    pub fn resize(mut self, size: usize) -> Self {
        self.resize = Some(size);
        self
    }

    /// The filter for any resizing. The default is [`Filter::Bilinear`].
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter = filter;
        self
    }

    /// Adds an augmentation after those that are there. See [`Augment::stain`].
    pub fn augment(mut self, augment: Augment) -> Self {
        self.augmentations.0.push(augment);
        self
    }

    /// The type, normalisation, channel order and layout of the batches.
    pub fn format(mut self, format: PixelFormat) -> Self {
        self.format = format;
        self
    }

    /// The colour of what was not scanned. The default is the slide's own, or else white.
    pub fn background(mut self, colour: [u8; 3]) -> Self {
        self.options.background = Some(colour);
        self
    }

    /// Whether tiles may be decoded directly, which is several times faster than OpenSlide. The
    /// default is yes. It never changes the batches.
    pub fn direct(mut self, allow: bool) -> Self {
        self.options.direct = allow;
        self
    }

    /// Above level 0, moves each patch to the nearest whole pixel of its level, where OpenSlide would
    /// interpolate. That is faster and sharper but **changes pixels**, so the default is no. It needs
    /// the direct path.
    pub fn snap_to_level(mut self, snap: bool) -> Self {
        self.options.snap = snap;
        self
    }

    /// Goes on to the settings that all readers share. `build` opens each slide and checks each patch.
    pub fn loader(self) -> LoaderBuilder<PatchBatch> {
        let (train, budget) = (self.phase == Phase::Train, self.options.budget);
        LoaderBuilder::indexed(self.phase, |settings| PatchSamples::new(self, settings))
            .drop_last(train)
            .cache_bytes(budget)
    }

    /// What decides a patch's pixels, apart from where it is.
    pub(super) fn describe(&self, packing: &Packing, fingerprint: &mut Fingerprint) {
        let (mpp, resize, Options { snap, background, .. }) =
            (self.mpp.unwrap_or(0.0), self.resize.unwrap_or(0), self.options);
        fingerprint.set(
            "geometry",
            format!(
                "size {} level {} mpp {mpp} resize {resize} snap {snap} {}",
                self.size, self.level, self.filter
            ),
        );
        background.inspect(|[r, g, b]| fingerprint.set("background", format!("{r} {g} {b}")));
        self.augmentations.fingerprint(fingerprint);
        packing.fingerprint(fingerprint);
    }

    pub(super) fn packing(&self) -> Result<Packing> {
        self.format.resolve(IMAGENET)
    }

    /// Takes in where a patch is.
    pub(super) fn digest(&self, digest: Digest, id: usize) -> Digest {
        let patch = self.set.entries[id].patch();
        let [width, height] = patch.size.unwrap_or_default();
        let numbers = [
            patch.x,
            patch.y,
            patch.level.map_or(0, |level| level + 1),
            width,
            height,
            patch.resize.unwrap_or(0),
        ];
        let digest = digest.number(self.set.mpps[patch.slide].map_or(0, f64::to_bits));
        numbers.into_iter().fold(digest, |digest, number| digest.number(number as u64))
    }
}

struct PatchSamples {
    reader: SlideReader,
    regions: Vec<Region>,
    output: (usize, usize),
    pool: Pool,
    packer: Packer,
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
        let ((width, height), size) = (resolved.output, reader.size);
        if reader.resize.is_none() && width != size {
            warning!(
                "the patches' own size of {width} x {height} beats the size {size}; to change it, set SlideReader::resize"
            );
        }
        if !settings.shuffle {
            resolved.mark_neighbours(&reader.options);
        }
        let pool = Pool::new(resolved.slides, Options { budget: settings.cache_bytes, ..reader.options });
        Ok(Self { reader, regions: resolved.regions, output: resolved.output, pool, packer })
    }
}

impl Indexed for PatchSamples {
    type Batch = PatchBatch;

    fn len(&self) -> usize {
        self.regions.len()
    }

    fn fields(&self) -> Vec<Field> {
        let labels = match &*self.reader.set.labels {
            Labels::Values(_, shape) => Field::new::<f32>("labels", shape),
            _ => Field::new::<i64>("labels", &[]),
        };
        vec![
            Field::of_kind("images", self.packer.host_kind(), &self.packer.host_shape(self.output)),
            labels,
            Field::new::<i64>("ids", &[]),
            Field::new::<i64>("coords", &[2]),
            Field::new::<i64>("slides", &[]),
        ]
    }

    fn fill(&self, id: usize, rng: &mut Rng, job: &mut Job) -> Result<()> {
        let (region, set) = (&self.regions[id], &self.reader.set);
        match &*set.labels {
            Labels::None => job.set("labels", -1),
            Labels::Classes(labels, _) => job.set("labels", labels[id].into()),
            Labels::Values(values, _) => {
                let cell = job.cell("labels");
                cell.copy_from_slice(&values[id * cell.len()..][..cell.len()]);
            }
        }
        job.set("ids", id as i64);
        job.cell("coords").copy_from_slice(&[region.x, region.y].map(i64::from));
        job.set("slides", set.entries[id].slide.into());
        let write = |Scratch { file, decoded, image, spare, resizer }: &mut Scratch| {
            self.pool.read(region, file, spare, image)?;
            if (image.width, image.height) != self.output {
                std::mem::swap(image, decoded);
                resizer.stretch(decoded, self.output, self.reader.filter, image);
            }
            self.reader.augmentations.apply(image, spare, rng)?;
            self.packer.write(image, job.cell("images"));
            Result::<()>::Ok(())
        };
        Scratch::with(write).map_err(|e| e.at(&self.pool.info(region.slide).path))
    }

    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        tensors.update("images", |images| self.packer.finish(images))
    }

    fn batch(&self, mut tensors: NamedTensors) -> PatchBatch {
        PatchBatch {
            images: tensors.take("images"),
            labels: tensors.take("labels"),
            ids: tensors.take("ids"),
            coords: tensors.take("coords"),
            slides: tensors.take("slides"),
            packing: self.packer.packing,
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
    }

    fn report(&self, stats: &mut Stats) {
        self.pool.report(stats);
    }

    fn labels(&self) -> Option<Vec<i64>> {
        self.classes().map(|_| self.reader.set.labels().collect())
    }

    fn classes(&self) -> Option<usize> {
        Some(self.reader.set.class_count()).filter(|&count| count > 0)
    }
}
