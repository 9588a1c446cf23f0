//! The settings that every reader shares.

use std::path::Path;
use std::sync::{Arc, Mutex};

use tch::Device;

use super::engine::Engine;
use super::epochs::{Epochs, Sampling};
use super::handle::{Assemble, Loader};
use super::indexed::Indexed;
use super::schedule::Schedule;
use super::settings::{OnError, Settings};
use super::workers::WorkerThreads;
use crate::cure::{Setting, message};
use crate::device::{self, Buffers, Uploader};
use crate::error::{Error, Result, require};
use crate::order::{Fingerprint, Phase, Shard, Shuffle};
use crate::random::Rng;
use crate::storage;
use crate::sync::lock;

/// Gives the schedule, and the function that makes a batch of its finished tensors.
pub(crate) type Open<B> =
    Box<dyn FnOnce(&Settings, Option<Sampling>) -> Result<(Arc<dyn Schedule>, Assemble<B>)> + Send>;

/// The settings that every reader shares. Get one from a reader's `loader()`.
///
/// Nothing is checked or read until [`build`](Self::build).
///
/// ```no_run
/// use tch_feed::images::{ImageReader, ImageSet};
/// use tch_feed::pixels::Geometry;
/// use tch_feed::{Device, OnError, Phase, Shard, Shuffle};
///
/// let reader = ImageReader::new(ImageSet::folder("photos")?, Phase::Train, Geometry::random_resized_crop(224));
/// let loader = reader
///     .loader()
///     .batch_size(64)
///     .seed(7)
///     .shuffle_by(Shuffle::Global)
///     .shard(Shard::new(0, 8)?)
///     .on_error(OnError::Skip)
///     .device(Device::cuda_if_available())
///     .build()?;
/// for batch in loader.epoch(0) {
///     println!("{:?}", batch?.images.size());
/// }
/// # anyhow::Ok(())
/// ```
#[must_use]
pub struct LoaderBuilder<B> {
    open: Open<B>,
    settings: Settings,
    sampling: Option<Sampling>,
    threads: Option<usize>,
    is_mapped: bool,
}

