//! WebDataset's tar shards as a store of samples.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

use bytes::Bytes;

use super::index::Index;
use super::{nearby, scan};
use crate::error::{Result, bad_data};
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::pixels::decode::LARGEST_FILE;
use crate::set::store::{BLOCK_BUDGET, SampleStore, SingleReads, StoreBlocks};
use crate::storage::tar::{Span, unlike_its_index};
use crate::storage::{BlockCache, Object, Version};
use crate::sync::lock;

/// These two decide the order of a shuffle by windows, so they never change.
const LARGEST_BLOCK: u64 = 4 << 20;
const FEWEST_BLOCKS: u64 = 128;

pub(super) struct Shards {
    shards: Vec<(Object, Index)>,
    /// The index of each shard's first sample.
    firsts: Vec<usize>,
    blocks: StoreBlocks,
    /// Each block's bytes, with where they begin in their shard.
    cache: BlockCache<(u64, Bytes)>,
    /// How many members of each sample are read: its image, and those of further columns.
    reads_a_sample: usize,
    /// For each shard that had to be searched from end to end, the other members of each of its entries.
    searched: Vec<Mutex<OtherSpans>>,
}

type OtherSpans = Vec<Vec<(String, Span)>>;

pub(super) fn member_path(shard: &Object, name: &[u8]) -> PathBuf {
    OsStr::from_bytes(&[shard.path.as_os_str().as_bytes(), b"/", name].concat()).into()
}

impl Shards {
    pub(super) fn new(shards: Vec<(Object, Index)>, reads_a_sample: usize) -> Self {
        let total_bytes: u64 = shards.iter().map(|(shard, _)| shard.stamp.len).sum();
        let block_bytes = LARGEST_BLOCK.min(total_bytes / FEWEST_BLOCKS);
        let mut firsts = Vec::new();
        let mut borders = Vec::new();
        let mut len = 0;
        for (_, index) in &shards {
            firsts.push(len);
            let mut block = 0..0;
            for entry in 0..index.len() {
                let Range { start, end } = index.span(entry).range();
                if entry == 0 || (end > 0 && (start < block.start || end > block.end)) {
                    borders.push(len + entry);
                    block = start..start + block_bytes;
                }
            }
            len += index.len();
        }
        borders.push(len);
        let single_reads = if shards[0].0.is_remote() { SingleReads::Slow } else { SingleReads::Cheap };
        Self {
            searched: shards.iter().map(|_| Mutex::default()).collect(),
            shards,
            firsts,
            reads_a_sample,
            blocks: StoreBlocks::new(borders, total_bytes, single_reads),
            cache: BlockCache::new(BLOCK_BUDGET),
        }
    }

    fn shard_of(&self, sample: usize) -> usize {
        self.firsts.partition_point(|&first| first <= sample) - 1
    }

    fn locate(&self, sample: usize) -> (&Object, &Index, usize) {
        let number = self.shard_of(sample);
        let (shard, index) = &self.shards[number];
        (shard, index, sample - self.firsts[number])
    }

    fn span(&self, sample: usize) -> Result<(&Object, Span)> {
        let (shard, index, entry) = self.locate(sample);
        match index.span(entry) {
            span if span.range().is_empty() => bad_data!("the sample has no image"),
            span if span.len() > LARGEST_FILE => {
                bad_data!("the file has {} bytes, over the limit of {LARGEST_FILE}", span.len())
            }
            span => Ok((shard, span)),
        }
    }

    /// Fails if the sample's label lies far from its image, and is no longer what the index says. `block` is
    /// bytes of the shard that have been read anyway, with where they begin.
    fn check_far_label(&self, sample: usize, block: Option<&(u64, Bytes)>) -> Result<()> {
        let (shard, index, entry) = self.locate(sample);
        let Some(label) = index.far_label(entry) else { return Ok(()) };
        let bytes = part_of(block, &label.bytes()).map_or_else(|| shard.read(label.bytes()), Ok)?;
        let checksum = crc32fast::hash(&bytes);
        if checksum == label.checksum { Ok(()) } else { Err(unlike_its_index(shard)) }
    }

