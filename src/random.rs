//! Generators derived from (seed, epoch, position).
//!
//! The draws are defined here on top of PCG's raw bits, so that no upgrade of `rand` can move them.

use std::convert::Infallible;

use rand::Rng as _;
use rand_pcg::Pcg64Mcg;

/// Keeps the generators for different jobs apart. The numbers are part of the saved results.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Sample = 1,
    Order = 2,
    Substitute = 3,
    Batch = 4,
    Split = 5,
    Pool = 6,
    User = 7,
    View = 8,
}

/// A portable random generator, whose draws are the same in every release, and apart from
/// [`normal`](Self::normal) on every machine.
///
/// The loader hands one to each sample, derived from the seed, the epoch and the sample's position.
///
/// It is a generator for [`rand`] too, so that crate's distributions draw from it. What those give
/// may change with its releases.
///
/// ```
/// use tch_feed::Rng;
///
/// let angle = Rng::new(7).uniform(-15.0, 15.0);
/// assert_eq!(angle, Rng::new(7).uniform(-15.0, 15.0));
/// ```
#[derive(Clone, Debug)]
pub struct Rng(Pcg64Mcg);

/// SplitMix64's finaliser: a bijection in which every input bit moves every output bit.
pub(crate) fn mix(value: u64) -> u64 {
    let z = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

impl Rng {
    /// A generator of your own.
    pub fn new(seed: u64) -> Self {
        Self::keyed(Purpose::User, &[seed])
    }

    pub(crate) fn keyed(purpose: Purpose, keys: &[u64]) -> Self {
        let start = (mix(purpose as u64), mix(!(purpose as u64)));
        let (high, low) = keys.iter().fold(start, |(a, b), &key| (mix(a ^ key), mix(b.wrapping_add(key))));
        Self(Pcg64Mcg::new(u128::from(high) << 64 | u128::from(low)))
    }

    pub(crate) fn state(&self) -> u128 {
        self.0.state()
    }

    pub(crate) fn of_state(state: u128) -> Self {
        Self(Pcg64Mcg::new(state))
    }

    /// 64 uniform bits.
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A uniform integer in `0..bound`, or 0 if `bound` is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        // The bias is bound / 2^64, far below anything measurable.
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// A uniform number from `low` up to `high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1u64 << 53) as f64)
    }

    /// True with the given probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.uniform(0.0, 1.0) < probability
    }

    /// A draw from the standard normal distribution. It uses the platform's `ln` and `cos`, so its
    /// last bit may differ under another C library. The draws after it do not.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform(0.0, 1.0)).ln()).sqrt();
        radius * self.uniform(0.0, std::f64::consts::TAU).cos()
    }

    /// Puts `items` in a uniformly random order.
    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for i in (1..items.len()).rev() {
            items.swap(i, self.below(i + 1));
        }
    }

    /// The numbers `0..len` in a uniformly random order, drawn one at a time, so that taking a few
    /// of very many is cheap.
    pub(crate) fn distinct(&mut self, len: usize) -> impl Iterator<Item = usize> {
        // Fisher-Yates on an array that is stored only where it differs from 0..len.
        let mut moved: Vec<(usize, usize)> = Vec::with_capacity(len.min(32));
        (0..len).map(move |i| {
            let j = i + self.below(len - i);
            let at = |k| moved.iter().rev().find(|entry| entry.0 == k).map_or(k, |entry| entry.1);
            let drawn = at(j);
            let displaced = at(i);
            moved.push((j, displaced));
            drawn
        })
    }

    /// A draw from Beta(alpha, alpha).
    pub(crate) fn symmetric_beta(&mut self, alpha: f64) -> f64 {
        // In logarithms, because both gammas underflow for a small alpha.
        let a = self.log_gamma(alpha);
        let b = self.log_gamma(alpha);
        1.0 / (1.0 + (b - a).exp())
    }

    /// The logarithm of a Gamma(shape) draw, by Marsaglia and Tsang's method.
    fn log_gamma(&mut self, shape: f64) -> f64 {
        let d = shape + 2.0 / 3.0;
        loop {
            let x = self.normal();
            let v = (1.0 + x / (9.0 * d).sqrt()).powi(3);
            if v > 0.0 && self.uniform(0.0, 1.0).ln() < x * x / 2.0 + d - d * v + d * v.ln() {
                return (d * v).ln() + (1.0 - self.uniform(0.0, 1.0)).ln() / shape;
            }
        }
    }
}

impl rand::TryRng for Rng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.bits() >> 32) as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.bits())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.fill_bytes(bytes);
        Ok(())
    }
}

/// A hash for names of files. It is the same in every process.
pub(crate) fn hash_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |hash, &byte| mix(hash ^ u64::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mix_is_splitmix64() {
        assert_eq!(mix(0), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn the_streams_are_pinned() {
        let mut rng = Rng::keyed(Purpose::Sample, &[7, 1, 42]);
        assert_eq!(
            (rng.bits(), rng.below(1000), rng.uniform(0.0, 1.0)),
            (18380579437301986272, 856, 0.8308380479711477)
        );
    }

    #[test]
    fn rand_draws_from_the_same_stream() {
        use rand::distr::{Distribution, StandardUniform};
        let expected = Rng::new(3).bits();
        assert_eq!(Distribution::<u64>::sample(&StandardUniform, &mut Rng::new(3)), expected);
    }

    #[test]
    fn seed_and_epoch_are_not_interchangeable() {
        let first = |keys: &[u64]| Rng::keyed(Purpose::Sample, keys).bits();
        assert_ne!(first(&[1, 2, 0]), first(&[2, 1, 0]));
        assert_ne!(first(&[1, 2, 0]), first(&[0, 3, 0]));
    }

    #[test]
    fn distinct_gives_every_order_equally_often() {
        let mut rng = Rng::new(1);
        let mut counts = std::collections::HashMap::<Vec<usize>, i32>::new();
        for _ in 0..24_000 {
            *counts.entry(rng.distinct(4).collect()).or_default() += 1;
        }
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (count - 1000).abs() < 130), "{counts:?}");
    }

    #[test]
    fn beta_has_the_textbook_variance() {
        let mut rng = Rng::new(2);
        for alpha in [0.01, 0.2, 1.0, 4.0] {
            let squares = (0..20_000).map(|_| (rng.symmetric_beta(alpha) - 0.5).powi(2));
            let variance = squares.sum::<f64>() / 20_000.0;
            let expected = 1.0 / (8.0 * alpha + 4.0);
            assert!((variance / expected - 1.0).abs() < 0.03, "alpha {alpha}: {variance}");
        }
    }
}
