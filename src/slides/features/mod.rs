//! Feature files: HDF5 in the layout of CLAM and TRIDENT, and the extraction that writes them.

mod encode;
mod extraction;
mod file;
mod folder;
mod of_cohort;
mod pooling;
mod preparation;
mod record;
mod run;
mod writer;

pub(crate) use encode::Encoder;
pub use extraction::Extraction;
pub(crate) use file::FeatureFile;
pub use of_cohort::CohortExtraction;
pub use pooling::Pooling;
pub(crate) use preparation::{Preparation, Standard};
pub use run::Extracted;
pub(crate) use writer::FeatureRows;
