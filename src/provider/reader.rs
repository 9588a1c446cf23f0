//! The provider's settings, and the bridge from a user's generator to chunks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tch::Kind;

use super::buffer::{SlotBuffer, Spec};
use super::chunk::{ChunkBuilder, Opener, Piece, Pieces, Weight};
use super::layout::Layout;
use super::rules::Rules;
use super::setup::{Provider, deal};
use super::{ProviderBatch, Schema};
use crate::cancel::Cancel;
use crate::cure::{Setting, message};
use crate::error::{Error, Result, catch_panic, require};
use crate::loader::{LoaderBuilder, Open, Settings};
use crate::logging::warning;
use crate::order::{Phase, Shard};
use crate::storage::TextFile;
use crate::table::{self, Table};

/// The paths in a file with one on each line. Relative ones start at the list's folder.
pub fn read_file_list(list: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let list = list.as_ref();
    let mut table = Table::headerless(&TextFile::on_disk(list), None, 1)?;
    let mut paths = Vec::new();
    while let Some(row) = table.next()? {
        row.require_no_url(row.text(0)?)?;
        let path = list.with_file_name("").join(&*table::path_text(row.text(0)?));
        std::fs::metadata(&path).map_err(|e| row.error(format!("{}: {e}", path.display())))?;
        paths.push(path);
    }
    Ok(paths)
}

type Measure<T> = Arc<dyn Fn(&T) -> usize + Send + Sync>;

type MakeOpener<T> = Box<dyn FnOnce(Arc<Scales<T>>) -> Opener + Send>;

/// How a sample is weighed.
pub(super) struct Scales<T> {
    pub cost: Option<Measure<T>>,
    pub length: Option<Measure<T>>,
}

impl<T> Scales<T> {
    pub(super) fn weigh(&self, sample: &T) -> Weight {
        let measure = |measure: &Option<Measure<T>>| measure.as_ref().map_or(1, |measure| measure(sample));
        Weight { cost: measure(&self.cost), length: measure(&self.length) }
    }
}

/// Turns files into batches through a generator.
///
/// The loader's `batch_size` is in cost units, as are the pool's sizes. Its `cache_bytes` keeps the
/// first whole pass if that fits, and later passes then call no generator.
///
/// See the [example of the module](crate::provider).
#[must_use]
pub struct ProviderReader<S: Schema> {
    /// Each with its size.
    pub(super) files: Vec<(PathBuf, usize)>,
    phase: Phase,
    specs: Vec<Spec>,
    opener: MakeOpener<S::Sample>,
    scales: Scales<S::Sample>,
    pub(super) variant: String,
    pub(super) labels: Option<usize>,
    layout: Layout,
    /// What bounds the pool until a size is given.
    pub(super) most_numbers: Option<usize>,
    pool_size: usize,
    min_pool_size: usize,
    overshoot: bool,
    window: Option<usize>,
    steps: Option<usize>,
    divides_files: bool,
    kind: Kind,
}

pub(super) fn paths(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    files.into_iter().map(|file| file.as_ref().to_owned()).collect()
}

impl<S: Schema> ProviderReader<S> {
    /// `generate` opens one file and gives its samples. It runs on the workers, for several files at
    /// once, and must give the same samples each time.
    pub fn new<I>(
        files: impl IntoIterator<Item = impl AsRef<Path>>,
        phase: Phase,
        slots: S,
        generate: impl Fn(&Path) -> anyhow::Result<I> + Send + Sync + 'static,
    ) -> Self
    where
        I: IntoIterator<Item = anyhow::Result<S::Sample>, IntoIter: Send + 'static>,
    {
        let slots = Arc::new(slots);
        Self::with_opener(paths(files), phase, slots.specs(), |scales| {
            Arc::new(move |path, _| {
                let samples = generate(path).map_err(Error::callback)?.into_iter();
                Ok(Box::new(Generated { samples, slots: slots.clone(), scales: scales.clone() }))
            })
        })
    }

