//! Writing a set as WebDataset shards.

mod columns;
mod folder;
mod sample;
mod shard;

use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, require};
use crate::listing::formats::tar::indexing;
use crate::listing::formats::tar::manifest::{Manifest, VERSION};
use crate::loader::OnError;
use crate::logging::warning;
use crate::order::{Order, Shuffle, Windows};
use crate::pixels::check_size;
use crate::pixels::decode::Decoding;
use crate::set::ImageSet;
use crate::storage::{self, Storage};
use crate::{parallel, progress};
use columns::ColumnMembers;
use folder::PackFolder;
use sample::SamplesToPack;
use shard::ShardWriter;

/// Writes a set as standard WebDataset shards, each with its index. A sample is its image, a `.cls` member with its
/// class number, and its other columns: a mask as `.mask.png`, the text `txt` as `.txt`, and the rest as keys of `.json`.
/// A listing of the shards gives them again. The columns of its files that were not asked for go along too.
///
/// Running it again goes on where it stopped, once it has read the finished shards' samples to see that they are still
/// the same.
///
/// ```
/// use tch_feed::images::{ImageSet, Listing, Pack};
/// # let folder = tempfile::tempdir()?;
/// # let [photos, shards] = ["photos", "shards"].map(|name| folder.path().join(name));
/// # tch_feed::pixels::Picture::from_fn(8, 8, |_, _| [0; 3]).save(photos.join("cat/0.png"))?;
///
/// Pack::new(ImageSet::folder(photos)?, &shards).max_side(512).run()?;
/// assert_eq!(Listing::new(shards).read()?.classes(), ["cat"]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pack {
    set: ImageSet,
    folder: PathBuf,
    seed: u64,
    keep_order: bool,
    max_side: Option<usize>,
    shard_size: usize,
    on_error: OnError,
    threads: usize,
    shows_progress: bool,
}

/// What one run of a [`Pack`] did. Printing it gives a summary.
///
/// See the [example of `Pack`](crate::images::Pack).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packed {
    /// The shards that it wrote.
    pub written: Vec<PathBuf>,
    /// The shards that an earlier run had finished.
    pub kept: Vec<PathBuf>,
    /// The images that the shards lack because they could not be read, in this run or an earlier one.
    pub skipped: u64,
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} shards written, {} already finished, {} images skipped",
            self.written.len(),
            self.kept.len(),
            self.skipped
        )
    }
}

impl Pack {
    /// The folder must hold no other tar files. Nothing is written until [`run`](Self::run).
    pub fn new(set: ImageSet, folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref().into();
        Self {
            set,
            folder,
            seed: 0,
            keep_order: false,
            max_side: None,
            shard_size: 2000,
            on_error: OnError::Fail,
            threads: parallel::cores(),
            shows_progress: true,
        }
    }

    /// Decides how the samples are mixed, so that a shard or a window has many classes. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Whether the samples keep their order, and so their ids. The default is to mix them.
    pub fn keep_order(mut self, keep: bool) -> Self {
        self.keep_order = keep;
        self
    }

    /// Shrinks each image that has a longer side, and saves it as JPEG of quality 90 with its EXIF orientation.
    /// That **changes pixels**. Other files are copied as they are, as are all of more than 8 bits, which a JPEG
    /// cannot hold. Raw pixels become PNG. A set with masks or boxes is refused, since they would no longer fit.
    pub fn max_side(mut self, pixels: usize) -> Self {
        self.max_side = Some(pixels);
        self
    }

    /// The samples in a shard. The default is 2,000.
    pub fn shard_size(mut self, samples: usize) -> Self {
        self.shard_size = samples;
        self
    }

    /// Whether an image that cannot be read is left out with a warning. The default is to fail. A file
    /// that is only copied is not decoded, so damage in it goes unseen.
    pub fn on_error(mut self, policy: OnError) -> Self {
        self.on_error = policy;
        self
    }

