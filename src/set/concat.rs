//! Several sets as one: end to end, or mixed in given shares.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::ImageSet;
use super::columns::Columns;
use super::findings::Findings;
use super::store::{SampleStore, SingleReads, StoreBlocks};
use super::unread::{ReadCells, UnreadColumns};
use crate::cure::{Setting, message};
use crate::error::{Result, require};
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::pixels::decode::Decoding;
use crate::storage::Version;

impl ImageSet {
    /// The samples of the sets end to end, whatever their formats. `batch["parts"]` is `[n]`, i64: the position among
    /// `sets` of the one that each sample came from.
    ///
    /// Classes are joined by name. They are numbered in sorted order if each set's are, and else the first set's come
    /// first. Classes that have no names keep their numbers. Fails unless all have the same columns and kind of labels.
    ///
    /// ```
    /// # use tch_feed::images::{Column, ImageSet};
    /// # let set = |names| ImageSet::from_bytes([0, 1], |_| Ok(b"P5 1 1 255 x"))?.with("labels", Column::classes([0, 1], names)?);
    /// # let (pets, birds) = (set(&["cat", "parrot"])?, set(&["crow", "parrot"])?);
    /// let all = ImageSet::concat([pets, birds])?;
    /// assert_eq!(all.classes(), ["cat", "crow", "parrot"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn concat(sets: impl IntoIterator<Item = Self>) -> Result<Self> {
        Self::join(sets.into_iter().collect(), None)
    }

    /// As [`concat`](Self::concat), where training takes its samples from each set in the share that stands beside it.
    /// Only the ratios of the shares count.
    ///
    /// An epoch has as many samples as the sets have together. Each set goes through all its samples before any comes
    /// again, and is then shuffled afresh, wherever in an epoch that happens. Evaluation refuses a mixture.
    pub fn mixture(sets: impl IntoIterator<Item = (Self, f64)>) -> Result<Self> {
        let (sets, shares) = sets.into_iter().unzip();
        Self::join(sets, Some(shares))
    }

    fn join(sets: Vec<Self>, shares: Option<Vec<f64>>) -> Result<Self> {
        let columns =
            Columns::join(&Vec::from_iter(sets.iter().map(|set| (&*set.origin, &set.columns))), shares)?;
        let first = &sets[0];
        for set in &sets {
            let [a, b] = [first, set].map(|set| set.origin.display());
            require!(
                set.value_range == first.value_range,
                message!(
                    "{a} and {b} have different ranges of values; give both the same with {}",
                    Setting::ValueRange
                )
            );
            require!(
                set.mean_std == first.mean_std,
                "{a} and {b} have a different mean or std; give both the same"
            );
        }
        let store = Arc::new(JoinedStores::new(&sets));
        let picks = sets
            .iter()
            .zip(&store.starts)
            .flat_map(|(set, start)| (0..set.len()).map(move |id| start + set.index(id)));
        let origins: Vec<_> = sets.iter().map(|set| set.origin.as_os_str()).collect();
        Ok(Self {
            origin: origins.join(" and ".as_ref()).into(),
            picks: Some(picks.collect()),
            store: store.clone(),
            columns,
            unread: store,
            findings: Findings::of_all(sets.iter().map(|set| &set.findings)),
            ..first.clone()
        })
    }
}

/// The indices of several stores, end to end, with their unread columns.
struct JoinedStores {
    stores: Vec<Arc<dyn SampleStore>>,
    unread: Vec<Arc<dyn UnreadColumns>>,
    /// Where the indices of each begin.
    starts: Vec<usize>,
    blocks: Option<StoreBlocks>,
}

impl JoinedStores {
    fn new(sets: &[ImageSet]) -> Self {
        let mut starts = Vec::new();
        let mut all = StoreBlocks::new(vec![0], 0, SingleReads::Cheap);
        for set in sets {
            let start = all.borders[all.borders.len() - 1];
            starts.push(start);
            if let Some(own) = set.store.blocks() {
                all.borders.extend(own.borders[1..].iter().map(|border| start + border));
                all.total_bytes += own.total_bytes;
                all.usual_bytes = all.usual_bytes.max(own.usual_bytes);
                all.single_reads = all.single_reads.max(own.single_reads);
            } else {
                // Its images are read one by one, so each is a block.
                let len = (0..set.len()).map(|id| set.index(id) + 1).max().unwrap_or(0);
                all.borders.extend((1..=len).map(|end| start + end));
            }
        }
        let has_blocks = sets.iter().any(|set| set.store.blocks().is_some());
        Self {
            stores: sets.iter().map(|set| set.store.clone()).collect(),
            unread: sets.iter().map(|set| set.unread.clone()).collect(),
            starts,
            blocks: has_blocks.then_some(all),
        }
    }

    fn locate(&self, index: usize) -> (&dyn SampleStore, usize) {
        let (part, index) = part_of(&self.starts, index);
        (&*self.stores[part], index)
    }
}

/// The part that has an index, and the index within that.
fn part_of(starts: &[usize], index: usize) -> (usize, usize) {
    let part = starts.partition_point(|&start| start <= index) - 1;
    (part, index - starts[part])
}

/// Columns are asked for while each set is listed, so only packing and messages get here.
impl UnreadColumns for JoinedStores {
    fn names(&self) -> Vec<String> {
        let names: BTreeSet<_> = self.unread.iter().flat_map(|unread| unread.names()).collect();
        names.into_iter().collect()
    }

    fn cells(&self) -> Result<ReadCells> {
        let parts = self.unread.iter().map(|unread| unread.cells()).collect::<Result<Vec<_>>>()?;
        let starts = self.starts.clone();
        Ok(Box::new(move |index| {
            let (part, index) = part_of(&starts, index);
            parts[part](index)
        }))
    }
}

impl SampleStore for JoinedStores {
    fn read(&self, index: usize, in_block: bool) -> Result<ImageData> {
        let (store, index) = self.locate(index);
        store.read(index, in_block)
    }

    fn other_members(&self, index: usize, has_label: bool) -> Result<Vec<(String, Bytes)>> {
        let (store, index) = self.locate(index);
        store.other_members(index, has_label)
    }

    fn path(&self, index: usize) -> PathBuf {
        let (store, index) = self.locate(index);
        store.path(index)
    }

    fn digest(&self, digest: Digest, index: usize) -> Digest {
        let (store, index) = self.locate(index);
        store.digest(digest, index)
    }

    fn version(&self, index: usize) -> Option<Version> {
        let (store, index) = self.locate(index);
        store.version(index)
    }

    fn has_names(&self) -> bool {
        self.stores.iter().all(|store| store.has_names())
    }

    fn check_common_size(&self, decoding: Decoding) -> Result<()> {
        self.stores.iter().try_for_each(|store| store.check_common_size(decoding))
    }

    fn blocks(&self) -> Option<&StoreBlocks> {
        self.blocks.as_ref()
    }

    fn is_in_memory(&self) -> bool {
        self.stores.iter().all(|store| store.is_in_memory())
    }
}
