//! WebDataset's tar shards as an image set.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::index::Index;
use super::scan;
use crate::cure::{Setting, message};
use crate::error::{Error, Result, bad_data, require};
use crate::listing::tables::layout::TableSettings;
use crate::order::Digest;
use crate::parallel;
use crate::pixels::data::ImageData;
use crate::pixels::decode::LARGEST_FILE;
use crate::set::ImageSet;
use crate::set::columns::Labels;
use crate::set::store::{BLOCK_BUDGET, OtherMembers, SampleStore, SingleReads, StoreBlocks};
use crate::storage::tar::{Span, unlike_its_index};
use crate::storage::{BlockCache, Object};
use crate::table::{self, LabelColumn, Targets};

/// These two decide the order of a shuffle by windows, so they never change.
const LARGEST_BLOCK: u64 = 4 << 20;
const FEWEST_BLOCKS: u64 = 128;

struct Shards {
    shards: Vec<(Object, Index)>,
    /// The index of each shard's first sample.
    firsts: Vec<usize>,
    blocks: StoreBlocks,
    /// Each block's bytes, with where they begin in their shard.
    cache: BlockCache<(u64, Bytes)>,
}

fn member_path(shard: &Object, name: &[u8]) -> PathBuf {
    OsStr::from_bytes(&[shard.path.as_os_str().as_bytes(), b"/", name].concat()).into()
}

pub(crate) fn read(
    origin: &Path,
    mut shards: Vec<(Object, Index)>,
    tables: &TableSettings,
) -> Result<ImageSet> {
    require!(
        tables.more_label_columns.is_empty(),
        "{}: a label in a shard is one member or key, which may hold a list",
        origin.display()
    );
    let wants_labels = tables.wants_labels();
    let len: usize = shards.iter().map(|(_, index)| index.len()).sum();
    let has_labels = shards.iter().any(|(_, index)| !index.header.labels.is_empty());
    let labels = if has_labels && wants_labels {
        let advise = |error: Error| match error.has_hint() {
            true => error,
            false => error.hint(message!(
                "if these are captions, read the shards without labels, with {}",
                Setting::Unlabelled
            )),
        };
        read_labels(&shards, tables.targets).map_err(advise)?
    } else {
        Labels::none(len)
    };
    if let Some(label) = shards[0].1.header.selection.label.as_ref().filter(|_| wants_labels && !has_labels) {
        return Err(Error::data(format!(
            "no sample has a .{label} member, or the key {label:?} in a .json member"
        ))
        .at(origin));
    }
    shards.iter_mut().for_each(|(_, index)| index.forget_labels());

    let mut set = ImageSet::of_store(origin, Shards::new(shards), labels)?;
    set.doubt_inferred_classes(tables.are_classes_meant);
    Ok(set)
}

fn read_labels(shards: &[(Object, Index)], targets: Targets) -> Result<Labels> {
    let samples =
        || shards.iter().flat_map(|(shard, index)| (0..index.len()).map(move |entry| (shard, index, entry)));
    let mut column = LabelColumn::default();
    for (id, (shard, index, entry)) in (0..).zip(samples()) {
        let Some(label) = index.label(entry) else {
            return Err(Error::data("the sample has no label, but others have")
                .at(&member_path(shard, index.name(entry))));
        };
        column.push(label, id);
    }
    table::labels_of(vec![(String::new(), column)], targets).map(Labels::from).map_err(
        |error| match samples().nth(error.line().unwrap_or(0) as usize) {
            Some((shard, index, entry)) => error.moved_to(&member_path(shard, index.name(entry))),
            None => error,
        },
    )
}

impl Shards {
    fn new(shards: Vec<(Object, Index)>) -> Self {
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
            shards,
            firsts,
            blocks: StoreBlocks { borders, total_bytes, single_reads },
            cache: BlockCache::new(BLOCK_BUDGET),
        }
    }

    fn locate(&self, sample: usize) -> (&Object, &Index, usize) {
        let number = self.firsts.partition_point(|&first| first <= sample) - 1;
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
        let at_hand = block.and_then(|(offset, bytes)| {
            bytes.get(label.start.checked_sub(*offset)? as usize..)?.get(..label.len as usize)
        });
        let checksum = match at_hand {
            Some(bytes) => crc32fast::hash(bytes),
            None => crc32fast::hash(&shard.read(label.bytes())?),
        };
        if checksum == label.checksum { Ok(()) } else { Err(unlike_its_index(shard)) }
    }
}

impl SampleStore for Shards {
    fn read(&self, sample: usize) -> Result<ImageData> {
        let (shard, span) = self.span(sample)?;
        self.check_far_label(sample, None)?;
        span.read(shard).map(ImageData::Encoded)
    }

    fn read_in_block(&self, sample: usize) -> Result<ImageData> {
        let (shard, span) = self.span(sample)?;
        let block = self.blocks.block_of(sample);
        let ranges = self.blocks.images(block).filter_map(|sample| Some(self.span(sample).ok()?.1.range()));

        let read = || {
            let range = ranges.fold(span.range(), |all, one| all.start.min(one.start)..all.end.max(one.end));
            Ok((range.start, shard.read(range)?))
        };
        let pick = |block: &(u64, Bytes)| {
            self.check_far_label(sample, Some(block))?;
            let (offset, bytes) = block;
            span.contents(shard, bytes, *offset).map(ImageData::Encoded)
        };
        let samples = self.blocks.images(block).len();
        let usual_bytes = self.blocks.total_bytes / (self.blocks.borders.len() - 1) as u64;
        self.cache.take(block, samples, usual_bytes, read, pick)
    }

    fn other_members(&self, has_label: bool) -> Result<Option<OtherMembers<'_>>> {
        let label = self.shards[0].1.header.selection.label.as_deref();
        let drops_class = has_label && label.is_none_or(|member| member == "cls");
        let find = |(shard, index): &(Object, Index)| scan::other_members(shard, index);
        let mut members: Vec<_> =
            parallel::try_map(parallel::cores(), &self.shards, find)?.into_iter().flatten().collect();
        for others in &mut members {
            others.retain(|(ending, _)| !(drops_class && ending.eq_ignore_ascii_case("cls")));
        }
        Ok(Some(Box::new(move |sample| {
            let (shard, ..) = self.locate(sample);
            members[sample].iter().map(|(ending, span)| Ok((ending.clone(), span.read(shard)?))).collect()
        })))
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
