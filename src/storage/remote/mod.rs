//! Object stores and web servers.

#[cfg_attr(not(feature = "object-store"), path = "no_bucket.rs")]
mod bucket;
#[cfg(feature = "object-store")]
mod client;
#[cfg(feature = "object-store")]
mod disk_cache;
#[cfg(feature = "object-store")]
mod recycled;

pub(super) use bucket::Remote;
