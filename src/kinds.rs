//! The names of tensor types in fingerprints. Users store these texts, so they are ours and not tch's.

use tch::Kind;

pub(crate) fn name(kind: Kind) -> &'static str {
    match kind {
        Kind::Uint8 => "Uint8",
        Kind::Int8 => "Int8",
        Kind::Int16 => "Int16",
        Kind::Int => "Int",
        Kind::Int64 => "Int64",
        Kind::Half => "Half",
        Kind::Float => "Float",
        Kind::Double => "Double",
        Kind::Bool => "Bool",
        Kind::BFloat16 => "BFloat16",
        // No batch can hold any other.
        _ => "other",
    }
}
