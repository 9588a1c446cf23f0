//! WebDataset shards and other tar files, with their indexes.

mod freshness;
pub(crate) mod index;
pub(crate) mod indexing;
pub(crate) mod manifest;
mod packed;
pub(crate) mod samples;
mod scan;
pub(crate) mod selection;
mod shards;
