//! What an entry is found by.

use std::fmt;
use std::path::Path;

use twox_hash::XxHash3_128;

/// A hash of all that an entry was made from. It has 128 bits, so that no two ever meet by chance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key(pub(super) [u8; 16]);

impl Key {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(XxHash3_128::oneshot(bytes.as_ref()).to_le_bytes())
    }

    pub(crate) fn of_path(path: &Path) -> Self {
        Self::of(path.as_os_str().as_encoded_bytes())
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self::of([self.0, other.0].as_flattened())
    }

    pub(crate) fn and_numbers(self, numbers: &[u64]) -> Self {
        self.and(Self::of(bytemuck::cast_slice(numbers)))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_le_bytes(self.0))
    }
}
