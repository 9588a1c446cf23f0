//! Extracting the features of slides into a folder, as one HDF5 file each in the layout of CLAM and TRIDENT.

mod folder;
mod of_cohort;
mod of_reader;
mod preparation;
mod provenance;
mod run;
mod writer;

pub use of_cohort::CohortExtraction;
pub use of_reader::Extraction;
pub(crate) use preparation::{Preparation, Standard};
pub use run::Extracted;
