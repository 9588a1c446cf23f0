//! The pages that have blocks of Rust, so that `cargo test --doc` compiles them.

#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/augmentation.md")]
struct Augmentation;

#[doc = include_str!("../docs/bands.md")]
struct Bands;

#[doc = include_str!("../docs/caches.md")]
struct Caches;

#[cfg(feature = "slides")]
#[doc = include_str!("../docs/cohorts.md")]
struct Cohorts;

#[doc = include_str!("../docs/columns.md")]
struct Columns;

#[doc = include_str!("../docs/containers.md")]
struct Containers;

#[doc = include_str!("../docs/detection.md")]
struct Detection;

#[doc = include_str!("../docs/episodes.md")]
struct Episodes;

#[doc = include_str!("../docs/errors.md")]
struct Errors;

#[doc = include_str!("../docs/images.md")]
struct Images;

#[doc = include_str!("../docs/loader.md")]
struct Loader;

#[doc = include_str!("../docs/mixtures.md")]
struct Mixtures;

#[doc = include_str!("../docs/omniglot.md")]
struct Omniglot;

#[doc = include_str!("../docs/provider.md")]
struct Provider;

#[cfg(feature = "collectives")]
#[doc = include_str!("../docs/ranks.md")]
struct Ranks;

#[doc = include_str!("../docs/reproducibility.md")]
struct Reproducibility;

#[cfg(feature = "slides")]
#[doc = include_str!("../docs/slides.md")]
struct Slides;

#[doc = include_str!("../docs/stores.md")]
struct Stores;

#[doc = include_str!("../docs/tables.md")]
struct Tables;

#[doc = include_str!("../docs/targets.md")]
struct Targets;

#[doc = include_str!("../docs/training.md")]
struct Training;

#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;

#[doc = include_str!("../docs/validation.md")]
struct Validation;
