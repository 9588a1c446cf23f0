//! Colours that are alike across scanners and laboratories.

mod macenko;
mod normalizer;
mod profile;
mod reinhard;

pub use normalizer::StainNormalizer;
pub(super) use profile::{Profiles, ToSrgb};
