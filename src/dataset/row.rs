//! Where a data set writes one sample.

use crate::error::{Error, Result, bad_data, require};
use crate::loader::{Element, Field, Job};

/// One sample's place in the batch. Writing to it writes the batch, with no copy between.
///
/// See the [example of the module](crate::dataset).
pub struct Row<'a> {
    pub(super) job: Job<'a>,
    pub(super) fields: &'a [Field],
}

impl Row<'_> {
    fn field<T: Element>(&self, name: &str) -> Result<&Field> {
        let found = self.fields.iter().find(|field| *field.name == *name);
        let field = found.ok_or_else(|| Error::settings(format!("the data set has no field {name:?}")))?;
        require!(field.kind == T::KIND, "the field {name:?} holds {:?}, not {:?}", field.kind, T::KIND);
        Ok(field)
    }

    /// The values of a field, in row-major order. Fails on an unknown name or the wrong type.
    pub fn get_mut<T: Element>(&mut self, name: &str) -> Result<&mut [T]> {
        require!(!self.field::<T>(name)?.is_ragged(), "the field {name:?} is ragged, so add to it with push");
        Ok(self.job.cell(name))
    }

    /// Copies `values` into a field. Fails as [`get_mut`](Self::get_mut) does, or on the wrong length.
    pub fn set<T: Element>(&mut self, name: &str, values: &[T]) -> Result<()> {
        let cell = self.get_mut(name)?;
        if cell.len() != values.len() {
            bad_data!("the field {name:?} takes {} values, not {}", cell.len(), values.len());
        }
        cell.copy_from_slice(values);
        Ok(())
    }

    /// Adds any number of items to a [ragged](Field::ragged) field, which starts with none. Fails on an
    /// unknown name, the wrong type, or a part of an item.
    pub fn push<T: Element>(&mut self, name: &str, values: &[T]) -> Result<()> {
        let field = self.field::<T>(name)?;
        require!(field.is_ragged(), "the field {name:?} has a fixed shape, so write it with set");
        let item = field.item_bytes() / size_of::<T>();
        if !values.len().is_multiple_of(item) {
            bad_data!("the field {name:?} takes items of {item} values, so it cannot take {}", values.len());
        }
        self.job.push(name, values);
        Ok(())
    }
}
