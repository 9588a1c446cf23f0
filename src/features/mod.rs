//! Running an encoder over a loader, and the HDF5 files that hold its features.
//!
//! An [`Extractor`] has the settings that every extraction shares. [`ImageExtraction`](crate::eval::ImageExtraction)
//! is the one for images, and the module `slides` has two for patches.

// Only slides and bags read feature files, or store numbers as attributes.
#![cfg_attr(not(feature = "slides"), allow(dead_code))]

pub(crate) mod encoder;
mod extractor;
mod pooling;
pub(crate) mod reading;
pub(crate) mod writing;

pub use extractor::Extractor;
pub use pooling::Pooling;
