//! Draws an episode. Each of its classes is a job of its own.

use std::collections::BTreeMap;
use std::path::Path;

use tch::{Kind, Tensor};

use super::bank::{self, Bank};
use super::reader::Shape;
use super::{EpisodeBatch, EpisodeReader};
use crate::error::{Error, Result, require};
use crate::images::pipeline::Pipeline;
use crate::loader::{Field, Indexed, Job, NamedTensors, Settings};
use crate::logging::warning;
use crate::order::{Fingerprint, Phase};
use crate::random::{Purpose, Rng};
use crate::stats::Stats;

/// The fields of the support set or of the queries.
struct Side {
    images: &'static str,
    labels: &'static str,
    ids: &'static str,
}

const SUPPORT: Side = Side { images: "support", labels: "support_labels", ids: "support_ids" };
const QUERY: Side = Side { images: "query", labels: "query_labels", ids: "query_ids" };
const QUERY_ORDER: &str = "query_order";

pub(crate) fn check_counts(counts: &[(&str, usize)]) -> Result<()> {
    for (name, count) in counts {
        require!(
            (1..=10_000).contains(count),
            "the number of {name} is {count}, but must be from 1 to 10000"
        );
    }
    Ok(())
}

/// Refuses too few classes, or any with too few images. `sizes` gives each class's name and size.
pub(crate) fn check_classes(
    ways: usize,
    images: usize,
    origin: &Path,
    sizes: &[(String, usize)],
    allow_small: bool,
) -> Result<()> {
    let (origin, large) = (origin.display(), sizes.iter().filter(|class| class.1 >= images).count());
    require!(
        large >= ways,
        "{ways}-way episodes need {ways} classes with at least {images} images each, but {origin} has {large} \
         (of {} classes, the largest with {} images)",
        sizes.len(),
        sizes.iter().map(|class| class.1).max().unwrap_or(0)
    );
    if let Some((name, size)) = sizes.iter().find(|class| class.1 < images) {
        let small = sizes.len() - large;
        let message = format!(
            "episodes need {images} images of each class, but {small} classes of {origin} have fewer, such as {name} with {size}"
        );
        require!(allow_small, "{message}");
        warning!("{message}; they are left out");
    }
    Ok(())
}

/// The first of the candidates that `read` accepts. Only training under the skip policy goes past
/// one that fails.
pub(crate) fn readable(
    candidates: &mut impl Iterator<Item = usize>,
    settings: &Settings,
    job: &mut Job,
    mut read: impl FnMut(usize, &mut Job) -> Result<()>,
) -> Result<usize> {
    let mut last = None;
    for id in candidates {
        match read(id, job) {
            Err(error) if settings.skips(&error) && settings.phase == Phase::Train => {
                job.skip(&error);
                last = Some(error);
            }
            outcome => return outcome.map(|()| id),
        }
    }
    let last = last.unwrap_or_else(|| Error::data("an earlier image could not be read"));
    Err(last.hint("its class has no other image left to take its place"))
}

pub(super) struct EpisodeSampler {
    pipeline: Pipeline,
    bank: Option<Bank>,
    /// The ids in each class.
    classes: Vec<Vec<usize>>,
    shape: Shape,
    settings: Settings,
}

impl EpisodeSampler {
    pub(super) fn new(reader: EpisodeReader, settings: &Settings) -> Result<Self> {
        let (shape, set) = (reader.shape, &reader.images.set);
        check_counts(&[("ways", shape.ways), ("shots", shape.shots), ("queries", shape.queries)])?;
        require!(shape.episodes > 0, "the number of episodes is 0, but must be at least 1");
        require!(set.is_labelled(), "episodes need labels, but {} has none", set.origin.display());
        let mut classes = BTreeMap::<i64, Vec<usize>>::new();
        set.labels().enumerate().for_each(|(id, label)| classes.entry(label).or_default().push(id));
        let name = |label: i64| {
            set.classes().get(label as usize).cloned().unwrap_or_else(|| format!("class {label}"))
        };
        let sizes: Vec<_> = classes.iter().map(|(&label, ids)| (name(label), ids.len())).collect();
        check_classes(
            shape.ways,
            shape.shots + shape.queries,
            &set.origin,
            &sizes,
            reader.skip_small_classes,
        )?;
        let classes = classes.into_values().filter(|ids| ids.len() >= shape.shots + shape.queries).collect();

        let cache_bytes = if !reader.on_device {
            settings.cache_bytes
        } else if settings.fused {
            usize::MAX / 2
        } else {
            0
        };
        let pipeline = Pipeline::new(reader.images, &Settings { cache_bytes, ..settings.clone() })?;
        require!(
            !(reader.on_device && pipeline.is_random()),
            "a set on the device cannot have augmentations or random crops; use cache_bytes, or a map hook"
        );
        let bank = match (reader.on_device, settings.fused) {
            (true, true) => bank::warm(&pipeline, settings).map(|()| None)?,
            (true, false) => Some(Bank::load(&pipeline, settings)?),
            (false, _) => None,
        };
        Ok(Self { pipeline, bank, classes, shape, settings: settings.clone() })
    }
}

