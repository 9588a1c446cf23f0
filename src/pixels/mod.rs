//! What happens to an image between its file and its batch: geometry, augmentation and format.
//!
//! The image, slide and episode readers share these settings.

mod augment;
#[cfg(all(feature = "turbojpeg", target_arch = "x86_64"))]
mod baseline;
pub(crate) mod cache;
pub(crate) mod canvas;
mod colour;
pub(crate) mod decode;
mod format;
mod geometry;
pub(crate) mod jpeg;
mod pack;
mod picture;
pub(crate) mod resize;
#[cfg(feature = "turbojpeg")]
pub(crate) mod turbo;
mod warp;

pub use augment::Augment;
pub(crate) use augment::Augmentations;
pub use format::{ChannelOrder, Layout, PixelFormat};
pub(crate) use format::{IMAGENET, MeanStd, Packer, Packing};
pub use geometry::Geometry;
pub use picture::Picture;
pub use resize::Filter;

/// The longest side of an image or patch in a batch.
pub(crate) const LONGEST_OUTPUT: usize = 8192;

pub(crate) fn check_size(what: &str, size: usize) -> crate::Result<()> {
    crate::error::require!(
        (1..=LONGEST_OUTPUT).contains(&size),
        "the {what} is {size}, but must be from 1 to {LONGEST_OUTPUT}"
    );
    Ok(())
}
