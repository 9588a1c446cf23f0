//! Counts and times that say whether the loader is the bottleneck.

use std::fmt;
use std::path::PathBuf;

use std::time::Duration;

use crate::error::Error;

/// What a loader has done since it was built. Printing it gives a summary.
///
/// ```no_run
/// # let loader: tch_feed::Loader<tch_feed::images::ImageBatch> = todo!();
/// let stats = loader.stats();
/// println!("waited for data {:.0}% of the time", 100.0 * stats.waiting_share());
/// for skip in &stats.skips {
///     println!("skipped {}", skip.message);
/// }
/// for slide in &stats.slides {
///     println!("{}: {} patches came through OpenSlide", slide.path.display(), slide.openslide);
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The samples delivered.
    pub samples: u64,
    /// The batches delivered.
    pub batches: u64,
    /// The time spent iterating, your work between batches included.
    pub elapsed: Duration,
    /// The part of [`elapsed`](Self::elapsed) that you spent waiting for a batch.
    pub waited: Duration,
    /// The time spent choosing samples and getting buffers. For the provider this includes waiting
    /// for its generators.
    pub plan: Duration,
    /// The time spent reading, decoding and augmenting, summed over the workers.
    pub fill: Duration,
    /// The host's time spent on upload and the last tensor operations.
    pub finish: Duration,
    /// The look-ups that a cache answered: images, tiles or files, depending on the reader.
    pub cache_hits: u64,
    /// The look-ups that it could not answer.
    pub cache_misses: u64,
    /// The bytes that the caches hold now.
    pub cache_bytes: usize,
    /// How many times a sample was skipped.
    pub skipped: u64,
    /// The first 10,000 different samples that were skipped.
    pub skips: Vec<Skip>,
    /// For the slide reader, how each slide was read.
    pub slides: Vec<SlideStats>,
}

/// A sample that the loader passed over, and why.
///
/// See the [example of `Stats`](crate::Stats).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Skip {
    /// The sample's file, if it has one.
    pub path: Option<PathBuf>,
    /// The sample's id, as in [`Error::sample`].
    pub sample: Option<u64>,
    /// The whole text of the error.
    pub message: String,
}

impl Skip {
    pub(crate) fn new(error: &Error) -> Self {
        Self { path: error.path().map(Into::into), sample: error.sample(), message: error.to_string() }
    }
}

/// Which path served the patches of one slide. Prefetched patches count.
///
/// See the [example of `Stats`](crate::Stats).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlideStats {
    /// The slide's file.
    pub path: PathBuf,
    /// The patches decoded straight from the slide's tiles.
    pub direct: u64,
    /// The patches read through OpenSlide.
    pub openslide: u64,
}

impl Stats {
    /// Samples delivered for each second of iterating.
    pub fn samples_per_second(&self) -> f64 {
        self.samples as f64 / self.elapsed.as_secs_f64().max(1e-9)
    }

    /// The share of the time that you waited for data, from 0 to 1. Near 0, a faster loader would
    /// gain you nothing.
    pub fn waiting_share(&self) -> f64 {
        self.waited.as_secs_f64() / self.elapsed.as_secs_f64().max(1e-9)
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "samples  {} in {} batches, {:.0} a second",
            self.samples,
            self.batches,
            self.samples_per_second()
        )?;
        writeln!(
            f,
            "waited   {:.2?} of {:.2?} ({:.0}%)",
            self.waited,
            self.elapsed,
            100.0 * self.waiting_share()
        )?;
        writeln!(
            f,
            "stages   plan {:.2?}, fill {:.2?} over all workers, finish {:.2?}",
            self.plan, self.fill, self.finish
        )?;
        writeln!(
            f,
            "cache    {} hits, {} misses, {} MiB",
            self.cache_hits,
            self.cache_misses,
            self.cache_bytes >> 20
        )?;
        if !self.slides.is_empty() {
            let direct: u64 = self.slides.iter().map(|slide| slide.direct).sum();
            let openslide: u64 = self.slides.iter().map(|slide| slide.openslide).sum();
            writeln!(f, "patches  {direct} direct, {openslide} through OpenSlide")?;
        }
        write!(f, "skipped  {}", self.skipped)
    }
}
