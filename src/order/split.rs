//! Seeded division of samples into a training and a validation part.

use std::collections::HashMap;
use std::hash::Hash;

use crate::error::{Result, require};
use crate::random::{Purpose, Rng};

/// Sample indices for training and for validation, each sorted. Pass them to a set's `subset`.
///
/// ```
/// let split = tch_feed::Split::stratified([0, 0, 0, 0, 1, 1, 1, 1], 0.25, 7)?;
/// assert_eq!((split.train.len(), split.validation.len()), (6, 2));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Split {
    /// The indices to train on.
    pub train: Vec<usize>,
    /// The indices held out.
    pub validation: Vec<usize>,
}

impl Split {
    /// Holds out `fraction` of `len` samples, rounded to the nearest.
    pub fn random(len: usize, fraction: f64, seed: u64) -> Result<Self> {
        Self::stratified(std::iter::repeat_n((), len), fraction, seed)
    }

    /// Holds out `fraction` of each class, to within one sample. Every class keeps at least one
    /// sample for training.
    pub fn stratified<K: Eq + Hash>(
        labels: impl IntoIterator<Item = K>,
        fraction: f64,
        seed: u64,
    ) -> Result<Self> {
        let mut seen = 0;
        Self::by(labels, fraction, seed, |members, held, _| {
            // Rounding the running total keeps many small classes from all rounding down.
            seen += members;
            ((seen as f64 * fraction).round() as usize)
                .saturating_sub(held)
                .min((members as f64 * fraction).ceil() as usize)
                .min(members - 1)
        })
    }

    /// Holds out whole groups, such as slides or patients, until about `fraction` of the samples
    /// are held out. No group is on both sides, and each side has at least one.
    pub fn by_group<K: Eq + Hash>(
        groups: impl IntoIterator<Item = K>,
        fraction: f64,
        seed: u64,
    ) -> Result<Self> {
        Self::by(groups, fraction, seed, |members, held, total| {
            let closer = held as f64 + members as f64 / 2.0 <= total as f64 * fraction;
            if (held == 0 || closer) && held + members < total { members } else { 0 }
        })
    }

    /// Visits the groups in a random order. `take(members, held so far, total)` says how many of
    /// each to hold out.
    fn by<K: Eq + Hash>(
        keys: impl IntoIterator<Item = K>,
        fraction: f64,
        seed: u64,
        mut take: impl FnMut(usize, usize, usize) -> usize,
    ) -> Result<Self> {
        require!(
            fraction > 0.0 && fraction < 1.0,
            "the validation fraction is {fraction}, but must be between 0 and 1"
        );
        let mut numbers = HashMap::new();
        let mut groups = Vec::<Vec<usize>>::new();
        let mut total = 0;
        for key in keys {
            let number = *numbers.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(number + 1), Vec::new);
            groups[number].push(total);
            total += 1;
        }
        let mut rng = Rng::keyed(Purpose::Split, &[seed]);
        rng.shuffle(&mut groups);
        let mut train = Vec::new();
        let mut validation = Vec::new();
        for members in &mut groups {
            rng.shuffle(members);
            let (held, kept) = members.split_at(take(members.len(), validation.len(), total));
            validation.extend(held);
            train.extend(kept);
        }
        require!(
            !train.is_empty() && !validation.is_empty(),
            "holding out {fraction} of {total} samples in {} groups leaves one side empty",
            groups.len()
        );
        train.sort_unstable();
        validation.sort_unstable();
        Ok(Self { train, validation })
    }
}

pub(crate) fn check_subset(indices: &[usize], len: usize) -> Result<()> {
    require!(!indices.is_empty(), "a subset needs at least one index");
    let largest = indices.iter().max().unwrap_or(&0);
    require!(*largest < len, "the subset asks for sample {largest}, but there are only {len}");
    Ok(())
}
