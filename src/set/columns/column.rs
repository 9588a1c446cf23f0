//! A column, and what each kind of column has to provide.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use tch::Tensor;

use super::packed::{Cell, PackedColumn};
use super::reader_facts::ReaderFacts;
use crate::error::{Error, Result, require};
use crate::loader::{Field, Job, NamedTensors, Settings};
use crate::order::Digest;
use crate::pixels::Picture;
use crate::pixels::data::ImageData;
use crate::pixels::trail::Trail;
use crate::storage::Version;

/// One kind of column. `name` is the column's, and begins the name of each tensor that it gives.
pub(crate) trait ColumnKind: Any + Send + Sync {
    fn len(&self) -> usize;

    /// What a sample has of it in a batch.
    fn fields(&self, name: &str, facts: &ReaderFacts) -> Vec<Field>;

    /// On a worker: writes a row into those fields.
    fn write(&self, name: &str, row: usize, sample: &mut RenderedSample, job: &mut Job) -> Result<()>;

    /// Takes in what tells a row from others, for saved positions.
    fn digest(&self, digest: Digest, row: usize) -> Digest;

    /// The text that a saved position holds, given the digest of all rows. It is never reworded.
    fn describe(&self, rows: Digest) -> String {
        rows.to_string()
    }

    /// Whether its rows are tied to places in the image, and so have to follow the sample's trail.
    fn moves_with_pixels(&self) -> bool {
        false
    }

    /// The value that stands where a sample has nothing, if it has one.
    fn padding(&self) -> Option<i64> {
        None
    }

    /// How many items a row has, for a kind whose rows are lists.
    fn item_count(&self, _row: usize) -> Option<usize> {
        None
    }

    /// When a loader is built: fails if these rows, each with its sample's id before it, cannot be delivered.
    fn check(
        &self,
        _rows: &mut dyn Iterator<Item = (usize, usize)>,
        _: &ReaderFacts,
        _: &Settings,
    ) -> Result<()> {
        Ok(())
    }

    /// The bytes of a row, for a kind that reads them only when their sample is read. With `in_blocks`, the row's
    /// neighbours will be wanted soon.
    fn read(&self, _row: usize, _in_blocks: bool) -> Result<ImageData> {
        Err(Error::settings("the column holds neither text nor files"))
    }

    /// What [`read`](Self::read) would give, as a store tells it.
    fn version(&self, _row: usize) -> Option<Version> {
        None
    }

    /// Whether [`read`](Self::read) may have to wait, so that it is worth calling ahead of the workers.
    fn may_wait(&self) -> bool {
        false
    }

    /// On the tensor thread: turns its fields, now on the device, into their final tensors.
    fn finish(&self, _name: &str, _: &mut NamedTensors) -> Result<()> {
        Ok(())
    }

    /// Its tensor after Mixup or CutMix has left each image this share of itself.
    fn mixed(&self, tensor: &Tensor, _own_share: f64) -> Result<Tensor> {
        Ok(tensor.shallow_clone())
    }

    /// The rows of several columns of this kind as one, for a kind that has more to do than to put them end to end, such
    /// as joining classes by name.
    fn concat(&self, _: &[Column]) -> Option<Result<Column>> {
        None
    }

    /// The same rows as a kind that can hold more, for when another set's column is of that kind.
    fn widened(&self) -> Option<Column> {
        None
    }

    /// How shards hold it, if they can. The `unpack` in its file reads it back.
    fn packed_as(&self, _name: &str) -> Option<PackedColumn> {
        None
    }

    /// A row as shards hold it.
    fn pack(&self, _name: &str, _row: usize) -> Result<Cell> {
        Ok(Cell::Lost)
    }

    /// Draws one sample of a batch over its picture, for a preview.
    fn draw(&self, _name: &str, _: &FindTensor, _row: usize, _: &mut Picture) -> Result<()> {
        Ok(())
    }
}

/// Finds a tensor of a batch by its name.
pub(crate) type FindTensor<'a> = dyn Fn(&str) -> Result<Tensor> + 'a;

/// One sample's items of a ragged tensor, which are those of the column `owner`.
pub(super) fn items_of_row(find: &FindTensor, name: &str, owner: &str, row: usize) -> Result<Tensor> {
    let offsets = find(&format!("{owner}.offsets"))?;
    let start = offsets.f_int64_value(&[row as i64])?;
    Ok(find(name)?.f_narrow(0, start, offsets.f_int64_value(&[row as i64 + 1])? - start)?)
}

