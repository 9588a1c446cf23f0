//! The named parts of a sample.

use std::sync::Arc;

use tch::Kind;

use crate::cure::{Setting, message};
use crate::error::{Error, Result};

mod sealed {
    pub trait Sealed: bytemuck::Pod + tch::kind::Element {}
}

/// A number type that a [`Field`] can hold: `u8`, `i8`, `i16`, `i32`, `i64`, `f32` or `f64`.
///
/// See the [example of the module](crate::dataset).
pub trait Element: sealed::Sealed {}

macro_rules! elements {
    ($($number:ty),*) => {$(
        impl sealed::Sealed for $number {}
        impl Element for $number {}
    )*};
}
elements!(u8, i8, i16, i32, i64, f32, f64);

/// The name, type and shape of one tensor of a sample.
///
/// See the [example of the module](crate::dataset).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub(crate) name: Arc<str>,
    pub(crate) kind: Kind,
    pub(crate) shape: Vec<usize>,
    pub(super) stacking: Stacking,
}

/// How a batch's tensor is made of its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stacking {
    /// `[rows, ..shape]`.
    Rows,
    /// `[steps, rows, ..shape]`.
    TimeFirst { steps: usize },
    /// `[items, ..shape]`, with each row's first item in a second tensor.
    Ragged,
    /// As `Ragged`, but `[rows, most items, ..shape]`, with zeros after each row's own.
    Padded,
    /// No tensor, but a string for each row, which stays on the host.
    Text,
}

impl Field {
    /// A field of `T`s. The shape has no batch axis, so a single number has shape `&[]`.
    pub fn new<T: Element>(name: impl Into<String>, shape: &[usize]) -> Self {
        Self::of_kind(name.into(), T::KIND, shape)
    }

    /// A field in which each sample has any number of items of this shape, such as `&[4]` for boxes.
    ///
    /// [`Row::push`](crate::dataset::Row::push) adds items. A batch holds them end to end, and
    /// [`DatasetBatch::offsets`](crate::dataset::DatasetBatch::offsets) says whose they are.
    pub fn ragged<T: Element>(name: impl Into<String>, item_shape: &[usize]) -> Self {
        Self { stacking: Stacking::Ragged, ..Self::new::<T>(name, item_shape) }
    }

    pub(crate) fn of_kind(name: impl Into<Arc<str>>, kind: Kind, shape: &[usize]) -> Self {
        Self { name: name.into(), kind, shape: shape.to_vec(), stacking: Stacking::Rows }
    }

    /// Gives each row a sequence of such values, with time as the batch's first axis.
    pub(crate) fn time_first(self, steps: usize) -> Self {
        Self { stacking: Stacking::TimeFirst { steps }, ..self }
    }

    /// Gives each row any number of such values, which are padded or lie end to end.
    pub(crate) fn of_any_length(self, is_padded: bool) -> Self {
        Self { stacking: if is_padded { Stacking::Padded } else { Stacking::Ragged }, ..self }
    }

    /// A field to which each job pushes its text as UTF-8.
    pub(crate) fn text(name: String) -> Self {
        Self { stacking: Stacking::Text, ..Self::new::<u8>(name, &[]) }
    }

    pub(crate) fn is_ragged(&self) -> bool {
        matches!(self.stacking, Stacking::Ragged | Stacking::Padded | Stacking::Text)
    }

    /// The cells that a row has in the batch's buffer. A ragged field gets its buffer afterwards.
    pub(super) fn steps(&self) -> usize {
        match self.stacking {
            Stacking::Rows => 1,
            Stacking::TimeFirst { steps } => steps,
            Stacking::Ragged | Stacking::Padded | Stacking::Text => 0,
        }
    }

    /// The shape of this many rows, or items.
    pub(crate) fn batch_shape(&self, rows: usize) -> Vec<i64> {
        let leading = match self.stacking {
            Stacking::TimeFirst { steps } => &[steps, rows][..],
            Stacking::Rows | Stacking::Ragged | Stacking::Padded | Stacking::Text => &[rows],
        };
        leading.iter().chain(&self.shape).map(|&size| size as i64).collect()
    }

    /// The bytes of one value of its shape.
    pub(crate) fn item_bytes(&self) -> usize {
        self.shape.iter().fold(self.kind.elt_size_in_bytes(), |bytes, &size| bytes.saturating_mul(size))
    }
}

/// The bytes of a batch, apart from its ragged fields.
pub(super) fn batch_bytes(fields: &[Field], rows: usize) -> usize {
    let bytes = |field: &Field| field.item_bytes().saturating_mul(field.steps()).saturating_mul(rows);
    fields.iter().map(bytes).fold(0, usize::saturating_add)
}

pub(super) fn check_batch_bytes(bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit.min(isize::MAX as usize) {
        let message = format!("a batch would take {bytes} bytes, over the limit of {limit}");
        return Err(Error::settings(message)
            .hint(message!("lower the batch size or raise {}", Setting::MaxBatchBytes)));
    }
    Ok(())
}
