//! One column of some Parquet files. A row group is the unit of reading.

use std::path::PathBuf;

use bytes::Bytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::ColumnDescriptor;

use super::chunks::{LARGEST_CHUNK, read_chunk};
use crate::error::{Error, Result};
use crate::order::Digest;
use crate::parallel;
use crate::pixels::data::ImageData;
use crate::set::store::{BLOCK_BUDGET, SampleStore, SingleReads, StoreBlocks};
use crate::storage::{BlockCache, Object, Version};

const MOST_ROWS_IN_GROUP: i64 = 1 << 27;

pub(super) struct RowGroup {
    /// Within its file.
    first_row: usize,
    rows: usize,
    chunk: ColumnChunkMetaData,
}

/// A file's row groups that have rows, each with its chunk of the column at `leaf`.
pub(super) fn row_groups(footer: &ParquetMetaData, leaf: usize) -> Result<Vec<RowGroup>> {
    let mut groups = Vec::new();
    let mut first_row = 0;
    for group in footer.row_groups().iter().filter(|group| group.num_rows() != 0) {
        let chunk = group.column(leaf).clone();
        let bytes = chunk.uncompressed_size().max(chunk.compressed_size());
        if !(1..=MOST_ROWS_IN_GROUP).contains(&group.num_rows()) || !(0..=LARGEST_CHUNK).contains(&bytes) {
            let message = format!(
                "a row group has {} rows and {bytes} bytes in a column, over the limit of {LARGEST_CHUNK} bytes or {MOST_ROWS_IN_GROUP} rows",
                group.num_rows()
            );
            return Err(Error::data(message).hint("write it with row groups of about 100 images"));
        }
        let rows = group.num_rows() as usize;
        groups.push(RowGroup { first_row, rows, chunk });
        first_row += rows;
    }
    Ok(groups)
}

pub(super) struct ParquetColumn {
    files: Vec<Object>,
    /// Each with the position of its file.
    groups: Vec<(usize, RowGroup)>,
    blocks: StoreBlocks,
    cache: BlockCache<Vec<Option<Bytes>>>,
    /// Whether a null is read as no bytes, as for text. Otherwise it is a bad sample.
    pub are_nulls_empty: bool,
}

impl ParquetColumn {
    pub(super) fn new(opened: Vec<(Object, Vec<RowGroup>)>) -> Self {
        let mut files = Vec::new();
        let mut groups = Vec::new();
        let mut borders = vec![0];
        let mut total_bytes = 0;
        for (file, own_groups) in opened {
            for group in own_groups {
                borders.push(borders[borders.len() - 1] + group.rows);
                total_bytes += group.chunk.uncompressed_size() as u64;
                groups.push((files.len(), group));
            }
            files.push(file);
        }
        let blocks = StoreBlocks::new(borders, total_bytes, SingleReads::Wasteful);
        Self { files, groups, blocks, cache: BlockCache::new(BLOCK_BUDGET), are_nulls_empty: false }
    }

    pub(super) fn len(&self) -> usize {
        self.blocks.borders[self.groups.len()]
    }

    /// Panics if there are no rows.
    pub(super) fn descriptor(&self) -> &ColumnDescriptor {
        self.groups[0].1.chunk.column_descr()
    }

    fn read_group(&self, (file, group): &(usize, RowGroup)) -> Result<Vec<Option<Bytes>>> {
        read_chunk(&self.files[*file], &group.chunk, group.rows)
    }

    /// Calls `visit` with each row's index and value, which is `None` for a null.
    pub(super) fn for_each(&self, mut visit: impl FnMut(usize, Option<Bytes>)) -> Result<()> {
        /// So that few values are held as text at a time.
        const GROUPS_AT_ONCE: usize = 512;
        let mut index = 0;
        for groups in self.groups.chunks(GROUPS_AT_ONCE) {
            let values = parallel::try_map(parallel::cores(), groups, |group| self.read_group(group))?;
            for value in values.into_iter().flatten() {
                visit(index, value);
                index += 1;
            }
        }
        Ok(())
    }
}

impl SampleStore for ParquetColumn {
    fn read(&self, index: usize, _: bool) -> Result<ImageData> {
        let block = self.blocks.block_of(index);
        let group = &self.groups[block];
        let pick = |values: &Vec<Option<Bytes>>| match &values[index - self.blocks.borders[block]] {
            Some(value) => Ok(value.clone()),
            None if self.are_nulls_empty => Ok(Bytes::new()),
            None => Err(Error::data("the row has no image, or only the path of one")),
        };
        let bytes = group.1.chunk.uncompressed_size() as u64;
        self.cache.take(block, group.1.rows, bytes, || self.read_group(group), pick).map(ImageData::Encoded)
    }

    fn blocks(&self) -> Option<&StoreBlocks> {
        Some(&self.blocks)
    }

    fn path(&self, index: usize) -> PathBuf {
        let block = self.blocks.block_of(index);
        let (file, group) = &self.groups[block];
        let row = group.first_row + index - self.blocks.borders[block];
        format!("{}[{row}]", self.files[*file].path.display()).into()
    }

    fn version(&self, index: usize) -> Option<Version> {
        let block = self.blocks.block_of(index);
        let (file, group) = &self.groups[block];
        let row = group.first_row + index - self.blocks.borders[block];
        let column = self.files[*file].version()?.of_part(group.chunk.column_path().string());
        Some(column.of_part(row.to_le_bytes()))
    }

    fn has_names(&self) -> bool {
        false
    }

    fn digest(&self, digest: Digest, index: usize) -> Digest {
        let (_, group) = &self.groups[self.blocks.block_of(index)];
        digest.number(index as u64).number(group.chunk.uncompressed_size() as u64)
    }
}
