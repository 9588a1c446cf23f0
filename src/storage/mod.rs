//! Bytes where they are kept: listing, reading and writing. It knows nothing of what they mean.

mod fetch;
mod listing;
mod names;
mod output;
mod read;
mod signature;
mod text;

pub(crate) use fetch::{FetchLimits, Fetcher, Requests, Store};
pub(crate) use listing::{Contents, has_extension, is_clutter, parent_of, subfolders, walk};
pub(crate) use names::Names;
pub(crate) use output::write;
#[cfg(feature = "slides")]
pub(crate) use output::{is_partial_of, replace};
pub use output::{remove_partial_files, write_atomically};
#[cfg(feature = "slides")]
pub(crate) use read::check_spare_descriptors;
pub(crate) use read::{descriptor_share, open, read};
pub(crate) use signature::{identify, why_not_text};
pub(crate) use text::{Input, open_decompressed, read_text};
