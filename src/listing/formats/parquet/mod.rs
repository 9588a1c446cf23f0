//! Parquet files as an image set. A row group is the unit of reading.

mod chunks;
mod numbered;
mod schema;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::error::{Error, Result};
use crate::listing::formats::format::{Content, Format, Found, Grouping};
use crate::listing::formats::sharded::{beside_training, choose, require_split};
use crate::listing::splits::files::Wanted;
use crate::listing::tables::layout::TableSettings;
use crate::order::Digest;
use crate::parallel;
use crate::pixels::data::ImageData;
use crate::set::ImageSet;
use crate::set::columns::Labels;
use crate::set::store::{BLOCK_BUDGET, SampleStore, SingleReads, StoreBlocks};
use crate::storage::{BlockCache, Object};
use crate::table::{self, LabelColumn, Targets};
use chunks::{LARGEST_CHUNK, read_chunk, read_footer};
use schema::{ChosenColumns, choose_columns};

const MOST_ROWS_IN_GROUP: i64 = 1 << 27;

/// Files as the library `datasets` writes them.
pub(in crate::listing) struct Parquet;

impl Format for Parquet {
    fn claims(&self, name: &str) -> bool {
        name.ends_with(".parquet")
    }

    fn grouping(&self) -> Grouping {
        Grouping::Pattern
    }

    fn read(&self, found: Found, wanted: Wanted, tables: &mut TableSettings) -> Result<Content> {
        let Found { path, is_folder, .. } = found;
        let chosen = choose(found, wanted)?;
        require_split(path, &chosen, wanted)?;
        let folder = chosen.files[0].parent();
        if let Some(other) = chosen.files.iter().map(|file| file.parent()).find(|other| *other != folder) {
            let [a, b] = [folder, other].map(|folder| folder.unwrap_or(path).display());
            return Err(Error::data(format!(
                "{a} and {b} may be different data sets; give one of them, or a pattern for all that are meant"
            )));
        }
        if is_folder {
            numbered::require_all(&chosen.files)?;
        }
        let read = |files: &[PathBuf]| read_files(path, files, tables);
        beside_training(self, read(&chosen.files)?, path, &chosen, wanted, &tables.storage, read)
            .map(Content::from)
    }
}

struct RowGroup {
    file: usize,
    /// Within its file.
    first_row: usize,
    rows: usize,
    images: ColumnChunkMetaData,
}

struct ParquetFiles {
    files: Vec<Object>,
    groups: Vec<RowGroup>,
    blocks: StoreBlocks,
    cache: BlockCache<Vec<Option<Bytes>>>,
}

/// One file's row groups, each with its chunks of labels.
type Groups = Vec<(RowGroup, Vec<ColumnChunkMetaData>)>;

fn open(number: usize, path: &Path, tables: &TableSettings) -> Result<(Object, ChosenColumns, Groups)> {
    let file = tables.storage.object(path)?;
    let footer = read_footer(&file)?;
    let columns = choose_columns(&footer, tables)?;
    let mut groups = Vec::new();
    let mut first_row = 0;
    for group in footer.row_groups().iter().filter(|group| group.num_rows() != 0) {
        let images = group.column(columns.image).clone();
        let bytes = images.uncompressed_size().max(images.compressed_size());
        if !(1..=MOST_ROWS_IN_GROUP).contains(&group.num_rows()) || !(0..=LARGEST_CHUNK).contains(&bytes) {
            let message = format!(
                "a row group has {} rows and {bytes} bytes of images, over the limit of {LARGEST_CHUNK} bytes or {MOST_ROWS_IN_GROUP} rows",
                group.num_rows()
            );
            return Err(Error::data(message).hint("write it with row groups of about 100 images"));
        }
        let rows = group.num_rows() as usize;
        groups.push((
            RowGroup { file: number, first_row, rows, images },
            columns.labels.iter().map(|&label| group.column(label).clone()).collect(),
        ));
        first_row += rows;
    }
    Ok((file, columns, groups))
}

