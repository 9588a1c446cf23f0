//! Many slides, with what is known of each, of which any may be bad.

mod failures;
pub(crate) mod members;
pub(crate) mod patients;
mod settings;
mod tiling;

pub(super) use failures::{FAILURES_HEADER, save_failures};
pub use settings::Cohort;
pub(super) use tiling::Listed;
