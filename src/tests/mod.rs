//! Tests that need the crate's insides, on the integration tests' fixtures.

#[cfg(feature = "collectives")]
mod collectives;
mod device;
#[path = "../../tests/all/fixtures/mod.rs"]
pub(crate) mod fixtures;
mod model;
