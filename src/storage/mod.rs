//! Bytes where they are kept: listing, reading and writing. It knows nothing of what they mean.

mod access;
mod archive;
mod block_cache;
#[cfg(feature = "object-store")]
mod client;
mod content;
mod destination;
#[cfg(feature = "object-store")]
mod disk_cache;
mod fetch;
mod guard;
mod listing;
mod names;
mod object;
mod open_files;
mod output;
mod places;
mod read;
#[cfg(feature = "object-store")]
mod recycled;
#[cfg_attr(not(feature = "object-store"), path = "no_remote.rs")]
mod remote;
mod signature;
mod stamp;
pub(crate) mod tar;
mod text;
mod turn;
mod url;
mod walk;
pub(crate) mod zip;

pub(crate) use access::{Access, open_private};
pub(crate) use archive::Archive;
pub(crate) use block_cache::BlockCache;
pub(crate) use content::{ContentId, digest_of};
pub use destination::Destination;
pub(crate) use fetch::{FetchLimits, Fetcher, Requests, Store};
pub(crate) use guard::{note_listed, note_split_table, note_under};
pub(crate) use listing::{Contents, has_extension, is_clutter, parent_of};
pub(crate) use names::Names;
pub(crate) use object::{Object, ObjectReader};
#[cfg(feature = "slides")]
pub(crate) use open_files::OpenFiles;
pub(crate) use output::{
    Readers, remove_leftovers, replace, require_local_output, require_own, write, write_for,
};
pub use output::{remove_partial_files, write_atomically};
pub(crate) use places::{Storage, content_id};
#[cfg(feature = "slides")]
pub(crate) use read::{check_spare_descriptors, descriptor_share, require_room_for_descriptors};
pub(crate) use read::{open, read};
pub(crate) use signature::identify;
pub(crate) use stamp::Basis;
pub(crate) use text::{Input, TextFile, decompress, open_decompressed, read_text, text_of};
pub(crate) use turn::Turn;
pub(crate) use url::{is_url, require_on_disk};
