//! One component of an image while it is decoded.

use super::huffman::Block;

/// The samples of one component, over the MCUs that are kept.
#[derive(Default)]
pub(super) struct Plane {
    pub samples: Vec<u8>,
    pub stride: usize,
    /// The samples that a block gives along each side.
    pub side: usize,
    /// One row of MCUs, all zero between uses.
    pub blocks: Vec<Block>,
    /// The blocks in a row of them, which is even.
    pub across: usize,
}
