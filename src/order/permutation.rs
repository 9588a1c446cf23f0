//! A shuffle that needs no memory: any position is looked up on its own.

use crate::random::mix;

/// A keyed bijection on `0..len`: a Feistel network on the next power of four, applied again
/// until the result is in range.
pub(super) struct Permutation {
    len: u64,
    key: u64,
    half_bits: u32,
}

impl Permutation {
    pub(super) fn new(len: u64, key: u64) -> Self {
        // A network on fewer than 8 bits is measurably uneven.
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(8);
        Self { len, key, half_bits: bits.div_ceil(2) }
    }

    pub(super) fn get(&self, position: u64) -> u64 {
        assert!(position < self.len);
        let mask = (1 << self.half_bits) - 1;
        let mut value = position;
        loop {
            let mut left = value >> self.half_bits;
            let mut right = value & mask;
            for round in 0..8 {
                (left, right) = (right, left ^ (mix(self.key ^ (round << 32 | right)) & mask));
            }
            value = left << self.half_bits | right;
            if value < self.len {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(len: u64, key: u64) -> Vec<u64> {
        let permutation = Permutation::new(len, mix(key));
        (0..len).map(|i| permutation.get(i)).collect()
    }

    #[test]
    fn every_index_comes_once() {
        for len in (1..70).chain([255, 256, 257, 1024, 1025, 70_001]) {
            let mut all = order(len, len);
            all.sort();
            assert!(all.into_iter().eq(0..len), "{len}");
        }
    }

    #[test]
    fn all_orders_of_four_are_equally_likely() {
        let mut counts = std::collections::HashMap::<_, i32>::new();
        (0..24_000).for_each(|key| *counts.entry(order(4, key)).or_default() += 1);
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (count - 1000).abs() < 130), "{counts:?}");
    }

    #[test]
    fn the_order_is_pinned() {
        assert_eq!(order(10, 7), [4, 6, 7, 3, 1, 2, 9, 0, 8, 5]);
    }
}
