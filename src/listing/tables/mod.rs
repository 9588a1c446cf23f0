//! Sets that a list or table describes.

pub(crate) mod conventions;
mod further;
pub(crate) mod layout;
pub(crate) mod list;
mod rows;
mod vector_table;
mod whereabouts;
