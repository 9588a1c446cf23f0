//! A data loader for [tch](https://docs.rs/tch): its readers hand out batches of tensors that are
//! already on the device.
//!
//! ```no_run
//! use tch_feed::images::{ImageReader, ImageSet};
//! use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
//! use tch_feed::{Device, eval};
//!
//! let device = Device::cuda_if_available();
//! let set = ImageSet::folder("data/train")?;
//! let held_out = ImageSet::folder("data/val")?;
//! let store = nn::VarStore::new(device);
//! let net = tch_feed::tch::vision::resnet::resnet18(&store.root(), set.class_count() as i64);
//! let mut optimizer = nn::Adam::default().build(&store, 1e-3)?;
//!
//! let train = ImageReader::train(set, 224).loader().batch_size(64).seed(7).device(device).build()?;
//! let validation = ImageReader::eval(held_out, 224).loader().device(device).build()?;
//! for epoch in 0..10 {
//!     for batch in train.epoch(epoch) {
//!         let batch = batch?;
//!         optimizer.backward_step(&net.forward_t(&batch.images, true).cross_entropy_for_logits(&batch.labels));
//!     }
//!     println!("{}", eval::classify(&validation, |images| Ok(net.forward_t(images, false)))?);
//! }
//! # anyhow::Ok(())
//! ```
//!
//! Every reader works in the same three steps. A *set* lists the data, a *reader* says what a sample
//! looks like, and its `loader()` gives the [`LoaderBuilder`] that all readers share.
//!
//! | data | reader |
//! |---|---|
//! | images in folders, lists, tar, zip, Parquet, arrays and object stores | [`ImageReader`](images::ImageReader), on a set from a [`Listing`](images::Listing) |
//! | the same with [masks](images::Masks), [boxes](images::Listing::boxes), [depth](images::TargetImages), [captions](images::Listing::text) or [many bands](pixels::Bands) | the same |
#![cfg_attr(feature = "slides", doc = "| patches of whole slides | [`SlideReader`](slides::SlideReader) |")]
#![cfg_attr(feature = "slides", doc = "| bags of a slide's features | [`BagReader`](bags::BagReader) |")]
#![cfg_attr(
    not(feature = "slides"),
    doc = "| patches of whole slides, and bags | `SlideReader` and `BagReader`, with the feature `slides` |"
)]
//! | N-way K-shot episodes | [`EpisodeReader`](episodes::EpisodeReader) |
//! | Omniglot sequences | [`OmniglotReader`](omniglot::OmniglotReader) |
//! | rows of JSON Lines, CSV and Parquet | [`Table`](provider::Table) |
//! | libsvm text | [`Libsvm`](provider::Libsvm) |
//! | sequences and sparse features in files of your own | [`ProviderReader`](provider::ProviderReader) |
//! | any other samples that can be read by index | [`DatasetReader`](dataset::DatasetReader) |
//!
//! [`pixels`] has the settings that the image readers share, [`eval`] the validation loop, [`training`]
//! checkpoints, and [`distributed`] the launchers. The manual, with a tutorial, is in the crate's folder `docs`.
//!
//! # Four laws
//!
//! 1. **A batch is a function of the data, settings, seed, epoch and step.** Threads, prefetching,
//!    timing and caches never change it.
//! 2. **Workers touch bytes, never tensors.** Each writes straight into its slice of the batch.
//! 3. **A batch belongs to whoever received it.** The loader never writes to it again.
//! 4. **Nothing is silent.** There is no fall-back from CUDA to the CPU, no uncounted skip, no dropped
//!    tail in evaluation, and no panic that looks like the end of an epoch. Warnings go to the
//!    [`log`](https://docs.rs/log) crate's logger, or to standard error if there is none.
//!
//! # Linking
//!
//! Set `LIBTORCH`, and give your crate this `build.rs`, so that its programs find libtorch:
//!
//! ```no_run
//! fn main() {
//!     println!("cargo::rustc-link-arg={}", std::env::var("DEP_TCH_FEED_LINK_ARG").unwrap());
//! }
//! ```

#![deny(missing_docs)]
#![warn(clippy::undocumented_unsafe_blocks)]
#![allow(clippy::needless_doctest_main)]

#[cfg(feature = "slides")]
pub mod bags;
mod cache;
mod cancel;
mod cure;
pub mod dataset;
mod device;
pub mod distributed;
pub mod episodes;
mod error;
pub mod eval;
#[cfg(feature = "hdf5")]
pub mod features;
mod ffi;
pub mod images;
mod kinds;
mod listing;
mod loader;
mod logging;
mod memory;
mod model;
pub mod omniglot;
mod order;
mod packer;
mod parallel;
pub mod pixels;
mod printable;
mod progress;
pub mod provider;
mod random;
mod render;
mod set;
#[cfg(feature = "slides")]
pub mod slides;
mod stats;
mod storage;
mod sync;
mod table;
#[cfg(test)]
mod tests;
pub mod training;

pub use cache::KeptCache;
pub use cure::{Cure, Setting, Wording, set_wording};
pub use device::{TORCH_VERSION, cuda_devices};
pub use error::{Error, ErrorKind, Result};
pub use loader::{Batches, Loader, LoaderBuilder, OnError};
pub use model::register_buffers;
pub use order::{Phase, Position, Shard, Shuffle, Split};
pub use printable::printable;
pub use random::Rng;
pub use stats::{Skip, SlideStats, Stats};
pub use storage::{Destination, remove_partial_files, write_atomically};
pub use tch::{self, Device};
// These appear in signatures, so a program must be able to name the very versions that are used here.
pub use {anyhow, image, rand};

// The tests' fixtures are shared with the integration tests, which know the crate by this name.
#[cfg(test)]
extern crate self as tch_feed;

#[cfg(doctest)]
#[path = "../docs/blocks.rs"]
mod manual;
