//! Which sample comes when: orders, shards, splits and the saved position.

mod folds;
mod interleaving;
mod mixture;
mod permutation;
mod position;
mod shard;
mod split;
mod windows;

pub(crate) use interleaving::check_shares;
pub(crate) use mixture::{Mixture, MixturePart};
pub use position::Position;
pub(crate) use position::{ANY_SIZE, Cursor, Digest, Fingerprint};
pub use shard::Shard;
pub use split::Split;
pub(crate) use split::check_subset;
pub(crate) use windows::{Blocks, WINDOW_BYTES, Windows};

use crate::error::{Result, require};
use crate::random::{Purpose, Rng};
use permutation::Permutation;

/// Whether a loader feeds training or evaluation.
///
/// See the [example of `LoaderBuilder`](crate::LoaderBuilder).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Shuffles, gives every rank the same number of steps, and replaces a skipped sample.
    Train,
    /// Keeps the order and every sample, is the same in every epoch, and drops a skipped sample.
    Eval,
}

/// How an epoch is shuffled. Either way it resumes exactly, and does not depend on the number of ranks.
///
/// See the [example of `LoaderBuilder`](crate::LoaderBuilder).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shuffle {
    /// Any order is as likely as any other. Each sample is read by itself.
    Global,
    /// For images: blocks of neighbours are shuffled, and then the samples within a window of several
    /// blocks. Each block is read at once, and on 2, 4 or 8 ranks by only one of them.
    Window,
}

/// The order of an epoch, as a function from a position to a sample's index.
pub(crate) enum Order {
    Sequential,
    Shuffled,
    Windows(Windows),
    /// Draws with replacement. Holds the running sums of the weights.
    Weighted(Vec<f64>),
    Mixture(Mixture),
}

impl Order {
    pub(crate) fn weighted(mut weights: Vec<f64>, len: usize) -> Result<Self> {
        require!(weights.len() == len, "there are {} weights for {len} samples", weights.len());
        let mut sum = 0.0;
        for (i, weight) in weights.iter_mut().enumerate() {
            require!(
                weight.is_finite() && *weight >= 0.0,
                "weight {i} is {weight}, but must be finite and not negative"
            );
            sum += *weight;
            *weight = sum;
        }
        require!(
            sum > 0.0 && sum.is_finite(),
            "the weights sum to {sum}, but the sum must be finite and above 0"
        );
        Ok(Self::Weighted(weights))
    }

    /// Every class equally often, whatever its size.
    pub(crate) fn balanced(labels: &[i64]) -> Result<Self> {
        let mut counts = std::collections::HashMap::<i64, f64>::new();
        for &label in labels {
            *counts.entry(label).or_default() += 1.0;
        }
        Self::weighted(labels.iter().map(|label| 1.0 / counts[label]).collect(), labels.len())
    }

    pub(crate) fn index(&self, len: usize, seed: u64, epoch: u64, position: u64) -> usize {
        match self {
            Self::Sequential => position as usize,
            Self::Shuffled => {
                let key = Rng::keyed(Purpose::Order, &[seed, epoch]).bits();
                Permutation::new(len as u64, key).get(position) as usize
            }
            Self::Windows(windows) => windows.index(seed, epoch, position as usize),
            Self::Weighted(_) => self.draw(len, &mut Rng::keyed(Purpose::Order, &[seed, epoch, position])),
            Self::Mixture(mixture) => {
                mixture.index(seed, u128::from(epoch) * len as u128 + u128::from(position))
            }
        }
    }

    /// A sample to take the place of a bad one, which keeps the weights or the shares.
    pub(crate) fn substitute(&self, len: usize, bad: usize, rng: &mut Rng) -> usize {
        if let Self::Mixture(mixture) = self { mixture.draw_like(bad, rng) } else { self.draw(len, rng) }
    }

    /// Which of the positions from `first` on, of which each rank takes one, is this rank's.
    pub(crate) fn position_of_rank(&self, shard: Shard, first: u64) -> u64 {
        let rank = shard.rank() as u64;
        match self {
            Self::Mixture(mixture) => first + mixture.place_of_rank(rank, shard.world() as u64, first),
            _ => first + rank,
        }
    }

    pub(crate) fn has_windows(&self) -> bool {
        match self {
            Self::Mixture(mixture) => mixture.has_windows(),
            _ => matches!(self, Self::Windows(_)),
        }
    }

    /// One independent draw, which respects the weights.
    fn draw(&self, len: usize, rng: &mut Rng) -> usize {
        let Self::Weighted(sums) = self else { return rng.below(len) };
        let total = sums[len - 1];
        let point = rng.uniform(0.0, total);
        sums.partition_point(|&sum| sum <= point && sum < total)
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Sequential => "sequential".into(),
            Self::Shuffled => "shuffled".into(),
            Self::Windows(windows) => windows.describe(),
            Self::Mixture(mixture) => mixture.describe(),
            Self::Weighted(sums) => format!("weighted {}", Digest::of(sums.iter().map(|s| s.to_bits()))),
        }
    }
}