impl Indexed for EpisodeSampler {
    type Batch = EpisodeBatch;

    fn len(&self) -> usize {
        self.shape.episodes
    }

    fn fields(&self) -> Vec<Field> {
        let Shape { ways, shots, queries, .. } = self.shape;
        let mut fields = Vec::new();
        for (side, count) in [(SUPPORT, shots), (QUERY, queries)] {
            fields.push(Field::new::<i64>(side.labels, &[ways, count]));
            fields.push(Field::new::<i64>(side.ids, &[ways, count]));
            if self.bank.is_none() {
                fields.push(self.pipeline.field(side.images, &[ways, count]));
            }
        }
        if self.shape.shuffle_queries {
            fields.push(Field::new::<i64>(QUERY_ORDER, &[ways, queries]));
        }
        fields
    }

    fn parts(&self) -> usize {
        self.shape.ways
    }

    fn fill(&self, _: usize, rng: &mut Rng, job: &mut Job) -> Result<()> {
        let (Shape { ways, shots, queries, .. }, way) = (self.shape, job.part);
        let key = rng.bits();
        let generator = |number: usize| Rng::keyed(Purpose::Sample, &[key, way as u64, number as u64]);
        let members = &self.classes[rng.distinct(self.classes.len()).nth(way).unwrap_or(0)];
        let mut picker = generator(usize::MAX);
        let mut candidates = picker.distinct(members.len()).map(|member| members[member]);
        for (side, count) in [(SUPPORT, shots), (QUERY, queries)] {
            for slot in 0..count {
                let id = readable(&mut candidates, &self.settings, job, |id, job| match &self.bank {
                    Some(bank) => bank.check(id),
                    None => {
                        let cell = job.cell::<u8>(side.images);
                        let len = cell.len() / count;
                        self.pipeline.write(id, &mut generator(id), &mut cell[slot * len..][..len])
                    }
                })?;
                job.cell(side.ids)[slot] = id as i64;
            }
            job.cell(side.labels).fill(way as i64);
        }
        if self.shape.shuffle_queries {
            let mut order: Vec<i64> = (0..(ways * queries) as i64).collect();
            Rng::keyed(Purpose::Order, &[key]).shuffle(&mut order);
            job.cell(QUERY_ORDER).copy_from_slice(&order[way * queries..][..queries]);
        }
        Ok(())
    }

    fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        if let Some(bank) = &self.bank {
            for side in [SUPPORT, QUERY] {
                tensors.insert(side.images, bank.gather(tensors.get(side.ids))?);
            }
        }
        if self.shape.shuffle_queries {
            shuffle_queries(tensors)?;
        }
        for side in [SUPPORT, QUERY] {
            tensors.update(side.images, |images| self.pipeline.packer.finish(images))?;
        }
        Ok(())
    }

    fn batch(&self, mut tensors: NamedTensors) -> EpisodeBatch {
        EpisodeBatch {
            support: tensors.take(SUPPORT.images),
            support_labels: tensors.take(SUPPORT.labels),
            support_ids: tensors.take(SUPPORT.ids),
            query: tensors.take(QUERY.images),
            query_labels: tensors.take(QUERY.labels),
            query_ids: tensors.take(QUERY.ids),
            packing: self.pipeline.packer.packing,
            ways: self.shape.ways,
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let Shape { ways, shots, queries, episodes, shuffle_queries } = self.shape;
        fingerprint.set("reader", "episodes");
        fingerprint.set(
            "episodes",
            format!(
                "{episodes} of {ways} ways, {shots} shots, {queries} queries, shuffled {shuffle_queries}"
            ),
        );
        self.pipeline.fingerprint(fingerprint);
    }

    fn report(&self, stats: &mut Stats) {
        self.pipeline.report(stats);
    }
}

/// Puts each episode's queries in the order that its workers drew.
fn shuffle_queries(tensors: &mut NamedTensors) -> Result<()> {
    let order = tensors.take(QUERY_ORDER);
    let (episodes, ways, queries) = order.size3()?;
    let firsts = Tensor::f_arange(episodes, (Kind::Int64, order.device()))?.f_mul_scalar(ways * queries)?;
    let order = order.f_add(&firsts.f_view([-1, 1, 1])?)?.f_view([-1])?;
    for name in [QUERY.images, QUERY.labels, QUERY.ids] {
        tensors.update(name, |tensor| {
            Ok(tensor.f_flatten(0, 2)?.f_index_select(0, &order)?.f_view_as(tensor)?)
        })?;
    }
    Ok(())
}
