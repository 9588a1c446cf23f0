//! Tar and zip files, whose members are read where they lie.

pub(crate) mod tar;
pub(super) mod tree;
pub(crate) mod zip;
