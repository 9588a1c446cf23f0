//! Images with classes, values, masks or boxes, from class folders, list files, tensors or a source of your own.
//! [`Listing`] reads tar, zip, Parquet and array files too, on the disk or in an object store.
//!
//! ```
//! use tch_feed::images::{ImageReader, ImageSet};
//! # let folder = tempfile::tempdir()?;
//! # for name in ["cat/1.png", "cat/2.png", "dog/1.png"] {
//! #     tch_feed::pixels::Picture::from_fn(80, 60, |x, y| [x as u8, y as u8, 0]).save(folder.path().join(name))?;
//! # }
//!
//! let set = ImageSet::folder(&folder)?;
//! assert_eq!(set.classes(), ["cat", "dog"]);
//! let loader = ImageReader::train(set, 32).loader().batch_size(3).seed(7).build()?;
//! for batch in loader.epoch(0) {
//!     assert_eq!(batch?.images.size(), [3, 3, 32, 32]);
//! }
//! # anyhow::Ok(())
//! ```

mod array;
mod batch;
mod blocks;
mod boxes;
mod by_name;
mod cache;
mod coco;
mod coco_json;
mod constructors;
mod containers;
mod conventions;
mod deep;
mod doubts;
mod drawn_on;
mod folder;
mod followers;
mod layout;
mod list;
mod listing;
mod masks;
mod measure;
pub(crate) mod mix;
pub(crate) mod overlay;
mod own;
mod paired_masks;
pub(crate) mod pipeline;
pub(crate) mod pixel_fields;
mod reader;
mod refusals;
mod rows;
mod samples;
mod set;
mod siblings;
mod split_column;
mod split_names;
mod splits;
mod store;
mod targets;
mod vector_table;
mod vectors;
mod whereabouts;

pub use batch::ImageBatch;
pub use boxes::Boxes;
pub use containers::{Pack, Packed};
pub use drawn_on::DrawnOn;
pub use listing::{Indexes, Listing};
pub use masks::Masks;
pub use mix::Mix;
pub use reader::ImageReader;
pub use set::ImageSet;

pub(crate) use store::EXTENSIONS;

pub use crate::table::Targets;
