//! An order in which the parts of a set come in given shares.
//!
//! The order runs on from one epoch into the next. Each part goes through all its samples before any comes again, and
//! is then shuffled afresh.

use super::interleaving::Interleaving;
use super::permutation::Permutation;
use super::position::Digest;
use super::windows::{Blocks, Windows};
use crate::error::{Result, require};
use crate::random::Rng;

/// What a reader says of one part of its set.
pub(crate) struct MixturePart {
    pub share: f64,
    /// Its samples, in rising order.
    pub ids: Vec<usize>,
    /// Its blocks, which count along `ids`, if it is to be shuffled by windows.
    pub blocks: Option<Blocks>,
}

pub(crate) struct Mixture {
    turns: Interleaving,
    parts: Vec<(Vec<usize>, Option<Windows>)>,
    is_shuffled: bool,
}

impl Mixture {
    pub(crate) fn new(parts: Vec<MixturePart>, is_shuffled: bool) -> Result<Self> {
        for (number, part) in parts.iter().enumerate() {
            require!(!part.ids.is_empty(), "part {number} of the mixture has no samples to give its share");
        }
        let turns = Interleaving::new(&Vec::from_iter(parts.iter().map(|part| part.share)));
        let parts = parts.into_iter().map(|part| (part.ids, part.blocks.map(Windows::new))).collect();
        Ok(Self { turns, parts, is_shuffled })
    }

    pub(crate) fn has_windows(&self) -> bool {
        self.parts.iter().any(|(_, windows)| windows.is_some())
    }

    /// `position` counts from the start of the first epoch.
    pub(super) fn index(&self, seed: u64, position: u128) -> usize {
        let (part, turn) = self.turns.at(position);
        let (ids, windows) = &self.parts[part];
        let pass = (turn / ids.len() as u128) as u64;
        let place = (turn % ids.len() as u128) as usize;
        let seed = Digest::of([seed, part as u64]);
        ids[match windows {
            Some(windows) => windows.index(seed.value(), pass, place),
            None if self.is_shuffled => {
                Permutation::new(ids.len() as u64, seed.number(pass).value()).get(place as u64) as usize
            }
            None => place,
        }]
    }

    /// Any sample of the part that this one is of.
    pub(super) fn draw_like(&self, id: usize, rng: &mut Rng) -> usize {
        let mut parts = self.parts.iter().map(|(ids, _)| ids);
        let ids = parts.find(|ids| ids.binary_search(&id).is_ok()).expect("each sample is of a part");
        ids[rng.below(ids.len())]
    }

    /// Which of the `world` positions from `first` on a rank takes, counted from `first`.
    ///
    /// It is the rank's own number, unless the period of the turns has a factor in common with `world`. With equal
    /// shares on two ranks, each would then get only one part, and so the ranks change places.
    pub(super) fn place_of_rank(&self, rank: u64, world: u64, first: u64) -> u64 {
        let (mut common, mut rest) = (self.turns.period(), world);
        while rest > 0 {
            (common, rest) = (rest, common % rest);
        }
        (rank + Digest::of([first, world]).value() % common) % world
    }

    pub(super) fn describe(&self) -> String {
        let add_part = |digest: Digest, (ids, windows): &(Vec<usize>, Option<Windows>)| {
            let windows = windows.as_ref().map(Windows::describe).unwrap_or_default();
            digest.number(ids.len() as u64).bytes(windows.as_bytes())
        };
        let within = if self.is_shuffled { "shuffled" } else { "sequential" };
        let parts = self.parts.iter().fold(Digest::default(), add_part);
        format!("mixture {:?} {within} {parts}", self.turns.quotas)
    }
}
