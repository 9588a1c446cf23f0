//! WebDataset shards and other tar files, with their indexes.

mod freshness;
pub(crate) mod index;
pub(crate) mod indexing;
mod labelled;
pub(crate) mod manifest;
mod nearby;
mod packed;
pub(crate) mod samples;
mod scan;
pub(crate) mod selection;
mod shards;
