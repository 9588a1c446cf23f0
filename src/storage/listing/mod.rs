//! Finding the files in folders, and keeping their names.

pub(super) mod contents;
pub(super) mod names;
mod walk;
