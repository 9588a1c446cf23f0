//! Where a slide has tissue.

mod bitmap;
mod detection;
mod map;
mod pen;

pub(super) use detection::TissueDetector;
pub(super) use map::TissueMap;
