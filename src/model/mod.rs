//! Loading and calling exported models.

mod archive;
mod faults;
mod output;
mod package;
mod program;
mod script;
mod shim;
mod signature;
mod training;
mod umbrella;

pub(crate) use program::Program;
pub(crate) use script::Script;
#[cfg(test)]
pub(crate) use script::define;
pub(crate) use signature::FirstAxis;
pub use training::register_buffers;
pub(crate) use training::watching_for_training;