    /// The threads that read and shrink images. The default is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress(mut self, show: bool) -> Self {
        self.shows_progress = show;
        self
    }

    /// Writes the shards that are missing.
    pub fn run(&self) -> Result<Packed> {
        require!(self.shard_size > 0, "the size of a shard is 0, but must be at least 1");
        require!(
            (1..=1024).contains(&self.threads),
            "the thread count is {}, but must be from 1 to 1024",
            self.threads
        );
        storage::require_local_output(&self.folder)?;
        self.max_side.map_or(Ok(()), |side| check_size("longest side", side))?;
        self.check_set()?;
        let order = match self.set.usual_shuffle() {
            _ if self.keep_order => Order::Sequential,
            Shuffle::Window => Order::Windows(Windows::new(self.set.blocks())),
            Shuffle::Global => Order::Shuffled,
        };
        let mut folder = PackFolder::claim(&self.folder, self.manifest(&order)?)?;
        let columns = ColumnMembers::new(&self.set, &folder.manifest)?;
        let writer = ShardWriter {
            samples: SamplesToPack::new(&self.set, columns, self.max_side)?,
            order: &order,
            seed: self.seed,
            shard_size: self.shard_size,
            on_error: self.on_error,
            threads: self.threads,
        };
        let packed = self.fill(&mut folder, &writer)?;
        self.warn_of_what_stays_behind(&writer.samples);
        Ok(packed)
    }

    fn check_set(&self) -> Result<()> {
        let Self { set, .. } = self;
        require!(!set.columns.is_mixture(), "shards hold each sample once, so the shares would be lost");
        set.decoding(Decoding::default())?;
        set.require_no_absent_images(self.on_error)?;
        if !set.columns.any_moves_with_pixels() {
            return set.require_true_classes();
        }
        require!(
            self.max_side.is_none(),
            "masks and boxes would not fit images that are shrunk, so pack this set with no longest side"
        );
        Ok(())
    }

    fn manifest(&self, order: &Order) -> Result<Manifest> {
        let Self { set, seed, max_side, shard_size, .. } = self;
        Ok(Manifest {
            version: VERSION,
            shards: set.len().div_ceil(*shard_size),
            class_count: set.class_count(),
            classes: set.classes().to_vec(),
            source: format!(
                "{}, {}, seed {seed}, longest side {}, {shard_size} a shard",
                set.fingerprint(),
                order.describe(),
                max_side.unwrap_or(0)
            ),
            value_range: set.value_range.clone().map(|range| range.into_inner()),
            mean_std: set.mean_std,
            columns: Some(columns::describe(set)?),
            contents: Default::default(),
        })
    }

    fn fill(&self, folder: &mut PackFolder, writer: &ShardWriter) -> Result<Packed> {
        let all = folder.shards();
        let bar = progress::bar(self.shows_progress, Some(all.len()), "shards");
        let (finished, missing): (Vec<_>, Vec<_>) =
            all.into_iter().enumerate().partition(|(_, path)| path.exists());

        // These come first, so that a folder of other pictures is refused before anything is added to it.
        let mut stale = Vec::new();
        for (number, path) in &finished {
            match writer.verify(*number, path, folder.manifest.contents.get(number))? {
                Some(record) => folder.note(*number, record)?,
                None => stale.push(path),
            }
            bar.inc(1);
        }
        if let Some(first) = stale.first() {
            let message = format!(
                "it does not hold the images as they are now, with their labels and columns, which goes for {} of {} finished shards",
                stale.len(),
                finished.len()
            );
            return Err(Error::settings(message)
                .at(first)
                .hint("remove those to have them made again, or pack into another folder"));
        }
        let kept: Vec<_> = finished.into_iter().map(|(_, path)| path).collect();
        let selection = folder.manifest.selection();
        let index = |shards: &[PathBuf]| indexing::write_all(shards, &selection, &Storage::default());
        index(&kept)?;

        let mut written = Vec::new();
        for (number, path) in missing {
            folder.forget(number)?;
            folder.note(number, writer.write(number, &path)?)?;
            index(std::slice::from_ref(&path))?;
            written.push(path);
            bar.inc(1);
        }
        Ok(Packed { written, kept, skipped: self.set.len().saturating_sub(folder.samples()) as u64 })
    }

    fn warn_of_what_stays_behind(&self, samples: &SamplesToPack) {
        let origin = self.set.origin.display();
        if let count @ 1.. = samples.deep_copies() {
            warning!(
                "{origin}: {count} images have more than 8 bits, which a JPEG cannot hold, so they keep their size"
            );
        }
        let lost = samples.columns.lost();
        if !lost.is_empty() {
            warning!("{origin}: the shards hold its images and labels, but not its columns {lost:?}");
        }
    }
}
