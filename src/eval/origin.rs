//! What a report was made from, so that ranks do not merge reports of different things.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::distributed::Group;
use crate::error::{Error, ErrorKind, Result};
use crate::loader::Loader;
use crate::logging::warning;
use crate::order::Fingerprint;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    fingerprint: Fingerprint,
    seed: u64,
    /// Whether the seed decides which samples a rank gets.
    pub seed_picks_samples: bool,
    rank: usize,
    world: usize,
}

impl Origin {
    pub(super) fn of<B>(loader: &Loader<B>) -> Self {
        Self {
            fingerprint: loader.fingerprint().clone(),
            seed: loader.settings().seed,
            seed_picks_samples: loader.settings().shuffle,
            rank: loader.shard().rank(),
            world: loader.shard().world(),
        }
    }

    /// The first thing that the two do not agree on, with each one's value.
    fn difference(&self, other: &Self) -> Option<(String, [String; 2])> {
        if self.world != other.world {
            return Some(("world size".into(), [self.world, other.world].map(|world| world.to_string())));
        }
        if let Some((name, values)) = self.fingerprint.difference(&other.fingerprint) {
            return Some((name.into(), values.map(Into::into)));
        }
        if self.seed != other.seed {
            return Some(("seed".into(), [self.seed, other.seed].map(|seed| seed.to_string())));
        }
        None
    }
}

/// Every rank's part of a report, once they are known to be shares of one whole.
pub(super) fn gather<T: Serialize + DeserializeOwned>(
    own: T,
    origin: Option<Origin>,
    group: &mut Group,
) -> Result<Vec<T>> {
    let garbled = |e| Error::new(ErrorKind::Distributed, format!("a rank's report is unreadable: {e}"));
    let mut parts = Vec::new();
    let mut origins = Vec::new();
    for message in group.all_gather(serde_json::to_vec(&(own, origin)).map_err(garbled)?)? {
        let (part, origin): (T, Option<Origin>) = serde_json::from_slice(&message).map_err(garbled)?;
        parts.push(part);
        origins.push(origin);
    }
    compare(&origins.iter().map(Option::as_ref).collect::<Vec<_>>())?;
    Ok(parts)
}

pub(super) const NOT_MERGED: &str = "the ranks' reports were not merged";

/// Checks that the ranks' reports are shares of one whole. A rank whose report is itself a merge has
/// no origin, and is taken on trust.
///
/// Loaders that are not sharded over the group may read what the user has divided, so their
/// differences only get a warning.
fn compare(origins: &[Option<&Origin>]) -> Result<()> {
    let known: Vec<(usize, &Origin)> =
        (0..).zip(origins).filter_map(|(rank, own)| Some((rank, (*own)?))).collect();
    let Some((&(first_rank, first), others)) = known.split_first() else { return Ok(()) };
    let mut doubt = None;
    for &(rank, origin) in others {
        let Some((name, [theirs, own])) = first.difference(origin) else { continue };
        let message = format!("rank {rank} has other {name} ({own}) than rank {first_rank} ({theirs})");
        let is_sharded = first.world == origins.len() || origin.world == origins.len();
        let may_be_harmless = name == "seed" && !origin.seed_picks_samples;
        if is_sharded && !may_be_harmless {
            return Err(Error::settings(message).hint("give every rank the same data, settings and seed"));
        }
        doubt.get_or_insert(message);
    }
    if let Some(message) = doubt {
        warning!("{message}, and their reports are merged all the same");
    } else if first.world == 1 && !others.is_empty() {
        warning!(
            "every rank has scored all of the same data, so the merged report counts each sample {} times",
            known.len()
        );
    }
    if first.world == origins.len() {
        check_shards(&known)?;
    }
    Ok(())
}

fn check_shards(origins: &[(usize, &Origin)]) -> Result<()> {
    let mut takers = std::collections::HashMap::new();
    for &(rank, origin) in origins {
        if let Some(other) = takers.insert(origin.rank, rank) {
            let message =
                format!("the ranks {other} and {rank} both took the shard {}/{}", origin.rank, origin.world);
            return Err(Error::settings(message).hint("give each loader its own rank's shard"));
        }
    }
    Ok(())
}
