//! What happens to an image between its file and its batch: geometry, augmentation and format.
//!
//! The image, slide and episode readers share these settings.

mod augment;
#[cfg(all(feature = "turbojpeg", target_arch = "x86_64"))]
mod baseline;
pub(crate) mod cache;
pub(crate) mod canvas;
mod change;
mod colour;
pub(crate) mod crop;
pub(crate) mod data;
pub(crate) mod decode;
pub(crate) mod depth;
pub(crate) mod entry_points;
mod format;
mod geometry;
pub(crate) mod jpeg;
pub(crate) mod mask;
pub(crate) mod motion;
pub(crate) mod orientation;
pub(crate) mod pack;
mod picture;
mod recipe;
pub(crate) mod resize;
pub(crate) mod scratch;
mod sharpen;
#[cfg_attr(not(feature = "rare-tiffs"), path = "no_tiff.rs")]
mod tiff;
pub(crate) mod tint;
mod tone;
pub(crate) mod trail;
#[cfg(feature = "turbojpeg")]
pub(crate) mod turbo;
pub(crate) mod views;
mod warp;
pub(crate) mod wide;

pub use augment::{Affine, Augment};
pub use decode::jpeg_decoder;
pub use format::{ChannelOrder, Layout, PixelFormat};
pub(crate) use format::{IMAGENET, MeanStd, Packing};
pub(crate) use geometry::check_size;
pub use geometry::{CropMode, Geometry};
pub use picture::Picture;
pub(crate) use recipe::{Chance, Draws, Recipe};
pub use resize::Filter;
pub use views::Views;
