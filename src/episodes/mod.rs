//! N-way K-shot episodes over any labelled [`ImageSet`](crate::images::ImageSet).
//!
//! A sample is one episode: N distinct classes, labelled 0 to N - 1 in the order drawn, with K
//! support and Q query images of each, all distinct.
//!
//! ```
//! use tch_feed::episodes::EpisodeReader;
//! use tch_feed::images::ImageSet;
//! # let folder = tempfile::tempdir()?;
//! # for i in 0..24 {
//! #     tch_feed::pixels::Picture::from_fn(9, 9, |_, _| [i; 3]).save(folder.path().join(format!("{}/{i}.png", i % 6)))?;
//! # }
//!
//! let reader = EpisodeReader::train(ImageSet::folder(&folder)?, 84).ways(5).shots(1).queries(3);
//! let loader = reader.loader().batch_size(2).build()?;
//! for batch in loader.endless().take(3) {
//!     let batch = batch?;
//!     assert_eq!(batch.support.size(), [2, 5, 1, 3, 84, 84]);
//!     assert_eq!(batch.query_labels.size(), [2, 5, 3]);
//! }
//! # anyhow::Ok(())
//! ```

mod bank;
mod batch;
mod classes;
mod reader;
mod sampler;

pub use batch::EpisodeBatch;
pub(crate) use classes::{Unreadable, check_classes, check_counts, readable};
pub use reader::EpisodeReader;
