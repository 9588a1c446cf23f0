//! Many images in one file: tar, zip, Parquet and arrays.

mod choice;
mod classic;
mod find;
mod freshness;
mod index;
mod indexing;
mod manifest;
mod numbered;
#[cfg_attr(not(feature = "numpy"), path = "no_numpy.rs")]
mod numpy;
mod open;
mod pack;
mod packed;
#[cfg_attr(not(feature = "parquet"), path = "no_parquet.rs")]
mod parquet;
mod pattern;
mod scan;
mod selection;
mod shards;

pub(super) use choice::Wanted;
pub(super) use open::{Content, mount_around, open, write_indexes};
pub use pack::{Pack, Packed};
