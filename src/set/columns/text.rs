//! The kind of column that holds text, such as captions. A row is read when its sample is, and stays on the host.

use std::sync::Arc;

use bytes::Bytes;

use super::column::{Column, ColumnKind, RenderedSample};
use super::packed::{Cell, PackedColumn, PackedIn, PackedRows, TXT};
use super::reader_facts::ReaderFacts;
use crate::error::{Error, Result};
use crate::loader::{Field, Job};
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::set::store::SampleStore;
use crate::storage::{Version, text_of};
use crate::table::Ragged;

/// What the name of a text's field ends in, which leaves the column's own name to its tokens.
pub(crate) const TEXT_ENDING: &str = ".text";

pub(super) const KIND: &str = "text";

pub(super) enum TextColumn {
    InMemory(Ragged<u8>),
    /// A store with so many files of text.
    Stored(Arc<dyn SampleStore>, usize),
    Closure(Box<ReadText>, usize),
}

type ReadText = dyn Fn(usize) -> anyhow::Result<String> + Send + Sync;

impl Column {
    /// A text for each sample, of any length. A batch gives them by [`text`](crate::images::ImageBatch::text).
    pub fn text(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(TextColumn::InMemory(
            texts.into_iter().map(|text| text.as_ref().as_bytes().to_vec()).collect(),
        ))
    }

    /// As [`text`](Self::text), for `len` texts that are not kept in memory. `read` gives the one with an index, and is
    /// called as [`Source::read`](crate::images::Source::read) is.
    pub fn text_from(
        len: usize,
        read: impl Fn(usize) -> anyhow::Result<String> + Send + Sync + 'static,
    ) -> Self {
        Self::new(TextColumn::Closure(Box::new(read), len))
    }

    pub(crate) fn text_in(store: Arc<dyn SampleStore>, len: usize) -> Self {
        Self::new(TextColumn::Stored(store, len))
    }
}

/// The text that a column of this kind has read.
pub(crate) fn text_in(name: &str, data: &ImageData) -> Result<String> {
    let text = if let ImageData::Encoded(bytes) = data { text_of(bytes) } else { None };
    text.ok_or_else(|| Error::data(format!("its {name} is no text in UTF-8")))
}

/// Reads a sample's text into the batch, and gives it.
pub(super) fn write_text(name: &str, sample: &RenderedSample, job: &mut Job) -> Result<String> {
    let text = text_in(name, &(sample.read)()?)?;
    job.push(&format!("{name}{TEXT_ENDING}"), text.as_bytes());
    Ok(text)
}

impl ColumnKind for TextColumn {
    fn len(&self) -> usize {
        match self {
            Self::InMemory(texts) => texts.len(),
            Self::Stored(_, len) | Self::Closure(_, len) => *len,
        }
    }

    fn fields(&self, name: &str, _: &ReaderFacts) -> Vec<Field> {
        vec![Field::text(format!("{name}{TEXT_ENDING}"))]
    }

    fn write(&self, name: &str, _: usize, sample: &mut RenderedSample, job: &mut Job) -> Result<()> {
        write_text(name, sample, job).map(drop)
    }

    /// As with images, a saved position does not know the contents.
    fn digest(&self, digest: Digest, row: usize) -> Digest {
        digest.number(row as u64)
    }

    fn packed_as(&self, name: &str) -> Option<PackedColumn> {
        let place = if name == TXT { PackedIn::Member(TXT.into()) } else { PackedIn::JsonText };
        Some(PackedColumn::new(name, KIND, place, ()))
    }

    fn pack(&self, name: &str, row: usize) -> Result<Cell> {
        Ok(Cell::text(name, &text_in(name, &self.read(row, false)?)?))
    }

    fn read(&self, row: usize, in_blocks: bool) -> Result<ImageData> {
        match self {
            Self::InMemory(texts) => Ok(ImageData::Encoded(Bytes::copy_from_slice(texts.row(row)))),
            Self::Stored(store, _) => store.read(row, in_blocks),
            Self::Closure(read, _) => Ok(ImageData::Encoded(read(row).map_err(Error::callback)?.into())),
        }
    }

    fn version(&self, row: usize) -> Option<Version> {
        let Self::Stored(store, _) = self else { return None };
        store.version(row)
    }

    fn may_wait(&self) -> bool {
        !matches!(self, Self::InMemory(_))
    }
}

pub(super) fn unpack(rows: &PackedRows) -> Result<Column> {
    Ok(Column::text_in(rows.store()?, rows.len))
}
