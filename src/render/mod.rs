//! Applies one draw to the pixels of a sample, and then to each of its columns. Images, slides and episodes share it.

pub(crate) mod bands;
mod cache;
pub(crate) mod columns;
pub(crate) mod mix;
pub(crate) mod originals;
pub(crate) mod pipeline;
pub(crate) mod pixel_fields;
pub(crate) mod preview;
pub(crate) mod reads;
mod rendering;
pub(crate) mod value_range;
