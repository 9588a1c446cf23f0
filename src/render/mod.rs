//! Applies one draw to the pixels of a sample, and then to each of its columns.

mod cache;
pub(crate) mod mix;
pub(crate) mod overlay;
pub(crate) mod pipeline;
pub(crate) mod pixel_fields;
pub(crate) mod value_range;
