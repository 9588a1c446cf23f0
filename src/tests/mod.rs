//! Tests that need the crate's insides, on the integration tests' fixtures.

mod device;
#[path = "../../tests/all/fixtures/mod.rs"]
mod fixtures;
mod model;
