//! Whose turn it is, where several parts of a mixture share one order.

use crate::error::{Result, require};

/// These three decide the order of a mixture, so they never change.
const LONGEST_PERIOD: u64 = 1 << 20;
/// A period whose counts are this near to whole numbers gives the shares exactly.
const EXACT: f64 = 1e-9;
const SMALLEST_SHARE: f64 = 1e-5;
const MOST_PARTS: usize = 1000;

/// One period of turns, which is repeated without end.
pub(super) struct Interleaving {
    /// How many turns each part has in a period.
    pub quotas: Vec<u64>,
    /// For each position in the period, its part and how many turns that has had before.
    period: Vec<(u32, u32)>,
}

pub(crate) fn check_shares(shares: &[f64]) -> Result<()> {
    require!(
        shares.len() <= MOST_PARTS,
        "a mixture of {} sets is over the limit of {MOST_PARTS}",
        shares.len()
    );
    let total: f64 = shares.iter().sum();
    require!(
        total.is_finite() && shares.iter().all(|&share| share > 0.0 && share >= SMALLEST_SHARE * total),
        "the shares are {shares:?}, but each must be finite, and at least {SMALLEST_SHARE} of their sum"
    );
    Ok(())
}

impl Interleaving {
    /// This is Tijdeman's rule for the chairman assignment problem (1980). With k parts it keeps each part's count
    /// within `1 - 1 / (2k - 2)` of its share from the start, which is the least that any rule can promise.
    pub(super) fn new(shares: &[f64]) -> Self {
        let quotas = quotas(shares);
        let len: u64 = quotas.iter().sum();
        // All fractions are multiplied by this, so that every step is in whole numbers.
        let scale = (2 * quotas.len() as u64 - 2).max(1);
        let mut counts = vec![0; quotas.len()];
        let mut period = Vec::with_capacity(len as usize);
        for step in 1..=len {
            let is_behind = |&part: &usize| scale * step * quotas[part] >= (scale * counts[part] + 1) * len;
            // A part falls too far behind at this divided by its quota.
            let deadline = |part: usize| scale * counts[part] + scale - 1;
            let most_urgent = (0..quotas.len())
                .filter(is_behind)
                .min_by(|&a, &b| (deadline(a) * quotas[b]).cmp(&(deadline(b) * quotas[a])))
                .expect("the parts are one turn behind together");
            period.push((most_urgent as u32, counts[most_urgent] as u32));
            counts[most_urgent] += 1;
        }
        Self { quotas, period }
    }

    pub(super) fn period(&self) -> u64 {
        self.period.len() as u64
    }

    /// The part at a position, and how many turns that has had before.
    pub(super) fn at(&self, position: u128) -> (usize, u128) {
        let len = u128::from(self.period());
        let (part, before) = self.period[(position % len) as usize];
        (part as usize, position / len * u128::from(self.quotas[part as usize]) + u128::from(before))
    }
}

/// The smallest whole numbers that are in the ratio of the shares, or else those that come nearest to it.
fn quotas(shares: &[f64]) -> Vec<u64> {
    let total: f64 = shares.iter().sum();
    let counts = |period: u64| shares.iter().map(move |share| share / total * period as f64);
    let mut best = (f64::MAX, LONGEST_PERIOD);
    for period in 1..=LONGEST_PERIOD {
        let error = counts(period).map(|count| (count - count.round()).abs()).fold(0.0, f64::max);
        let drift = error / period as f64;
        if drift < best.0 {
            best = (drift, period);
        }
        if error < EXACT {
            break;
        }
    }
    counts(best.1).map(|count| count.round() as u64).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    /// The least and the most by which a part's count is ahead of its share, over the first positions.
    fn leads(shares: &[f64], part: usize, positions: u32) -> (f64, f64) {
        let turns = Interleaving::new(shares);
        let share = shares[part] / shares.iter().sum::<f64>();
        let (mut count, mut least, mut most) = (0, 0.0f64, 0.0f64);
        for position in 0..positions {
            let (own, before) = turns.at(position.into());
            if own == part {
                assert_eq!(before, count);
                count += 1;
            }
            let lead = count as f64 - share * f64::from(position + 1);
            (least, most) = (least.min(lead), most.max(lead));
        }
        (least, most)
    }

    #[test]
    fn two_shares_hold_to_within_one_sample_in_every_stretch() {
        let mut rng = Rng::new(1);
        for _ in 0..50 {
            let shares = [1 + rng.below(99), 1 + rng.below(99)].map(|count| count as f64 / 10.0);
            let (least, most) = leads(&shares, 0, 1000);
            assert!(most - least <= 1.0 + 1e-9, "{shares:?}");
        }
    }

    #[test]
    fn any_number_of_shares_hold_to_within_one_sample_from_the_start() {
        let mut rng = Rng::new(2);
        for parts in [1, 3, 3, 4, 5, 9, 20] {
            let shares: Vec<f64> = (0..parts).map(|_| (1 + rng.below(50)) as f64).collect();
            for part in 0..parts {
                let (least, most) = leads(&shares, part, 2000);
                assert!(-1.0 < least && most < 1.0, "{shares:?}");
            }
        }
    }

    #[test]
    fn shares_that_are_no_simple_fractions_do_not_drift() {
        assert_eq!(quotas(&[1.0 / 3.0, 2.0 / 3.0]), [1, 2]);
        assert_eq!(quotas(&[0.8, 0.2]), [4, 1]);
        let [first, second] = quotas(&[1.0, std::f64::consts::PI])[..] else { panic!() };
        let share = first as f64 / (first + second) as f64;
        assert!((share - 1.0 / (1.0 + std::f64::consts::PI)).abs() < 1e-11);
    }
}
