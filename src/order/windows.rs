//! A shuffle for data that is read in blocks: the blocks are shuffled, and then the samples within a window
//! of a few.
//!
//! The shuffled blocks are cut into lanes of equal length, and position `p` is in lane `p mod lanes`. So the
//! order does not depend on the number of ranks, and where that divides the lanes, each rank keeps to its own.

use std::sync::{Arc, Mutex};

use super::permutation::Permutation;
use super::position::Digest;
use crate::random::{Purpose, Rng};
use crate::sync::lock;

/// What the windows of all lanes hold together, unless single blocks are too large for that. Like the
/// numbers below, it decides the order, so it never changes.
pub(crate) const WINDOW_BYTES: u64 = 256 << 20;
const LANES: [usize; 4] = [64, 32, 16, 8];
/// A block at the border of two lanes is read by both, so a lane should have at least this many.
const BLOCKS_IN_LANE: usize = 8;
const MOST_BLOCKS_IN_WINDOW: u64 = 8;

/// Runs of samples that are cheap to read together.
pub(crate) struct Blocks {
    /// Where each block begins, and then where the last ends.
    pub borders: Vec<usize>,
    /// The samples in the order of their blocks, if that is not their own.
    pub samples: Option<Vec<usize>>,
    /// The size of a usual block.
    pub bytes: u64,
}

pub(crate) struct Windows {
    blocks: Blocks,
    lanes: usize,
    blocks_in_window: usize,
    /// Those of the last epochs asked for. Prefetching works on two at once.
    deals: Mutex<Vec<Arc<Deal>>>,
}

/// One epoch's blocks, laid end to end. A *place* counts along them.
struct Deal {
    seed_and_epoch: [u64; 2],
    key: u64,
    blocks: Vec<usize>,
    /// The place at which each of them begins, and then the number of samples.
    places: Vec<usize>,
}

impl Windows {
    pub(crate) fn new(blocks: Blocks) -> Self {
        let count = blocks.borders.len() - 1;
        let bytes = blocks.bytes.max(1);
        let suits = |&lanes: &usize| lanes * BLOCKS_IN_LANE <= count && lanes as u64 * bytes <= WINDOW_BYTES;
        let lanes = LANES.into_iter().find(suits).unwrap_or(LANES[LANES.len() - 1]);
        let blocks_in_window =
            (WINDOW_BYTES / (lanes as u64 * bytes)).clamp(1, MOST_BLOCKS_IN_WINDOW) as usize;
        Self { blocks, lanes, blocks_in_window, deals: Mutex::default() }
    }

    fn deal(&self, seed_and_epoch: [u64; 2]) -> Arc<Deal> {
        let mut deals = lock(&self.deals);
        if let Some(deal) = deals.iter().find(|deal| deal.seed_and_epoch == seed_and_epoch) {
            return deal.clone();
        }
        let borders = &self.blocks.borders;
        let mut rng = Rng::keyed(Purpose::Order, &seed_and_epoch);
        let mut blocks: Vec<usize> = (0..borders.len() - 1).collect();
        rng.shuffle(&mut blocks);
        let mut places = vec![0];
        for &block in &blocks {
            places.push(places[places.len() - 1] + borders[block + 1] - borders[block]);
        }
        let deal = Arc::new(Deal { seed_and_epoch, key: rng.bits(), blocks, places });
        deals.insert(0, deal.clone());
        deals.truncate(4);
        deal
    }

    pub(super) fn index(&self, seed: u64, epoch: u64, position: usize) -> usize {
        let deal = self.deal([seed, epoch]);
        let Deal { blocks, places, .. } = &*deal;
        let len = places[blocks.len()];
        let block_at = |place: usize| places.partition_point(|&start| start <= place) - 1;
        let lane_start = |lane: usize| lane * (len / self.lanes) + lane.min(len % self.lanes);

        let lane = position % self.lanes;
        let place = lane_start(lane) + position / self.lanes;
        let first_block = block_at(place) - block_at(place) % self.blocks_in_window;
        let start = places[first_block].max(lane_start(lane));
        let end = places[blocks.len().min(first_block + self.blocks_in_window)].min(lane_start(lane + 1));
        let within = Permutation::new((end - start) as u64, Digest::of([deal.key, start as u64]).value());
        let shuffled = start + within.get((place - start) as u64) as usize;

        let block = block_at(shuffled);
        let index = self.blocks.borders[blocks[block]] + shuffled - places[block];
        self.blocks.samples.as_ref().map_or(index, |samples| samples[index])
    }

    pub(super) fn describe(&self) -> String {
        let numbers = self.blocks.borders.iter().chain(self.blocks.samples.iter().flatten());
        let digest = Digest::of(numbers.map(|&number| number as u64));
        format!("windows of {} in {} lanes, blocks {digest}", self.blocks_in_window, self.lanes)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn uneven(blocks: usize, rng: &mut Rng) -> Windows {
        let mut borders = vec![0];
        for _ in 0..blocks {
            borders.push(borders[borders.len() - 1] + 1 + rng.below(40));
        }
        Windows::new(Blocks { borders, samples: None, bytes: 1 << rng.below(30) })
    }

    #[test]
    fn every_sample_comes_once_in_an_order_of_its_epochs_own() {
        let mut rng = Rng::new(1);
        for blocks in (1..40).chain([200, 700]) {
            let windows = uneven(blocks, &mut rng);
            let len = windows.blocks.borders[blocks];
            let [mut first, second] =
                [0, 1].map(|epoch| (0..len).map(|p| windows.index(7, epoch, p)).collect::<Vec<_>>());
            assert!(len < 30 || first != second);
            first.sort();
            assert!(first.into_iter().eq(0..len));
        }
    }

    #[test]
    fn eight_ranks_share_few_blocks() {
        let mut rng = Rng::new(2);
        for blocks in [64, 130, 600, 3000] {
            let windows = uneven(blocks, &mut rng);
            let borders = &windows.blocks.borders;
            let block_of =
                |position| borders.partition_point(|&start| start <= windows.index(0, 0, position));
            let read = |rank| (rank..borders[blocks]).step_by(8).map(block_of).collect::<HashSet<_>>().len();
            assert!((0..8).map(read).sum::<usize>() <= blocks + blocks / 8);
        }
    }
}
