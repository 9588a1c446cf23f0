//! The direct path: tiles read by position, and decoded only as far as needed.
//!
//! Whatever is unusual or corrupt is left to OpenSlide, apart from JPEG 2000, on which that can crash.

mod codec;
mod directory;
mod jpeg2000;
mod lossless;
mod tags;
mod tiff;
mod tiles;

pub(crate) use tiff::{LARGEST_PROFILE, SlideTiff};
pub(super) use tiles::Tiles;
