//! The slot types, and the Rust type of each one's value.

use super::buffer::{Content, SlotBuffer, Spec};
use sealed::{Item, Step};

mod sealed {
    /// A slot of one time step.
    pub trait Step: Item {}

    /// A slot that a `Seq` may hold.
    pub trait Item: super::Slot {}

    pub trait Value {}

    pub trait Signed {}
}

/// The type of one part of a sample: [`Dense`], [`Index`], [`Integer`], [`Sparse`] or [`SparseBinary`], alone or
/// in one or two [`Seq`]s.
///
/// See the [example of the module](crate::provider).
pub trait Slot: Sized + Send + Sync + 'static {
    /// What a sample gives for this slot.
    type Value: Send + 'static;

    /// Names the slot, for `batch["name"]` and for messages. Without a name it goes by its position.
    fn named(self, name: impl Into<String>) -> Named<Self> {
        Named { name: name.into(), slot: self }
    }

    // Users cannot name the types in these two, so only this crate implements them.
    #[doc(hidden)]
    fn spec(&self) -> Spec;

    /// Appends a value's steps, or says what is wrong with it.
    #[doc(hidden)]
    fn push(&self, value: &Self::Value, buffer: &mut SlotBuffer) -> Result<(), String>;
}

/// The value of some [`Slot`] that is not signed.
///
/// See the [example of `Slots`](crate::provider::Slots).
pub trait Value: sealed::Value + Send + 'static {}

macro_rules! values {
    ($($value:ty),*) => {$(
        impl sealed::Value for $value {}
        impl Value for $value {}
    )*};
}
values!(usize, Vec<f32>, Vec<(usize, f32)>);
impl<V: Value> sealed::Value for Vec<V> {}
impl<V: Value> Value for Vec<V> {}

/// The value of an [`Integer`] slot, or of its sequences. It is no [`Value`], so that a plain `1` stays a `usize`.
///
/// See the [example of `Table`](crate::provider::Table).
pub trait Signed: sealed::Signed + Send + 'static {}

impl sealed::Signed for i64 {}
impl Signed for i64 {}
impl<V: Signed> sealed::Signed for Vec<V> {}
impl<V: Signed> Signed for Vec<V> {}

/// A vector of exactly this many floats. Its value is a `Vec<f32>`.
///
/// See the [example of `Slots`](crate::provider::Slots).
#[derive(Clone, Copy, Debug)]
pub struct Dense(pub usize);

/// One number below this dimension, such as a class or a token. Its value is a `usize`.
///
/// See the [example of the module](crate::provider).
#[derive(Clone, Copy, Debug)]
pub struct Index(pub usize);

/// Any whole number, such as a label that may be -100. Its value is an `i64`.
///
/// See the [example of `Table`](crate::provider::Table).
#[derive(Clone, Copy, Debug)]
pub struct Integer;

/// Distinct columns below this dimension, each with a value. Its value is a `Vec<(usize, f32)>`.
///
/// ```
/// use tch_feed::provider::{ProviderReader, Sparse, SparseBinary};
///
/// let sample = || (vec![(3, 0.5), (9, 2.0)], vec![1, 4]);
/// let reader = ProviderReader::eval(["any"], (Sparse(10), SparseBinary(5)), move |_| Ok([Ok(sample())]));
/// let batch = reader.loader().build()?.epoch(0).next().unwrap()?;
/// assert_eq!(batch[0].to_dense()?.size(), [1, 10]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sparse(pub usize);

/// Distinct columns below this dimension, all of value 1. Its value is a `Vec<usize>`.
///
/// See the [example of `Sparse`](crate::provider::Sparse).
#[derive(Clone, Copy, Debug)]
pub struct SparseBinary(pub usize);

/// Any number of another slot's values, in a `Vec`. `Seq(Seq(..))` is a sequence of sequences.
///
/// See the [example of the module](crate::provider).
#[derive(Clone, Copy, Debug)]
pub struct Seq<S>(pub S);

/// A slot with a name, from [`Slot::named`].
///
/// See the [example of the module](crate::provider).
#[derive(Clone, Debug)]
pub struct Named<S> {
    name: String,
    slot: S,
}

macro_rules! step {
    ($slot:ident, $value:ty, |$buffer:ident, $given:ident, $dim:ident| $push:expr) => {
        impl Step for $slot {}
        impl Item for $slot {}

        impl Slot for $slot {
            type Value = $value;

            fn spec(&self) -> Spec {
                Spec { name: String::new(), content: Content::$slot, dim: self.0, depth: 0 }
            }

            fn push(&self, $given: &$value, $buffer: &mut SlotBuffer) -> Result<(), String> {
                let $dim = self.0;
                $push
            }
        }
    };
}

step!(Dense, Vec<f32>, |buffer, values, dim| buffer.push_dense(values, dim));
step!(Index, usize, |buffer, index, dim| buffer.push_index(*index, dim));
step!(SparseBinary, Vec<usize>, |buffer, columns, dim| {
    buffer.indices.extend(columns.iter().map(|&index| index as i64));
    buffer.end_sparse(dim)
});
step!(Sparse, Vec<(usize, f32)>, |buffer, entries, dim| {
    buffer.indices.extend(entries.iter().map(|entry| entry.0 as i64));
    buffer.values.extend(entries.iter().map(|entry| entry.1));
    buffer.end_sparse(dim)
});

impl Step for Integer {}
impl Item for Integer {}

impl Slot for Integer {
    type Value = i64;

    fn spec(&self) -> Spec {
        Spec { name: String::new(), content: Content::Integer, dim: 1, depth: 0 }
    }

    fn push(&self, integer: &i64, buffer: &mut SlotBuffer) -> Result<(), String> {
        buffer.push_integer(*integer);
        Ok(())
    }
}

impl<S: Step> Item for Seq<S> {}

impl<S: Item> Slot for Seq<S> {
    type Value = Vec<S::Value>;

    fn spec(&self) -> Spec {
        let inner = self.0.spec();
        Spec { depth: inner.depth + 1, ..inner }
    }

    fn push(&self, items: &Vec<S::Value>, buffer: &mut SlotBuffer) -> Result<(), String> {
        let nested = self.0.spec().depth > 0;
        for item in items {
            self.0.push(item, buffer)?;
            if nested {
                buffer.end_part();
            }
        }
        Ok(())
    }
}

impl<S: Slot> Slot for Named<S> {
    type Value = S::Value;

    fn spec(&self) -> Spec {
        Spec { name: self.name.clone(), ..self.slot.spec() }
    }

    fn push(&self, value: &S::Value, buffer: &mut SlotBuffer) -> Result<(), String> {
        self.slot.push(value, buffer)
    }
}
