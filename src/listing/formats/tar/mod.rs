//! WebDataset shards and other tar files, with their indexes.

mod freshness;
pub(crate) mod index;
pub(crate) mod indexing;
pub(crate) mod manifest;
pub(crate) mod packed;
mod scan;
pub(crate) mod selection;
pub(crate) mod shards;
