//! One slide: its metadata and single patches.

use std::collections::VecDeque;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::finding::find;
use super::info::Info;
use super::level::Level;
use super::opening;
use super::region::{ReadOptions, Region};
use super::region_reader::RegionReader;
use crate::error::Result;
use crate::parallel;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::{Picture, check_size};
use crate::storage::{FetchLimits, Requests};
use crate::sync::lock;

/// A whole-slide image. Only the eight slides that were last read from keep a file open, with a
/// cache of 32 MiB each. Cloning one is cheap.
///
/// See the [example of the module](crate::slides).
#[derive(Clone)]
pub struct Slide {
    pub(crate) info: Arc<Info>,
    /// An mpp that the user gave.
    pub(crate) given_mpp: Option<f64>,
    pub(crate) tissue_mask: Option<PathBuf>,
    _lease: Arc<Lease>,
}

/// The readers of the slides that were last read, newest first. Only these hold files and caches, so a program can
/// keep thousands of slides.
static RECENT: Mutex<VecDeque<Arc<RegionReader>>> = Mutex::new(VecDeque::new());
const MOST_RECENT: usize = 8;

/// Closes what a slide has open when its last clone goes.
struct Lease(Arc<Info>);

fn take_reader(recent: &mut VecDeque<Arc<RegionReader>>, info: &Info) -> Option<Arc<RegionReader>> {
    recent.remove(recent.iter().position(|reader| std::ptr::eq(reader.info(0), info))?)
}

impl Drop for Lease {
    fn drop(&mut self) {
        take_reader(&mut lock(&RECENT), &self.0);
    }
}

impl Slide {
    /// Reads the slide's metadata.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let info = Info::open(path.as_ref())?;
        Ok(Self { _lease: Arc::new(Lease(info.clone())), info, given_mpp: None, tissue_mask: None })
    }

    /// Opens every slide under a folder, in sorted order, or the one file given. A DICOM series is one slide. To go on
    /// without those that are bad, use a [`Cohort`](crate::slides::Cohort).
    pub fn open_all(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let paths = find(path.as_ref())?;
        let threads = opening::threads_to_open(parallel::cores(), paths.iter());
        parallel::try_map(threads, paths, Self::open)
    }

    /// Gives the microns per pixel at level 0, where the file's are missing or wrong.
    #[must_use]
    pub fn with_mpp(mut self, mpp: f64) -> Self {
        self.given_mpp = Some(mpp);
        self
    }

    /// As [`with_mpp`](Self::with_mpp), but only if the slide has no plausible one.
    #[must_use]
    pub fn with_default_mpp(self, mpp: f64) -> Self {
        if self.mpp().is_none() { self.with_mpp(mpp) } else { self }
    }

    /// Has a grid take the tissue from a PNG, TIFF, GIF or BMP file of any size that covers the whole slide, in which
    /// all but 0 is tissue.
    #[must_use]
    pub fn with_tissue_mask(mut self, path: impl AsRef<Path>) -> Self {
        self.tissue_mask = Some(path.as_ref().into());
        self
    }

    /// The slide's file.
    pub fn path(&self) -> &Path {
        &self.info.path
    }

    /// The pyramid, from the largest level on. There is at least one.
    pub fn levels(&self) -> &[Level] {
        &self.info.levels
    }

    /// The microns per pixel at level 0, if they are known and plausible: from 0.01 to 50.
    pub fn mpp(&self) -> Option<f64> {
        self.info.plausible_mpp(self.given_mpp)
    }

    /// The square of `size` pixels at `level` whose corner is at `(x, y)` of level 0. What lies
    /// outside the slide has its background colour.
    pub fn read(&self, x: usize, y: usize, level: usize, size: usize) -> Result<Picture> {
        let read = |scratch: &mut Scratch| {
            let region = Region::new(&self.info, 0, [x, y], level, [size; 2])?;
            self.reader().read(&region, &Requests::default(), scratch)?;
            Ok(Picture::of(&scratch.image))
        };
        check_size("patch size", size).and_then(|()| Scratch::with(read)).map_err(|e| e.at(self.path()))
    }

    fn reader(&self) -> Arc<RegionReader> {
        let options = ReadOptions { budget: 32 << 20, ..ReadOptions::default() };
        let open = || Arc::new(RegionReader::new(vec![self.info.clone()], options, FetchLimits::OFF));
        let mut recent = lock(&RECENT);
        let reader = take_reader(&mut recent, &self.info).unwrap_or_else(open);
        recent.push_front(reader.clone());
        recent.truncate(MOST_RECENT);
        reader
    }
}

impl fmt::Debug for Slide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slide")
            .field("path", &self.path())
            .field("levels", &self.levels())
            .field("mpp", &self.mpp())
            .finish()
    }
}