    /// [`new`](Self::new) for training, which shuffles.
    pub fn train<I>(
        files: impl IntoIterator<Item = impl AsRef<Path>>,
        slots: S,
        generate: impl Fn(&Path) -> anyhow::Result<I> + Send + Sync + 'static,
    ) -> Self
    where
        I: IntoIterator<Item = anyhow::Result<S::Sample>, IntoIter: Send + 'static>,
    {
        Self::new(files, Phase::Train, slots, generate)
    }

    /// [`new`](Self::new) for evaluation, which keeps the order of files and samples.
    pub fn eval<I>(
        files: impl IntoIterator<Item = impl AsRef<Path>>,
        slots: S,
        generate: impl Fn(&Path) -> anyhow::Result<I> + Send + Sync + 'static,
    ) -> Self
    where
        I: IntoIterator<Item = anyhow::Result<S::Sample>, IntoIter: Send + 'static>,
    {
        Self::new(files, Phase::Eval, slots, generate)
    }

    /// First runs `init` on the files and the phase, with any arguments that it captures. It returns
    /// the slots and a state such as a vocabulary, which goes to the generator and back to you.
    pub fn with_init<T: Send + Sync + 'static, I>(
        files: impl IntoIterator<Item = impl AsRef<Path>>,
        phase: Phase,
        init: impl FnOnce(&[PathBuf], Phase) -> anyhow::Result<(S, T)>,
        generate: impl Fn(&Path, Arc<T>) -> anyhow::Result<I> + Send + Sync + 'static,
    ) -> Result<(Self, Arc<T>)>
    where
        I: IntoIterator<Item = anyhow::Result<S::Sample>, IntoIter: Send + 'static>,
    {
        let files = paths(files);
        let (slots, state) = init(&files, phase).map_err(Error::callback)?;
        let state = Arc::new(state);
        let shared = state.clone();
        Ok((Self::new(files, phase, slots, move |path| generate(path, shared.clone())), state))
    }

    pub(super) fn with_opener(
        files: Vec<PathBuf>,
        phase: Phase,
        specs: Vec<Spec>,
        opener: impl FnOnce(Arc<Scales<S::Sample>>) -> Opener + Send + 'static,
    ) -> Self {
        // Whether a path has to exist is for the generator to say.
        let size_of = |path: &Path| path.metadata().map_or(0, |metadata| metadata.len() as usize);
        Self {
            files: files.into_iter().map(|path| (path.clone(), size_of(&path))).collect(),
            layout: Layout::Concatenated,
            most_numbers: None,
            phase,
            specs,
            opener: Box::new(opener),
            scales: Scales { cost: None, length: None },
            variant: String::new(),
            labels: None,
            pool_size: usize::MAX,
            min_pool_size: usize::MAX,
            overshoot: true,
            window: None,
            steps: None,
            divides_files: false,
            kind: Kind::Float,
        }
    }

    /// What a sample counts for, such as its tokens. The default is 1.
    pub fn cost(mut self, cost: impl Fn(&S::Sample) -> usize + Send + Sync + 'static) -> Self {
        self.scales.cost = Some(Arc::new(cost));
        self
    }

    /// The most that the shuffling pool holds, give or take one sample, though never less than a
    /// batch. The default is no limit, which shuffles the whole pass and holds it in memory. For a [`Table`](super::Table) it is about 128 MiB.
    ///
    /// A bounded pool takes under twice its samples' memory.
    pub fn pool_size(mut self, cost: usize) -> Self {
        self.pool_size = cost;
        self.most_numbers = None;
        self
    }

    /// How full the pool must be before a batch is drawn from it. The default is
    /// [`pool_size`](Self::pool_size).
    pub fn min_pool_size(mut self, cost: usize) -> Self {
        self.min_pool_size = cost;
        self
    }

    /// Whether the sample that takes a batch past its size stays in it (the default), or opens the
    /// next. A sample that is dearer than a whole batch then comes alone.
    pub fn overshoot(mut self, allow: bool) -> Self {
        self.overshoot = allow;
        self
    }

    /// Keeps each batch's samples times its longest sequence within this many places, which is the size of a
    /// [`padded`](super::SlotBatch::padded) slot. It stands in for the loader's `batch_size`. A sample's cost is then its
    /// length, and one that is longer than the budget is a bad sample.
    pub fn padded_budget(mut self, places: usize) -> Self {
        self.layout = Layout::Padded(places);
        self
    }

    /// Plans the samples side by side into rows of this length, for [`packed`](super::SlotBatch::packed). The loader's
    /// `batch_size` counts rows. A sample's cost is then the length of its longest sequence, and one that is longer than
    /// a row is a bad sample. None is cut, and their order changes in evaluation too.
    pub fn pack(mut self, length: usize) -> Self {
        self.layout = Layout::Packed(length);
        self
    }

    /// Puts samples of similar length together, so that little padding is needed: `window` batches at
    /// a time are sorted by `length` and cut again. A larger window pads less and mixes less.
    pub fn batch_by_length(
        mut self,
        window: usize,
        length: impl Fn(&S::Sample) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.window = Some(window);
        self.scales.length = Some(Arc::new(length));
        self
    }

    /// Makes a training epoch exactly this many batches on each rank, going over the files again if
    /// they end first. Without it an epoch is one pass, cut to the same steps on all ranks.
    ///
    /// Each epoch starts the files from their beginnings, so give at least the steps of one pass.
    pub fn steps(mut self, batches: usize) -> Self {
        self.steps = Some(batches);
        self
    }

    /// Whether each rank reads only its own share of the files, dealt by size. By default all read every file, so that
    /// the batches do not depend on the world size. With this they do, and a run resumes on another only at an epoch's
    /// end. Training needs [`steps`](Self::steps), since no rank knows how many batches the others have.
    pub fn divide_files(mut self, divide: bool) -> Self {
        self.divides_files = divide;
        self
    }

    /// The type of dense and sparse values: `Float` (the default), `Half`, `BFloat16` or `Double`.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    /// Goes on to the settings that all readers share.
    pub fn loader(self) -> LoaderBuilder<ProviderBatch> {
        let phase = self.phase;
        let open: Open<_> = Box::new(|settings, sampling| {
            require!(sampling.is_none(), "a provider is a stream, so it cannot be sampled by weight");
            require!(settings.repeats == 1, "a provider is a stream, so it cannot repeat its samples");
            require!(settings.shuffle_by.is_none(), "a provider is a stream, so it shuffles within its pool");
            let provider = Arc::new(self.open(settings)?);
            let specs = provider.specs.clone();
            Ok((provider, Box::new(move |tensors, size, _| Ok(ProviderBatch::new(&specs, tensors, size)))))
        });
        LoaderBuilder::new(phase, open).overlap_epochs(false)
    }

    fn check_layout(&self, settings: &Settings) -> Result<()> {
        let Some((places, setting)) = self.layout.most_places() else { return Ok(()) };
        let depth = self.specs.iter().map(|spec| spec.depth).max();
        require!(places > 0, message!("{} must be at least 1", setting));
        require!(depth > Some(0), message!("{} is for sequences, and no slot is one", setting));
        if self.layout == Layout::Padded(places) {
            require!(
                !settings.drop_last,
                "under a padded budget any batch may be short, so drop_last has no meaning"
            );
            return Ok(());
        }
        require!(depth == Some(1), "sequences of sequences cannot be packed");
        require!(
            self.window.is_none(),
            "packing chooses samples by their lengths, so they cannot be batched by length too"
        );
        require!(
            places.saturating_mul(settings.batch_size).saturating_mul(size_of::<i64>())
                <= settings.max_batch_bytes,
            message!(
                "{} rows of {places} places are more than {} allows",
                settings.batch_size,
                Setting::MaxBatchBytes
            )
        );
        Ok(())
    }

    fn open(mut self, settings: &Settings) -> Result<Provider> {
        let Self { layout, overshoot, window, steps, kind, .. } = self;
        let shuffle = settings.shuffle;
        let batch_size = layout.most_places().map_or(settings.batch_size, |(places, _)| places);
        let most_numbers = self.most_numbers.filter(|_| shuffle);
        self.check_layout(settings)?;
        require!(!self.files.is_empty(), "the provider has no files");
        require!(!self.specs.is_empty(), "the provider has no slots");
        require!(window != Some(0) && steps != Some(0), "the window and the steps must be at least 1");
        require!(
            steps.is_none() || self.phase == Phase::Train,
            "evaluation takes each sample once, so it has no fixed steps"
        );
        require!(
            overshoot || !settings.drop_last,
            "without overshoot any batch may be short, so drop_last has no meaning"
        );
        require!(
            matches!(kind, Kind::Float | Kind::Half | Kind::BFloat16 | Kind::Double),
            "values are floats, so they cannot come as {kind:?}"
        );
        for i in 0..self.specs.len() {
            if self.specs[i].name.is_empty() {
                self.specs[i].name = i.to_string();
            }
            let Spec { name, dim, .. } = &self.specs[i];
            require!(
                (1..=i64::MAX as usize).contains(dim),
                "the slot {name} has the dimension {dim}, but it must be from 1 to 2^63 - 1"
            );
            require!(self.specs[..i].iter().all(|other| other.name != *name), "two slots are named {name:?}");
        }
        let threshold =
            if shuffle { batch_size.max(self.min_pool_size.min(self.pool_size)) } else { batch_size };
        let files = self.files;
        let dealt_to = if self.divides_files { settings.shard } else { Shard::WHOLE };
        require!(
            files.len() >= dealt_to.world(),
            "{} files cannot be divided among {} ranks",
            files.len(),
            dealt_to.world()
        );
        require!(
            !self.divides_files || self.phase == Phase::Eval || steps.is_some(),
            message!(
                "ranks that divide the files would take different numbers of steps; fix it with {}",
                Setting::Steps
            )
        );
        let own_files = deal(&files, dealt_to);
        let own_bytes: usize = own_files.iter().map(|&file| files[file].1).sum();
        let share =
            (own_bytes * dealt_to.world()) as f64 / files.iter().map(|file| file.1).sum::<usize>() as f64;
        if self.phase == Phase::Train && (share - 1.0).abs() > 0.2 {
            warning!(
                "this rank's files are {share:.1} times an even share, so the ranks' samples do not come equally often"
            );
        }
        Ok(Provider {
            own_files,
            files,
            divides_files: self.divides_files,
            has_cost: self.scales.cost.is_some(),
            open: (self.opener)(Arc::new(self.scales)),
            specs: self.specs.into(),
            rules: Rules { layout, batch_size, threshold, most_numbers, overshoot, shuffle, window },
            steps,
            kind,
            variant: self.variant,
            labels: self.labels,
            settings: settings.clone(),
            cache: Default::default(),
            hits: 0.into(),
            misses: 0.into(),
        })
    }
}

