//! Writing files so that none is left half written, and none replaces an input.

pub(super) mod atomic;
pub(super) mod destination;
pub(super) mod guard;
pub(super) mod turn;
