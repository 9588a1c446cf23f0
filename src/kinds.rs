//! Tensor types.

use tch::Kind;

pub(crate) fn is_integer(kind: Kind) -> bool {
    matches!(kind, Kind::Uint8 | Kind::Int8 | Kind::Int16 | Kind::Int | Kind::Int64)
}

/// Its name in fingerprints. Users store these texts, so they are ours and not tch's.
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
