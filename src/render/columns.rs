//! A set's columns on their way into a batch, and as the batch then holds them.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use tch::Tensor;

use crate::error::{Error, Result, require};
use crate::loader::{Field, Job, NamedTensors, Settings};
use crate::pixels::data::ImageData;
use crate::pixels::trail::Trail;
use crate::pixels::{Augment, Recipe};
use crate::set::columns::{Column, Columns, PLACEMENTS, Placement, ReaderFacts, RenderedSample, TEXT_ENDING};

/// Fails if the recipe moves pixels in a way that masks and boxes cannot follow.
pub(crate) fn require_trail(columns: &Columns, recipe: &Recipe) -> Result<()> {
    if columns.any_moves_with_pixels() {
        require!(!recipe.has_views(), "masks and boxes cannot follow several views");
        require!(
            !recipe.augmentations.iter().any(Augment::hides_motion),
            "masks and boxes cannot follow a custom augmentation; if it moves no pixel, make it with Augment::custom_color"
        );
    }
    Ok(())
}

/// The columns of one loader, with the labels first.
pub(crate) struct ColumnWriter {
    pub columns: Vec<(String, Column)>,
    pub facts: ReaderFacts,
    /// The reader's own fields, and then those of the columns.
    pub fields: Vec<Field>,
}

impl ColumnWriter {
    pub(crate) fn new(
        columns: &Columns,
        facts: ReaderFacts,
        mut fields: Vec<Field>,
        settings: &Settings,
    ) -> Result<Arc<Self>> {
        let columns = columns.all();
        for (name, column) in &columns {
            column.check(&facts, settings)?;
            fields.extend(column.kind().fields(name, &facts));
        }
        let mut names = HashSet::new();
        for Field { name, .. } in &fields {
            require!(
                names.insert(name),
                "a column cannot be called {name:?}, since a batch has that already"
            );
        }
        Ok(Arc::new(Self { columns, facts, fields }))
    }

    /// Writes a sample's row of each column. `read` is given a column and its position, and stands for [`Column::read`].
    pub(crate) fn write(
        &self,
        id: usize,
        trail: Option<&Trail>,
        read: impl Fn(&Column, usize) -> Result<ImageData>,
        job: &mut Job,
    ) -> Result<()> {
        let mut kept = BTreeMap::new();
        for (position, (name, column)) in self.columns.iter().enumerate() {
            let (kind, row) = column.locate(id);
            let kept_items = column.items_of.as_ref().and_then(|owner| kept.get(owner).cloned());
            let mut sample =
                RenderedSample { facts: &self.facts, trail, read: &|| read(column, position), kept_items };
            kind.write(name, row, &mut sample, job)?;
            kept.extend(sample.kept_items.map(|items| (name, items)));
        }
        Ok(())
    }

    pub(crate) fn finish(&self, tensors: &mut NamedTensors) -> Result<()> {
        self.columns.iter().try_for_each(|(name, column)| column.kind().finish(name, tensors))
    }

    /// Takes all that the reader has left of a batch.
    pub(crate) fn take(self: &Arc<Self>, mut tensors: NamedTensors) -> BatchColumns {
        let texts = std::mem::take(&mut tensors.texts);
        BatchColumns { tensors: tensors.into_map(), texts, writer: self.clone() }
    }
}

/// The columns of a batch that have no field of their own, by name.
///
/// See the [example of `Column`](crate::images::Column).
pub struct BatchColumns {
    pub(super) tensors: BTreeMap<Arc<str>, Tensor>,
    texts: BTreeMap<Arc<str>, Vec<String>>,
    pub(super) writer: Arc<ColumnWriter>,
}

impl BatchColumns {
    /// The tensor of that name, on the loader's device. The error lists the names that there are.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.tensors.get(name).ok_or_else(|| {
            Error::settings(format!("the batch has no tensor {name:?}; its columns are {self:?}"))
        })
    }

    /// Every tensor with its name, in the order of the names.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (&**name, tensor))
    }

    /// Each sample's text in the column of that name. It is on the host, so this never waits for the device.
    pub fn text(&self, name: &str) -> Result<&[String]> {
        match self.texts().find(|(own, _)| *own == name) {
            Some((_, texts)) => Ok(texts),
            None => Err(Error::settings(format!("the batch has no text {name:?}; its columns are {self:?}"))),
        }
    }

    /// Every column of text with its name, in the order of the names.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.texts.iter().filter_map(|(field, texts)| Some((field.strip_suffix(TEXT_ENDING)?, &texts[..])))
    }

    /// With what `change` makes of each tensor.
    #[cfg(feature = "slides")]
    pub(crate) fn map(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let tensors = self.tensors.iter().map(|(name, tensor)| Ok((name.clone(), change(tensor)?)));
        Ok(Self {
            tensors: tensors.collect::<Result<_>>()?,
            texts: self.texts.clone(),
            writer: self.writer.clone(),
        })
    }

    pub(crate) fn placements(&self) -> Option<Result<Vec<Placement>>> {
        Some(self.texts.get(PLACEMENTS)?.iter().map(|text| Placement::of_text(text)).collect())
    }

    pub(crate) fn facts(&self) -> &ReaderFacts {
        &self.writer.facts
    }

    /// The set's column of that name.
    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        self.writer.columns.iter().find(|(own, _)| own == name).map(|(_, column)| column)
    }

    /// Takes out a tensor that the batch has a field for.
    pub(crate) fn remove(&mut self, name: &str) -> Option<Tensor> {
        self.tensors.remove(name)
    }
}

/// Panics if there is no such tensor.
impl Index<&str> for BatchColumns {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.tensor(name).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl fmt::Debug for BatchColumns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.tensors.keys())
            .entries(self.texts.keys().filter(|name| ***name != *PLACEMENTS))
            .finish()
    }
}
