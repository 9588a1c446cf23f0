//! The slots of a sample: a tuple, checked when compiling, or names, checked when running.

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::fmt;

use super::buffer::{SlotBuffer, Spec};
use super::slot::{Signed, Slot, Value};

/// Why a sample was refused, with the position of the slot at fault if there is one.
pub(super) type Fault = (Option<usize>, String);

/// The slots of a sample: a tuple of up to twelve [`Slot`]s, whose samples are tuples of their
/// values, or [`Slots`], whose samples are [`Record`]s.
///
/// See the [example of the module](crate::provider).
pub trait Schema: Send + Sync + 'static {
    /// What a generator yields.
    type Sample: 'static;

    // Users cannot name the types in these two, so only this crate implements them.
    #[doc(hidden)]
    fn specs(&self) -> Vec<Spec>;

    #[doc(hidden)]
    fn push(&self, sample: &Self::Sample, buffers: &mut [SlotBuffer]) -> Result<(), Fault>;
}

macro_rules! tuples {
    ([$($slot:ident $position:tt)+] $($next:ident $next_position:tt $($rest:tt)*)?) => {
        impl<$($slot: Slot),+> Schema for ($($slot,)+) {
            type Sample = ($($slot::Value,)+);

            fn specs(&self) -> Vec<Spec> {
                vec![$(self.$position.spec()),+]
            }

            fn push(&self, sample: &Self::Sample, buffers: &mut [SlotBuffer]) -> Result<(), Fault> {
                $(self.$position.push(&sample.$position, &mut buffers[$position]).map_err(|why| (Some($position), why))?;)+
                Ok(())
            }
        }

        tuples!(@more [$($slot $position)+] $($next $next_position $($rest)*)?);
    };
    (@more [$($done:tt)+]) => {};
    (@more [$($done:tt)+] $next:ident $position:tt $($rest:tt)*) => {
        tuples!([$($done)+ $next $position] $($rest)*);
    };
}
tuples!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

type Push = Box<dyn Fn(&dyn Any, &mut SlotBuffer) -> Result<(), String> + Send + Sync>;

/// Slots chosen at run time. Samples give them by name, in any order, and batches hold them in the
/// order declared.
///
/// ```
/// use tch_feed::provider::{Dense, Index, ProviderReader, Record, Slots};
///
/// let slots = Slots::new().with("x", Dense(2)).with("label", Index(3));
/// let sample = || Record::new().with("label", 1).with("x", vec![0.5, 2.0]);
/// let loader = ProviderReader::eval(["any"], slots, move |_| Ok([Ok(sample())])).loader().build()?;
/// assert_eq!(loader.epoch(0).next().unwrap()?[0].data()?.size(), [1, 2]);
/// # anyhow::Ok(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Slots(Vec<(Spec, Push)>);

impl Slots {
    /// No slots yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a slot.
    pub fn with<S: Slot>(mut self, name: impl Into<String>, slot: S) -> Self {
        let spec = Spec { name: name.into(), ..slot.spec() };
        let push = move |value: &dyn Any, buffer: &mut SlotBuffer| {
            let wrong_type =
                || format!("the value is not a {}", type_name::<S::Value>().replace("alloc::vec::", ""));
            slot.push(value.downcast_ref().ok_or_else(wrong_type)?, buffer)
        };
        self.0.push((spec, Box::new(push)));
        self
    }
}

impl Schema for Slots {
    type Sample = Record;

    fn specs(&self) -> Vec<Spec> {
        self.0.iter().map(|(spec, _)| spec.clone()).collect()
    }

    fn push(&self, sample: &Record, buffers: &mut [SlotBuffer]) -> Result<(), Fault> {
        if let Some((name, _)) =
            sample.0.iter().find(|(name, _)| self.0.iter().all(|(spec, _)| spec.name != *name))
        {
            return Err((None, format!("there is no slot named {name:?}")));
        }
        for (position, ((spec, push), buffer)) in self.0.iter().zip(buffers).enumerate() {
            let mut given = sample.0.iter().filter(|(name, _)| *name == spec.name);
            let outcome = match (given.next(), given.next()) {
                (Some((_, value)), None) => push(&**value, buffer),
                (None, _) => Err("it is missing".into()),
                _ => Err("it is given twice".into()),
            };
            outcome.map_err(|why| (Some(position), why))?;
        }
        Ok(())
    }
}

/// A sample for [`Slots`].
///
/// See the [example of `Slots`](crate::provider::Slots).
#[derive(Default)]
#[must_use]
pub struct Record(Vec<(Cow<'static, str>, Box<dyn Any + Send>)>);

impl Record {
    /// No values yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a slot its value.
    pub fn with(mut self, name: impl Into<Cow<'static, str>>, value: impl Value) -> Self {
        self.0.push((name.into(), Box::new(value)));
        self
    }

    /// Gives a slot of [`Integer`](super::Integer)s its value.
    pub fn with_signed(mut self, name: impl Into<Cow<'static, str>>, value: impl Signed) -> Self {
        self.0.push((name.into(), Box::new(value)));
        self
    }

    /// A slot's value, if it is given and has this type. Cost functions need it.
    pub fn get<V: 'static>(&self, name: &str) -> Option<&V> {
        self.0.iter().find(|(own, _)| own == name)?.1.downcast_ref()
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(spec, _)| spec.to_string())).finish()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
