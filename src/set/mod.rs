//! A set is a source of images plus named columns. This room knows no file format.

pub(crate) mod array;
pub(crate) mod blocks;
pub(crate) mod boxes;
pub(crate) mod doubts;
pub(crate) mod drawn_on;
pub(crate) mod images;
pub(crate) mod own;
pub(crate) mod paired_masks;
pub(crate) mod refusals;
pub(crate) mod store;
pub(crate) mod targets;
pub(crate) mod vectors;

pub use images::ImageSet;