fn read_files(origin: &Path, paths: &[PathBuf], tables: &TableSettings) -> Result<ImageSet> {
    let open = |(number, path): (usize, &PathBuf)| open(number, path, tables).map_err(|e| e.at(path));
    let opened = parallel::try_map(parallel::cores(), paths.iter().enumerate(), open)?;
    let ChosenColumns { labels, classes, others, .. } = &opened[0].1;
    if let Some((file, ..)) =
        opened.iter().find(|(_, own, _)| own.classes != *classes || own.labels.len() != labels.len())
    {
        return Err(
            Error::data(format!("its classes are not those of {}", paths[0].display())).at(&file.path)
        );
    }
    let named_classes = classes.clone();
    let unread_columns = others.clone();

    let (files, groups): (Vec<_>, Vec<_>) =
        opened.into_iter().map(|(file, _, groups)| (file, groups)).unzip();
    let (groups, label_chunks): (Vec<_>, Vec<_>) = groups.into_iter().flatten().unzip();
    let store = ParquetFiles::new(files, groups);
    let mut columns = Vec::new();
    for position in 0..label_chunks.first().map_or(0, Vec::len) {
        let name = tables.label_columns().nth(position).unwrap_or_default();
        let chunks: Vec<_> = label_chunks.iter().map(|chunks| &chunks[position]).collect();
        match store.read_labels(&chunks, tables.targets)? {
            None if tables.wants_vectors() => {
                return Err(
                    Error::data(format!("the column {} is empty", chunks[0].column_path())).at(origin)
                );
            }
            column => columns.extend(column.map(|column| (name.to_owned(), column))),
        }
    }
    if columns.is_empty() {
        let len = store.blocks.borders[store.groups.len()];
        let mut set = ImageSet::of_store(origin, store, Labels::none(len))?;
        set.findings.unread_columns = unread_columns;
        return Ok(set);
    }
    let labels = table::labels_of(columns, tables.targets).map_err(|error| {
        let path = store.path(error.line().unwrap_or(0) as usize);
        error.moved_to(&path)
    })?;
    let mut set = ImageSet::of_store(origin, store, labels.into())?;
    set.findings.unread_columns = unread_columns;
    set.doubt_inferred_classes(tables.are_classes_meant);
    if named_classes.is_empty() { Ok(set) } else { set.with_class_list(named_classes) }
}

impl ParquetFiles {
    fn new(files: Vec<Object>, groups: Vec<RowGroup>) -> Self {
        let mut borders = vec![0];
        for group in &groups {
            borders.push(borders[borders.len() - 1] + group.rows);
        }
        let total_bytes = groups.iter().map(|group| group.images.uncompressed_size() as u64).sum();
        let blocks = StoreBlocks { borders, total_bytes, single_reads: SingleReads::Wasteful };
        Self { files, groups, blocks, cache: BlockCache::new(BLOCK_BUDGET) }
    }

    /// It is `None` if no row has one.
    fn read_labels(&self, chunks: &[&ColumnChunkMetaData], targets: Targets) -> Result<Option<LabelColumn>> {
        /// So that few labels are held as text at a time.
        const GROUPS_AT_ONCE: usize = 512;
        let mut column = LabelColumn::default();
        let mut first_without = None;
        let mut len = 0;
        let mut labelled = 0;
        let groups: Vec<_> = self.groups.iter().zip(chunks.iter().copied()).collect();
        for groups in groups.chunks(GROUPS_AT_ONCE) {
            let read = |(group, chunk): &(&RowGroup, &ColumnChunkMetaData)| {
                read_chunk(&self.files[group.file], chunk, group.rows)
            };
            for label in parallel::try_map(parallel::cores(), groups, read)?.into_iter().flatten() {
                // `datasets` writes -1 where a test split hides its labels.
                match label.filter(|label| targets != Targets::Class || !matches!(&label[..], b"-1" | b"")) {
                    Some(label) => {
                        column.push(&String::from_utf8_lossy(&label), len as u64);
                        labelled += 1;
                    }
                    None => drop(first_without.get_or_insert(len)),
                }
                len += 1;
            }
        }
        match first_without {
            _ if labelled == 0 => Ok(None),
            Some(row) => Err(Error::data("the row has no label, but others have").at(&self.path(row))),
            None => Ok(Some(column)),
        }
    }
}

impl SampleStore for ParquetFiles {
    fn read(&self, index: usize) -> Result<ImageData> {
        let block = self.blocks.block_of(index);
        let RowGroup { file, rows, ref images, .. } = self.groups[block];
        let no_image = || Error::data("the row has no image, or only the path of one");
        let pick = |images: &Vec<Option<Bytes>>| {
            images[index - self.blocks.borders[block]].clone().ok_or_else(no_image)
        };
        let read = || read_chunk(&self.files[file], images, rows);
        self.cache.take(block, rows, images.uncompressed_size() as u64, read, pick).map(ImageData::Encoded)
    }

    fn blocks(&self) -> Option<&StoreBlocks> {
        Some(&self.blocks)
    }

    fn path(&self, index: usize) -> PathBuf {
        let block = self.blocks.block_of(index);
        let group = &self.groups[block];
        format!(
            "{}[{}]",
            self.files[group.file].path.display(),
            group.first_row + index - self.blocks.borders[block]
        )
        .into()
    }

    fn has_names(&self) -> bool {
        false
    }

    fn digest(&self, digest: Digest, index: usize) -> Digest {
        digest
            .number(index as u64)
            .number(self.groups[self.blocks.block_of(index)].images.uncompressed_size() as u64)
    }
}