/// What a column is told of the sample that is being written.
pub(crate) struct RenderedSample<'a> {
    pub facts: &'a ReaderFacts,
    /// There is none where the reader has no pixels.
    pub trail: Option<&'a Trail>,
    /// What the column's own [`read`](ColumnKind::read) gives. It may have been fetched ahead.
    pub read: &'a dyn Fn() -> Result<ImageData>,
    /// Which of the row's items are left. A kind that drops some says so here, and a column that is
    /// [`per_item_of`](Column::per_item_of) it finds that here.
    pub kept_items: Option<Vec<usize>>,
}

impl<'a> RenderedSample<'a> {
    /// Those of a row's items that are left.
    pub(crate) fn kept<'t, T>(&self, items: &'t [T]) -> Vec<&'t T> {
        match &self.kept_items {
            Some(kept) => kept.iter().map(|&item| &items[item]).collect(),
            None => items.iter().collect(),
        }
    }

    /// Where the sample's pixels went.
    pub(crate) fn trail(&self) -> Result<&'a Trail> {
        self.trail.ok_or_else(|| Error::settings("masks and boxes need pixels to follow"))
    }
}

/// Something that a set holds for each sample, such as classes, numbers, text or boxes. A set takes it under a name,
/// as with [`ImageSet::with`](crate::images::ImageSet::with), and its batches give it back under that name.
///
/// Cloning one is cheap.
///
/// ```
/// use tch_feed::images::{Column, ImageReader, ImageSet};
/// use tch_feed::pixels::Picture;
///
/// let set = ImageSet::from_pixels([0, 1], |_| Ok(Picture::from_fn(8, 8, |_, _| [0; 3])))?
///     .with("weight", Column::values([1.0, 0.5])?)?
///     .with("caption", Column::text(["a cat", "a dog"]))?;
/// let batch = ImageReader::eval(set, 8).loader().build()?.epoch(0).next().unwrap()?;
/// assert_eq!(batch["weight"].size(), [2]);
/// assert_eq!(batch.columns.text("caption")?, ["a cat", "a dog"]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Column {
    /// Its rows are those of the pieces, end to end. There are several only if sets were joined. Each piece comes with
    /// the number of its first row.
    pieces: Arc<[(usize, Arc<dyn ColumnKind>)]>,
    /// For a subset or several pieces, the row of each sample.
    rows: Option<Arc<[usize]>>,
    /// The column whose items its own go with.
    pub(crate) items_of: Option<String>,
}

impl Column {
    /// Says that these [lists](Self::lists) have a value for each item of another column, such as the area of each box. A
    /// value is then dropped whenever its box is.
    #[must_use]
    pub fn per_item_of(self, column: &str) -> Self {
        Self { items_of: Some(column.into()), ..self }
    }

    pub(crate) fn new(kind: impl ColumnKind) -> Self {
        Self::shared(Arc::new(kind))
    }

