//! Loading and calling exported models.

mod output;
mod script;
mod shim;

pub(crate) use script::Script;
#[cfg(test)]
pub(crate) use script::define;
