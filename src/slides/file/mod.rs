//! One slide's file: its pyramid and the pixels of any region, decoded directly or through OpenSlide.

mod caches;
mod direct;
mod finding;
mod hazards;
mod info;
mod interpolation;
mod level;
mod opening;
mod openslide;
mod region;
mod region_reader;
mod slide;
mod thumbnail;
mod tile_store;

pub(crate) use direct::{LARGEST_PROFILE, SlideTiff};
pub(crate) use finding::{
    FilesByName, all_files, content_ids, files_under, find, find_any, is_dicom, name_of,
};
pub(crate) use info::{Info, check_mpp};
pub use level::Level;
pub(crate) use level::{Tolerance, are_one_magnification, one_scale};
pub(crate) use opening::threads_to_open;
pub use openslide::openslide_version;
pub(crate) use region::{ReadOptions, Region};
pub(crate) use region_reader::RegionReader;
pub use slide::Slide;
pub(crate) use thumbnail::thumbnail;
pub(crate) use tile_store::TileStore;