impl<B: 'static> LoaderBuilder<B> {
    pub(crate) fn new(phase: Phase, open: Open<B>) -> Self {
        Self { open, settings: Settings::new(phase), sampling: None, threads: None, is_mapped: false }
    }

    pub(crate) fn indexed<D: Indexed<Batch = B>>(
        phase: Phase,
        open: impl FnOnce(&Settings) -> Result<D> + Send + 'static,
    ) -> Self {
        let open: Open<B> = Box::new(|settings, sampling| {
            let data = Arc::new(open(settings)?);
            let epochs = Epochs::new(data.clone(), sampling, settings)?;
            Ok((Arc::new(epochs), Box::new(move |tensors, _, _| Ok(data.batch(tensors)))))
        });
        Self::new(phase, open)
    }

    /// Runs the device's `finish` code on the CPU too.
    #[cfg(test)]
    pub(crate) fn unfused(mut self) -> Self {
        self.settings.fused = false;
        self
    }

    #[cfg(feature = "slides")]
    pub(crate) fn skips_errors(&self) -> bool {
        self.settings.on_error == OnError::Skip
    }

    /// The samples in a batch, on each rank. The default is 32.
    pub fn batch_size(mut self, samples: usize) -> Self {
        self.settings.batch_size = samples;
        self
    }

    /// Decides the order and every random draw. The default is 0. Give all ranks the same seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Where batches are delivered. The default is the CPU. CUDA never falls back to the CPU:
    /// `build` fails and says why.
    pub fn device(mut self, device: Device) -> Self {
        self.settings.device = device;
        self
    }

    /// Whether each epoch has a new random order. The default is yes in training only.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.settings.shuffle = shuffle;
        self
    }

    /// Shuffles, in this way. The default is [`Shuffle::Global`], except for Parquet files of over 512 MiB.
    pub fn shuffle_by(mut self, shuffle: Shuffle) -> Self {
        self.settings.shuffle_by = Some(shuffle);
        self.shuffle(true)
    }

    /// Draws each sample with a probability proportional to its weight, with replacement, instead
    /// of shuffling. An epoch keeps its length. For training only.
    pub fn weighted(mut self, weights: impl IntoIterator<Item = f64>) -> Self {
        self.sampling = Some(Sampling::Weighted(weights.into_iter().collect()));
        self
    }

    /// [`weighted`](Self::weighted), so that every class comes equally often.
    pub fn balanced(mut self) -> Self {
        self.sampling = Some(Sampling::Balanced);
        self
    }

    /// Repeated augmentation: each sample of the order takes so many positions in a row, with new draws in
    /// each, so ranks share its copies. An epoch keeps its length, and so holds fewer different samples. The
    /// default is 1, and DeiT uses 3. For shuffled training only.
    pub fn repeats(mut self, times: usize) -> Self {
        self.settings.repeats = times;
        self
    }

    /// Whether training drops a short last batch. The default is to keep it, except for slides.
    /// Evaluation refuses to drop it.
    pub fn drop_last(mut self, drop: bool) -> Self {
        self.settings.drop_last = drop;
        self
    }

    /// Takes one rank's share of each epoch. Training leaves out up to `world - 1` samples so that
    /// all ranks take the same steps. Evaluation neither pads nor drops.
    pub fn shard(mut self, shard: Shard) -> Self {
        self.settings.shard = shard;
        self
    }

    /// What to do with a sample that cannot be read. The default is [`OnError::Fail`].
    pub fn on_error(mut self, policy: OnError) -> Self {
        self.settings.on_error = policy;
        self
    }

    /// Ends the epoch with an error once more than this many samples were skipped in it, on this
    /// rank, or for a provider on all ranks. The default is 1,000.
    pub fn max_skips(mut self, samples: usize) -> Self {
        self.settings.max_skips = samples;
        self
    }

    /// The memory that the reader's caches may take together, where 0 turns them off. The default
    /// is 256 MiB for slides and 0 for the rest. It never changes the batches.
    ///
    /// For images and episodes, the loaders of one machine that read the same path share one cache, and their budgets
    /// add up. It holds pixels if all fit, and else a JPEG's coefficients, which take about twice the file.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.settings.cache_bytes = bytes;
        self
    }

    /// Keeps the cache of images or episodes on the disk, so that later runs start with it. Its budget is still
    /// [`cache_bytes`](Self::cache_bytes), which may then be more than the memory. See [`KeptCache`](crate::KeptCache).
    pub fn keep_cache(mut self, keep: bool) -> Self {
        self.settings.keeps_cache = keep;
        self
    }

    /// Where [`keep_cache`](Self::keep_cache) keeps it. The default is the folder that the set's listing was given, or
    /// else `tch-feed` in `$XDG_CACHE_HOME` or `~/.cache`.
    pub fn cache_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.settings.cache_folder = Some(folder.as_ref().into());
        self
    }

    /// Refuses a batch whose host buffers would be larger. The default is 4 GiB.
    pub fn max_batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_batch_bytes = bytes;
        self
    }

    /// The number of workers, up to 1,024. The default is one for each core, or under torchrun or srun
    /// for each of this rank's share of them. Use more for a [`Dataset`](crate::dataset::Dataset) that
    /// waits. It never changes the batches.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The memory for images and tiles that are read and not yet decoded, where 0 leaves all reading
    /// to the workers. The default is 256 MiB. Reading ahead starts by itself when storage is slow,
    /// and never changes the batches.
    pub fn fetch_bytes(mut self, bytes: usize) -> Self {
        self.settings.fetch.bytes = bytes;
        self
    }

    /// The most reads that are made ahead of the workers at once, up to 1,024. More hides a longer
    /// delay, and fewer spares a disk that seeks. The default is 256. It never changes the batches.
    pub fn fetch_threads(mut self, threads: usize) -> Self {
        self.settings.fetch.threads = threads;
        self
    }

    /// Works at most this many batches ahead of you. More evens out slow samples and costs one batch
    /// of memory each. The default is 3, or as many as keep every worker busy: it grows when you wait
    /// for a slow sample, within [`prefetch_bytes`](Self::prefetch_bytes), and shrinks again. A number
    /// that you set never grows. It never changes the batches.
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.settings.prefetch = Some(batches);
        self
    }

    /// Bounds [`prefetch`](Self::prefetch) by the bytes of its host buffers too, though one batch is
    /// always allowed. The default is 2 GiB. It never changes the batches.
    pub fn prefetch_bytes(mut self, bytes: usize) -> Self {
        self.settings.prefetch_bytes = bytes;
        self
    }

    /// Whether prefetching runs on into the next epoch, so that its first batch is ready when you
    /// ask. The default is yes in training, except for the provider. Turn it off if your data
    /// changes between epochs.
    pub fn overlap_epochs(mut self, overlap: bool) -> Self {
        self.settings.overlap_epochs = overlap;
        self
    }

    /// Passes each finished batch through `hook`, with a generator derived from the batch's
    /// position. It runs on your thread and your CUDA stream, so it may use any tensor of yours.
    pub fn map<C: 'static>(
        self,
        hook: impl FnMut(B, &mut Rng) -> anyhow::Result<C> + Send + 'static,
    ) -> LoaderBuilder<C> {
        let Self { open, settings, sampling, threads, .. } = self;
        let hook = Mutex::new(hook);
        let open: Open<C> = Box::new(|settings, sampling| {
            let (schedule, assemble) = open(settings, sampling)?;
            Ok((
                schedule,
                Box::new(move |tensors, size, rng| {
                    let batch = assemble(tensors, size, rng)?;
                    lock(&hook)(batch, rng).map_err(Error::callback)
                }),
            ))
        });
        LoaderBuilder { open, settings, sampling, threads, is_mapped: true }
    }

    /// Checks the settings against the data and the device, and starts the workers.
    pub fn build(self) -> Result<Loader<B>> {
        let mut settings = self.settings;
        let Settings { phase, batch_size, fetch, prefetch, drop_last, repeats, device, .. } = settings;
        require!(
            (1..=1 << 40).contains(&batch_size),
            "the batch size is {batch_size}, but must be from 1 to 2^40"
        );
        require!(fetch.threads <= 1024, "{} fetching threads are over the limit of 1024", fetch.threads);
        require!(prefetch != Some(0), "prefetch is 0, but must be at least 1");
        require!(
            !drop_last || phase == Phase::Train,
            "evaluation keeps every sample, so it cannot drop the last batch"
        );
        require!(repeats > 0, "the number of repeats is 0, but must be at least 1");
        require!(
            !settings.keeps_cache || settings.cache_bytes > 0,
            message!("{} needs a budget; give one with {}", Setting::KeepCache, Setting::CacheBytes)
        );
        settings.cache_folder.as_deref().map_or(Ok(()), storage::require_local_output)?;
        device::check(device)?;
        let threads = WorkerThreads::start(self.threads)?;
        settings.workers = threads.workers.clone();
        settings.fused &= !device.is_cuda();
        let (schedule, assemble) = (self.open)(&settings, self.sampling)?;
        require!(
            !settings.keeps_cache || schedule.reader().can_keep_cache(),
            message!("{} is only for images and episodes", Setting::KeepCache)
        );
        let mut fingerprint = Fingerprint::default();
        fingerprint.set("phase", if phase == Phase::Train { "train" } else { "eval" });
        schedule.fingerprint(&mut fingerprint);
        let engine = Engine {
            schedule,
            buffers: Buffers::new(device),
            uploader: Uploader::new(device)?,
            clock: Arc::default(),
            settings,
        };
        Ok(Loader {
            ledger: Mutex::default(),
            _workers: threads,
            engine: Arc::new(engine),
            assemble,
            fingerprint,
            is_mapped: self.is_mapped,
        })
    }
}
