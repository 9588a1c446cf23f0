//! Which patch each sample of an epoch is, and where exactly.

use std::collections::HashMap;

use super::file::{Info, Region};
use super::patches::{PatchSet, SlideDetails};
use super::resolve::Resolved;
use crate::error::{Error, Result, require};
use crate::memory;
use crate::order::MixturePart;
use crate::random::Rng;

/// The shifts that are tried before a patch stays where it is.
const ATTEMPTS: usize = 32;

pub(super) enum PatchSampling {
    /// Each of so many patches.
    All(usize),
    /// These, because the others' slides failed.
    Only(Vec<usize>),
    /// So many shifted ones from each slide's. In a mixture, a slide counts once for each part that has it.
    Random { per_slide: usize, ids_by_slide: Vec<Vec<usize>> },
}

impl PatchSampling {
    pub(super) fn new(set: &PatchSet, resolved: &Resolved, per_slide: Option<usize>) -> Result<Self> {
        let Some(per_slide) = per_slide else {
            if resolved.failures.is_empty() {
                return Ok(Self::All(set.len()));
            }
            return Ok(Self::Only(resolved.kept().map(|(id, ..)| id).collect()));
        };
        require!(
            (1..=1 << 32).contains(&per_slide),
            "the random positions of a slide are {per_slide}, but must be from 1 to 2^32"
        );
        check_that_labels_follow(set, resolved)?;
        let mut ids_by_slide = set.ids_by_slide();
        ids_by_slide.retain(|ids| ids.first().is_some_and(|&id| resolved.regions[id].is_some()));
        if set.columns.is_mixture() {
            let is_one_part = |&a: &usize, &b: &usize| set.columns.part_of(a) == set.columns.part_of(b);
            let by_part = |mut ids: Vec<usize>| {
                ids.sort_by_key(|&id| set.columns.part_of(id));
                Vec::from_iter(ids.chunk_by(is_one_part).map(<[usize]>::to_vec))
            };
            ids_by_slide = ids_by_slide.into_iter().flat_map(by_part).collect();
            let bytes = (per_slide * size_of::<usize>()).saturating_mul(ids_by_slide.len());
            memory::check_room("the order of a mixture's random positions", bytes)?;
        }
        Ok(Self::Random { per_slide, ids_by_slide })
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::All(len) => *len,
            Self::Only(ids) => ids.len(),
            Self::Random { per_slide, ids_by_slide } => per_slide * ids_by_slide.len(),
        }
    }

    /// A sample's patch, or at a random position the first of those that it is drawn from.
    fn first_id(&self, index: usize) -> usize {
        match self {
            Self::All(_) => index,
            Self::Only(ids) => ids[index],
            Self::Random { per_slide, ids_by_slide } => ids_by_slide[index / per_slide][0],
        }
    }

    /// A sample's patch and region.
    pub(super) fn draw(
        &self,
        index: usize,
        set: &PatchSet,
        resolved: &Resolved,
        rng: &mut Rng,
    ) -> (usize, Region) {
        let with_region = |id: usize| (id, resolved.regions[id].expect("only sound slides are drawn"));
        let Self::Random { per_slide, ids_by_slide } = self else { return with_region(self.first_id(index)) };
        let ids = &ids_by_slide[index / per_slide];
        let (id, region) = with_region(ids[rng.below(ids.len())]);
        let info = &resolved.slides[region.slide as usize];
        (id, shifted(region, info, &set.details[set.slide_of(id)], rng))
    }

    /// For a mixture, each part with the indices of its samples, which need not be the ids of its patches.
    pub(super) fn mixture(&self, set: &PatchSet) -> Option<Vec<MixturePart>> {
        let mut parts = set.columns.mixture()?;
        parts.iter_mut().for_each(|part| part.ids.clear());
        for index in 0..self.len() {
            parts[set.columns.part_of(self.first_id(index))].ids.push(index);
        }
        Some(parts)
    }

    /// Each sample's class, unless that depends on the draw.
    pub(super) fn classes(&self, set: &PatchSet) -> Option<Vec<i64>> {
        let class = |id: usize| set.columns.labels.class(id);
        if let Self::Random { ids_by_slide, .. } = self
            && ids_by_slide.iter().any(|ids| ids.iter().any(|&id| class(id) != class(ids[0])))
        {
            return None;
        }
        Some((0..self.len()).map(|index| class(self.first_id(index))).collect())
    }
}

fn annotated_class<'a>(region: &Region, info: &Info, details: &'a SlideDetails) -> Option<&'a str> {
    let [x, y] = region.centre(info);
    details.regions.class_at(x, y)
}

/// A shifted patch keeps its label, which is right only if the slide and the annotated class decide that.
fn check_that_labels_follow(set: &PatchSet, resolved: &Resolved) -> Result<()> {
    let label = |id| (set.columns.labels.class(id), set.columns.labels.values(id));
    let mut firsts = HashMap::new();
    for (id, region, info) in resolved.kept() {
        let details = &set.details[set.slide_of(id)];
        if details.is_chosen_twice {
            let message = "joined sets kept the slide's patches by different tissue or annotations, so it is not known where they may move";
            return Err(set.blame(id, Error::settings(message).hint("join subsets of one set")));
        }
        let class = annotated_class(&region, info, details);
        let first = *firsts.entry((region.slide, class)).or_insert(id);
        if label(first) != label(id) {
            let error = Error::settings(
                "the slide's patches have labels of their own, which cannot be known at random positions",
            );
            return Err(set.blame(id, error.hint("label them by annotations, or by slide")));
        }
    }
    Ok(())
}

fn shifted(region: Region, info: &Info, details: &SlideDetails, rng: &mut Rng) -> Region {
    let extent = region.extent(info);
    let class = annotated_class(&region, info, details);
    let own = [region.x, region.y].map(f64::from);
    let start = [info.bounds.x, info.bounds.y].map(|start| start as f64);
    let len = [info.bounds.width, info.bounds.height].map(|len| len as f64);
    let draw = |axis: usize, rng: &mut Rng| {
        let lowest = (own[axis] - extent[axis] / 2.0).max(start[axis]).min(own[axis]);
        let highest =
            (own[axis] + extent[axis] / 2.0).min(start[axis] + len[axis] - extent[axis]).max(own[axis]);
        lowest.ceil() as u32 + rng.below((highest.floor() - lowest.ceil()) as usize + 1) as u32
    };
    let fits = |moved: &Region| {
        details.has_tissue(info, [moved.x as usize, moved.y as usize], extent)
            && annotated_class(moved, info, details) == class
    };
    let mut candidates =
        (0..ATTEMPTS).map(|_| Region { x: draw(0, rng), y: draw(1, rng), shares_tiles: false, ..region });
    candidates.find(fits).unwrap_or(region)
}
