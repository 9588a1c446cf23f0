//! What a report was made from, so that ranks do not merge reports of different things.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::loader::Loader;
use crate::order::Fingerprint;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    fingerprint: Fingerprint,
    seed: u64,
    /// Whether the seed decides which samples a rank gets.
    is_shuffled: bool,
    /// Whether the seed decides what the samples are, as it does for episodes.
    pub seed_makes_samples: bool,
    model: Option<u64>,
    rank: usize,
    world: usize,
}

impl Origin {
    pub(super) fn of<B>(loader: &Loader<B>, model: Option<u64>) -> Self {
        Self {
            fingerprint: loader.fingerprint().clone(),
            seed: loader.settings().seed,
            is_shuffled: loader.settings().shuffle,
            seed_makes_samples: false,
            model,
            rank: loader.shard().rank(),
            world: loader.shard().world(),
        }
    }

    /// The first thing that the two do not agree on, with each one's value. Loaders that are not sharded over the group
    /// may read what the user has divided, so their data and seeds may differ.
    fn difference(&self, other: &Self, are_shards: bool) -> Option<(String, [String; 2])> {
        if are_shards && self.world != other.world {
            return Some(("world size".into(), [self.world, other.world].map(|world| world.to_string())));
        }
        let mut fingerprints = [self, other].map(|origin| origin.fingerprint.clone());
        if !are_shards {
            for fingerprint in &mut fingerprints {
                ["data", "targets", "masks", "boxes"].into_iter().for_each(|name| fingerprint.remove(name));
            }
        }
        if let Some((name, values)) = fingerprints[0].difference(&fingerprints[1]) {
            return Some((name.into(), values.map(Into::into)));
        }
        if are_shards && self.seed != other.seed && (self.is_shuffled || self.seed_makes_samples) {
            return Some(("seed".into(), [self.seed, other.seed].map(|seed| seed.to_string())));
        }
        let models = self.model.zip(other.model).filter(|(own, theirs)| own != theirs)?;
        Some((
            "weights or code in its model".into(),
            [models.0, models.1].map(|digest| format!("{digest:016x}")),
        ))
    }

    fn has_samples_of(&self, other: &Self) -> bool {
        (self.rank, self.world) == (other.rank, other.world)
            && self.fingerprint == other.fingerprint
            && (self.seed == other.seed || !self.seed_makes_samples)
    }
}

/// Checks that the ranks' reports are shares of one whole. A rank whose report is itself a merge has
/// no origin, and is taken on trust.
pub(super) fn require_one_whole<'a>(
    origins: impl ExactSizeIterator<Item = Option<&'a Origin>>,
) -> Result<()> {
    let ranks = origins.len();
    let known: Vec<_> = origins.enumerate().filter_map(|(rank, own)| Some((rank, own?))).collect();
    let Some(&(first_rank, first)) = known.first() else { return Ok(()) };
    for (position, &(rank, origin)) in known.iter().enumerate().skip(1) {
        let are_shards = first.world == ranks || origin.world == ranks;
        if let Some((name, [theirs, own])) = first.difference(origin, are_shards) {
            let message = format!("rank {rank} has other {name} ({own}) than rank {first_rank} ({theirs})");
            return Err(
                Error::settings(message).hint("give every rank the same model, data, settings and seed")
            );
        }
        if let Some((other, _)) = known[..position].iter().find(|(_, earlier)| origin.has_samples_of(earlier))
        {
            let message = format!(
                "the ranks {other} and {rank} both took the shard {}/{}, whose samples would count twice",
                origin.rank, origin.world
            );
            return Err(Error::settings(message).hint("give each loader its own rank's shard"));
        }
    }
    Ok(())
}
