//! Your own data, with everything that the built-in readers get.
//!
//! Implement [`Dataset`], or wrap tensors that are already in memory in [`Tensors`]. A field has a
//! fixed shape, or is [ragged](Field::ragged). For images see
//! [`ImageSet::from_bytes`](crate::images::ImageSet::from_bytes), and for data that cannot be read by
//! index, [`provider`](crate::provider).
//!
//! ```
//! use tch_feed::dataset::{Dataset, DatasetReader, Field, Row};
//! use tch_feed::Rng;
//!
//! struct NoisySquares;
//!
//! impl Dataset for NoisySquares {
//!     fn len(&self) -> usize {
//!         100
//!     }
//!
//!     fn fields(&self) -> Vec<Field> {
//!         vec![Field::new::<f32>("x", &[1]), Field::new::<f32>("y", &[])]
//!     }
//!
//!     fn read(&self, index: usize, rng: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
//!         let x = index as f32 / 100.0;
//!         row.set("x", &[x])?;
//!         row.set("y", &[x * x + 0.01 * rng.normal() as f32])?;
//!         Ok(())
//!     }
//! }
//!
//! let loader = DatasetReader::train(NoisySquares).loader().batch_size(25).build()?;
//! for batch in loader.epoch(0) {
//!     assert_eq!(batch?["x"].size(), [25, 1]);
//! }
//! # anyhow::Ok(())
//! ```

mod batch;
mod reader;
mod row;
mod samples;
mod subset;
mod tensors;

pub use batch::DatasetBatch;
pub use reader::DatasetReader;
pub use row::Row;
pub use samples::Dataset;
pub use subset::Subset;
pub use tensors::Tensors;

pub use crate::loader::{Element, Field};
