//! What happens to an image between its file and its batch: geometry, augmentation and format.
//!
//! The image, slide and episode readers share these settings.
//!
//! ```no_run
//! use tch_feed::Phase;
//! use tch_feed::images::{ImageReader, ImageSet};
//! use tch_feed::pixels::{Augment, ChannelOrder, CropMode, Filter, Geometry, Layout, PixelFormat};
//! use tch_feed::tch::Kind;
//!
//! let geometry = Geometry::resize_and_crop([224, 224], [256, 256], CropMode::Center);
//! let format = PixelFormat::new().kind(Kind::Half).channel_order(ChannelOrder::Bgr).layout(Layout::ChannelsLast);
//! let reader = ImageReader::new(ImageSet::folder("photos")?, Phase::Train, geometry)
//!     .filter(Filter::Bicubic)
//!     .augment(Augment::horizontal_flip(0.5))
//!     .format(format);
//! # anyhow::Ok(())
//! ```

mod augment;
pub(crate) mod bands;
pub(crate) mod canvas;
pub(crate) mod data;
pub(crate) mod decode;
mod format;
mod geometry;
pub(crate) mod jpeg;
pub(crate) mod orientation;
pub(crate) mod outline;
mod picture;
mod recipe;
pub(crate) mod simd;
pub(crate) mod tint;
pub(crate) mod trail;
pub(crate) mod views;

pub use augment::{Affine, Augment};
pub use bands::Bands;
pub use canvas::resize::Filter;
pub use decode::jpeg_decoder;
pub use format::{ChannelOrder, Layout, PixelFormat};
pub(crate) use format::{IMAGENET, MeanStd, Packing};
pub(crate) use geometry::check_size;
pub use geometry::{CropMode, Geometry};
pub use picture::Picture;
pub(crate) use recipe::{Chance, Draws, Recipe};
pub use simd::instruction_set;
pub use views::Views;