struct Generated<S: Schema, I> {
    samples: I,
    slots: Arc<S>,
    scales: Arc<Scales<S::Sample>>,
}

impl<S: Schema, I: Iterator<Item = anyhow::Result<S::Sample>> + Send> Pieces for Generated<S, I> {
    fn next(&mut self, mut builder: ChunkBuilder, cancel: &Cancel) -> (Piece, bool) {
        const MOST_SAMPLES: usize = 512;
        const MOST_BYTES: usize = 512 << 10;
        // A slow generator should not hold back the first batch for a whole chunk.
        const MOST_TIME: Duration = Duration::from_millis(20);
        let started = Instant::now();
        let mut more = true;
        for _ in 0..MOST_SAMPLES {
            let outcome = catch_panic(|| {
                let Some(sample) = self.samples.next().transpose().map_err(Error::callback)? else {
                    return Ok(None);
                };
                self.slots.push(&sample, builder.buffers()).map_err(|fault| builder.explain(fault))?;
                builder.fit(self.scales.weigh(&sample)).map(Some)
            });
            more = outcome.transpose().is_some_and(|outcome| builder.end_sample(outcome));
            let bytes = builder.buffers().iter().map(SlotBuffer::bytes).sum::<usize>();
            if !more || cancel.is_set() || bytes > MOST_BYTES || started.elapsed() > MOST_TIME {
                break;
            }
        }
        (Box::new(|| builder.parsed), more)
    }
}
