//! Many images in one file: tar, zip, Parquet and arrays.

mod classic;
mod find;
mod numbered;
#[cfg_attr(not(feature = "numpy"), path = "no_numpy.rs")]
mod numpy;
mod open;
#[cfg_attr(not(feature = "parquet"), path = "no_parquet.rs")]
mod parquet;
mod pattern;
pub(crate) mod tar;

pub(crate) use super::splits::files::Wanted;
pub(crate) use open::{Content, mount_around, open, write_indexes};