    pub(crate) fn shared(kind: Arc<dyn ColumnKind>) -> Self {
        Self { pieces: [(0, kind)].into(), rows: None, items_of: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.as_ref().map_or(self.kind().len(), |rows| rows.len())
    }

    /// For what holds for the whole column.
    pub(crate) fn kind(&self) -> &dyn ColumnKind {
        &*self.pieces[0].1
    }

    /// Its kind, if that is `K`.
    pub(crate) fn of_kind<K: ColumnKind>(&self) -> Option<&K> {
        (self.kind() as &dyn Any).downcast_ref()
    }

    fn row(&self, id: usize) -> usize {
        self.rows.as_ref().map_or(id, |rows| rows[id])
    }

    /// The piece that holds a sample's row, and the row's number in that.
    pub(crate) fn locate(&self, id: usize) -> (&dyn ColumnKind, usize) {
        let row = self.row(id);
        let (first, kind) = &self.pieces[self.pieces.partition_point(|&(first, _)| first <= row) - 1];
        (&**kind, row - first)
    }

    /// As [`locate`](Self::locate), in a column that is known to be of kind `K`.
    pub(crate) fn locate_as<K: ColumnKind>(&self, id: usize) -> (&K, usize) {
        let (kind, row) = self.locate(id);
        ((kind as &dyn Any).downcast_ref().expect("the pieces of a column are of one kind"), row)
    }

    /// As [`ColumnKind::read`], for a sample.
    pub(crate) fn read(&self, id: usize, in_blocks: bool) -> Result<ImageData> {
        let (kind, row) = self.locate(id);
        kind.read(row, in_blocks)
    }

    pub(crate) fn version(&self, id: usize) -> Option<Version> {
        let (kind, row) = self.locate(id);
        kind.version(row)
    }

    pub(crate) fn item_count(&self, id: usize) -> Option<usize> {
        let (kind, row) = self.locate(id);
        kind.item_count(row)
    }

    pub(crate) fn may_wait(&self) -> bool {
        self.pieces.iter().any(|(_, kind)| kind.may_wait())
    }

    pub(crate) fn subset(&self, ids: &[usize]) -> Self {
        Self { rows: Some(ids.iter().map(|&id| self.row(id)).collect()), ..self.clone() }
    }

    pub(crate) fn check(&self, facts: &ReaderFacts, settings: &Settings) -> Result<()> {
        for (first, kind) in &*self.pieces {
            let own_row = |id| Some((id, self.row(id).checked_sub(*first).filter(|&row| row < kind.len())?));
            kind.check(&mut (0..self.len()).filter_map(own_row), facts, settings)?;
        }
        Ok(())
    }

    /// The rows of the columns, end to end. Fails unless they fill the same tensors in the same way.
    pub(super) fn concat(mut columns: Vec<Self>) -> Result<Self> {
        let kind_of = |column: &Self| (column.kind() as &dyn Any).type_id();
        if columns.iter().any(|column| kind_of(column) != kind_of(&columns[0])) {
            columns = columns.into_iter().map(Self::widened).collect();
        }
        let first = &columns[0];
        for column in &columns {
            require!(
                kind_of(column) == kind_of(first) && column.items_of == first.items_of,
                "they are of different kinds"
            );
            if let (Some(own), Some(wanted)) = (column.kind().padding(), first.kind().padding()) {
                require!(own == wanted, "one is padded with {wanted} and another with {own}");
            }
        }
        if let Some(joined) = first.kind().concat(&columns) {
            return Ok(Self { items_of: first.items_of.clone(), ..joined? });
        }
        let mut pieces = Vec::new();
        let mut rows = Vec::new();
        let mut start = 0;
        for column in &columns {
            pieces.extend(column.pieces.iter().map(|(first, kind)| (start + first, kind.clone())));
            rows.extend((0..column.len()).map(|id| start + column.row(id)));
            start += column.pieces.iter().map(|(_, kind)| kind.len()).sum::<usize>();
        }
        Ok(Self { pieces: pieces.into(), rows: Some(rows.into()), items_of: first.items_of.clone() })
    }

    fn widened(self) -> Self {
        match &*self.pieces {
            [(_, kind)] => {
                kind.widened().map_or(self.clone(), |wide| Self { pieces: wide.pieces, ..self.clone() })
            }
            _ => self,
        }
    }

    /// As [`ColumnKind::packed_as`]. `pack.json` says it once, so it has to hold for every piece.
    pub(crate) fn packed_as(&self, name: &str) -> Result<PackedColumn> {
        let Some(packed) = self.kind().packed_as(name) else {
            return Err(Error::settings(format!("shards cannot hold a column such as {name:?}")));
        };
        require!(
            self.pieces.iter().all(|(_, kind)| kind.packed_as(name).as_ref() == Some(&packed)),
            "the joined sets have different settings for their {name}; pack each alone, and join the shards"
        );
        Ok(PackedColumn { per_item_of: self.items_of.clone(), ..packed })
    }

    /// As [`ColumnKind::pack`], for a sample.
    pub(crate) fn pack(&self, name: &str, id: usize) -> Result<Cell> {
        let (kind, row) = self.locate(id);
        kind.pack(name, row)
    }

    pub(crate) fn describe(&self) -> String {
        let add_row = |digest, id| {
            let (kind, row) = self.locate(id);
            kind.digest(digest, row)
        };
        self.kind().describe((0..self.len()).fold(Digest::default(), add_row))
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Column({} rows)", self.len())
    }
}
