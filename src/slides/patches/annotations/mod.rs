//! Annotated regions from QuPath, ASAP and ImageScope.

mod geojson;
mod outline;
mod regions;
mod xml;

pub use regions::Annotations;