    /// What `pick` takes from the bytes of the sample's block, which it is given with where they begin.
    fn take_from_block<T>(&self, sample: usize, pick: impl FnOnce(&(u64, Bytes)) -> Result<T>) -> Result<T> {
        let (shard, span) = self.span(sample)?;
        let block = self.blocks.block_of(sample);
        let samples = self.blocks.images(block);
        let read = || {
            let mut ranges: Vec<_> =
                samples.clone().filter_map(|sample| Some(self.span(sample).ok()?.1.range())).collect();
            if self.reads_a_sample > 1 {
                ranges.extend(
                    [samples.start, samples.end - 1].into_iter().flat_map(|sample| self.gaps(sample)),
                );
            }
            let range = ranges
                .into_iter()
                .fold(span.range(), |all, one| all.start.min(one.start)..all.end.max(one.end));
            Ok((range.start, shard.read(range)?))
        };
        self.cache.take(block, samples.len() * self.reads_a_sample, self.blocks.usual_bytes, read, pick)
    }

    fn gaps(&self, sample: usize) -> Vec<Range<u64>> {
        let (shard, index, entry) = self.locate(sample);
        nearby::gaps(index, entry, shard.stamp.len)
    }

    /// The member with that ending, if it lies next to the sample's image. `block` is as in `check_far_label`.
    fn member_nearby(
        &self,
        sample: usize,
        ending: &str,
        block: Option<&(u64, Bytes)>,
    ) -> Result<Option<Bytes>> {
        let (shard, index, entry) = self.locate(sample);
        for gap in self.gaps(sample) {
            let bytes = part_of(block, &gap).map_or_else(|| shard.read(gap), Ok)?;
            if let Some(member) = nearby::member_in(&bytes, index.name(entry), ending) {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    /// Where a sample's other members lie, with their endings. The first call for a shard passes over its headers.
    fn other_spans(&self, sample: usize) -> Result<Vec<(String, Span)>> {
        let (shard, index, entry) = self.locate(sample);
        let mut searched = lock(&self.searched[self.shard_of(sample)]);
        if searched.is_empty() {
            *searched = scan::other_members(shard, index)?;
        }
        Ok(searched[entry].clone())
    }
}

/// A range of a shard, if it lies in a block that begins at the given offset.
fn part_of(block: Option<&(u64, Bytes)>, range: &Range<u64>) -> Option<Bytes> {
    let (offset, bytes) = block?;
    let start = range.start.checked_sub(*offset)? as usize;
    let end = (range.end - offset) as usize;
    (end <= bytes.len()).then(|| bytes.slice(start..end))
}

impl SampleStore for Shards {
    fn read(&self, sample: usize, in_block: bool) -> Result<ImageData> {
        let (shard, span) = self.span(sample)?;
        if !in_block {
            self.check_far_label(sample, None)?;
            return span.read(shard).map(ImageData::Encoded);
        }
        self.take_from_block(sample, |block| {
            self.check_far_label(sample, Some(block))?;
            let (offset, bytes) = block;
            span.contents(shard, bytes, *offset).map(ImageData::Encoded)
        })
    }

    fn companion(&self, sample: usize, ending: &str, in_block: bool) -> Result<Option<Bytes>> {
        let (shard, _) = self.span(sample)?;
        let nearby = if in_block {
            self.take_from_block(sample, |block| self.member_nearby(sample, ending, Some(block)))?
        } else {
            self.member_nearby(sample, ending, None)?
        };
        if nearby.is_some() {
            return Ok(nearby);
        }
        let member = self.other_spans(sample)?.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(ending));
        member.map(|(_, span)| span.read(shard)).transpose()
    }

    fn other_members(&self, sample: usize, has_label: bool) -> Result<Vec<(String, Bytes)>> {
        let (shard, index, _) = self.locate(sample);
        let drops_class =
            has_label && index.header.selection.label.as_deref().is_none_or(|member| member == "cls");
        let members = self.other_spans(sample)?.into_iter();
        let kept = members.filter(|(ending, _)| !(drops_class && ending.eq_ignore_ascii_case("cls")));
        kept.map(|(ending, span)| Ok((ending, span.read(shard)?))).collect()
    }

    fn version(&self, sample: usize) -> Option<Version> {
        let (shard, span) = self.span(sample).ok()?;
        Some(shard.version()?.of_part(span.range().start.to_le_bytes()))
    }

    fn companion_version(&self, sample: usize, ending: &str) -> Option<Version> {
        Some(self.version(sample)?.of_part(ending))
    }

    fn blocks(&self) -> Option<&StoreBlocks> {
        Some(&self.blocks)
    }

    fn path(&self, sample: usize) -> PathBuf {
        let (shard, index, entry) = self.locate(sample);
        member_path(shard, index.name(entry))
    }

    fn digest(&self, digest: Digest, sample: usize) -> Digest {
        let (_, index, entry) = self.locate(sample);
        digest.bytes(index.name(entry)).number(index.span(entry).len())
    }
}
