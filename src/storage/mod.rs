//! Bytes where they are kept: listing, reading and writing. It knows nothing of what they mean.

mod fetch;
mod listing;
mod names;
mod output;
mod read;

pub(crate) use fetch::{FetchLimits, Fetcher, Requests, Store};
pub(crate) use listing::{Contents, has_extension, is_clutter, subfolders, walk};
pub(crate) use names::Names;
pub(crate) use output::write;
pub use output::write_atomically;
#[cfg(feature = "slides")]
pub(crate) use output::{is_partial_of, replace};
#[cfg(feature = "slides")]
pub(crate) use read::check_spare_descriptors;
pub(crate) use read::{descriptor_share, open, read, read_text};
