//! A batch's tensors, by the names of their fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use tch::Tensor;

use crate::error::Result;

/// A reader asks only for names that it gave, so any other panics.
#[derive(Default)]
pub(crate) struct NamedTensors {
    pub(super) tensors: BTreeMap<Arc<str>, Tensor>,
    /// For each field of text, that of each row. It stays on the host.
    pub texts: BTreeMap<Arc<str>, Vec<String>>,
}

/// The NUL keeps it apart from the names that users give.
pub(crate) fn offsets_name(field: &str) -> String {
    format!("{field}\0offsets")
}

impl NamedTensors {
    pub(crate) fn insert(&mut self, name: impl Into<Arc<str>>, tensor: Tensor) {
        self.tensors.insert(name.into(), tensor);
    }

    pub(crate) fn get(&self, name: &str) -> &Tensor {
        self.tensors.get(name).unwrap_or_else(|| panic!("the batch has no field {name:?}"))
    }

    pub(crate) fn take(&mut self, name: &str) -> Tensor {
        self.tensors.remove(name).unwrap_or_else(|| panic!("the batch has no field {name:?}"))
    }

    /// `[rows + 1]`, i64: where each row's items begin in a ragged field.
    pub(crate) fn take_offsets(&mut self, name: &str) -> Tensor {
        self.take(&offsets_name(name))
    }

    /// Gives a ragged field's offsets the name by which users know them.
    pub(crate) fn show_offsets(&mut self, name: &str) {
        let offsets = self.take_offsets(name);
        self.insert(format!("{name}.offsets"), offsets);
    }

    /// All but the offsets that were not [shown](Self::show_offsets).
    pub(crate) fn into_map(self) -> BTreeMap<Arc<str>, Tensor> {
        self.tensors.into_iter().filter(|(name, _)| !name.contains('\0')).collect()
    }

    /// Puts what `change` makes of a tensor in its place.
    pub(crate) fn update(
        &mut self,
        name: &str,
        change: impl FnOnce(&Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        self.insert(name, change(self.get(name))?);
        Ok(())
    }
}
