//! How a set is read from its store: image by image, or in blocks.

use super::ImageSet;
use super::store::{BLOCK_BUDGET, SingleReads};
use crate::order::{Blocks, Shuffle, WINDOW_BYTES};

impl ImageSet {
    pub(crate) fn single_reads(&self) -> SingleReads {
        self.store.blocks().map_or(SingleReads::Cheap, |blocks| blocks.single_reads)
    }

    pub(crate) fn fits_in_a_window(&self) -> bool {
        self.picks.is_none() && self.store.blocks().is_some_and(|blocks| blocks.total_bytes <= WINDOW_BYTES)
    }

    /// By windows only where a global shuffle would read the same blocks again and again.
    pub(crate) fn usual_shuffle(&self) -> Shuffle {
        let is_large = self.store.blocks().is_some_and(|blocks| blocks.total_bytes > BLOCK_BUDGET);
        if is_large && self.single_reads() == SingleReads::Wasteful {
            Shuffle::Window
        } else {
            Shuffle::Global
        }
    }

    pub(crate) fn blocks(&self) -> Blocks {
        /// Where the store has no blocks, neighbours are still likely to lie close together.
        const NEIGHBOURS: usize = 32;
        let stored = self.store.blocks();
        let block_of =
            |id| stored.map_or(self.index(id) / NEIGHBOURS, |blocks| blocks.block_of(self.index(id)));
        let samples = self.picks.as_ref().filter(|picks| !picks.is_sorted()).map(|picks| {
            let mut ids: Vec<usize> = (0..picks.len()).collect();
            ids.sort_by_key(|&id| picks[id]);
            ids
        });
        let block_at = |place: usize| block_of(samples.as_ref().map_or(place, |ids| ids[place]));
        let is_border =
            |&place: &usize| place == 0 || place == self.len() || block_at(place - 1) != block_at(place);
        let borders = (0..=self.len()).filter(is_border).collect();
        let bytes = stored.map_or(0, |blocks| blocks.usual_bytes);
        Blocks { borders, samples, bytes }
    }
}
