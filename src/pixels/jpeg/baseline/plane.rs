//! One component of an image while it is decoded.

/// The samples of one component, over the MCUs that are kept.
#[derive(Default)]
pub(super) struct Plane {
    pub samples: Vec<u8>,
    pub stride: usize,
    /// The samples that a block gives along each side.
    pub side: usize,
}
