//! One slide: its metadata and single patches.

use std::collections::VecDeque;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::Level;
use super::info::Info;
use super::pool::{Options, Pool, Region};
use crate::error::{Error, Result, catch_panic, require};
use crate::pixels::scratch::Scratch;
use crate::pixels::{Filter, Picture, check_size};
use crate::storage;
use crate::sync::lock;

const EXTENSIONS: [&str; 13] =
    ["svs", "tif", "tiff", "btf", "ndpi", "vms", "vmu", "scn", "mrxs", "svslide", "bif", "czi", "dcm"];

/// The version of the OpenSlide library in use.
pub fn openslide_version() -> String {
    openslide_rs::OpenSlide::version().unwrap_or_else(|error| error.to_string())
}

/// The slide files under a folder, sorted, or the one file given.
pub(super) fn find(path: &Path) -> Result<Vec<PathBuf>> {
    let found = if path.is_dir() {
        storage::walk(&[path.into()], &EXTENSIONS)?[0].files().collect()
    } else {
        vec![path.into()]
    };
    if found.is_empty() {
        return Err(Error::data("the folder has no slides").at(path));
    }
    Ok(found)
}

/// A whole-slide image. Only the eight slides that were last read from keep a file open, with a
/// cache of 32 MiB each. Cloning one is cheap.
#[derive(Clone)]
pub struct Slide {
    pub(super) info: Arc<Info>,
    /// An mpp that the user gave.
    pub(super) given_mpp: Option<f64>,
    _lease: Arc<Lease>,
}

/// What the slides that were last read keep open, so that reading from thousands takes no more.
static RECENT: Mutex<VecDeque<Arc<Pool>>> = Mutex::new(VecDeque::new());
const MOST_RECENT: usize = 8;

/// Closes what a slide has open when its last clone goes.
struct Lease(Arc<Info>);

fn take_pool(recent: &mut VecDeque<Arc<Pool>>, info: &Info) -> Option<Arc<Pool>> {
    recent.remove(recent.iter().position(|pool| std::ptr::eq(pool.info(0), info))?)
}

impl Drop for Lease {
    fn drop(&mut self) {
        take_pool(&mut lock(&RECENT), &self.0);
    }
}

impl Slide {
    /// Reads the slide's metadata.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let info = Arc::new(catch_panic(|| Info::read(path.as_ref())).map_err(|e| e.at(path.as_ref()))?);
        Ok(Self { _lease: Arc::new(Lease(info.clone())), info, given_mpp: None })
    }

    /// Opens every slide under a folder, in sorted order, or the one file given.
    pub fn open_all(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let paths = find(path.as_ref())?;
        // All are tried, so that the error is that of the first bad one.
        let slides: Vec<_> = paths.par_iter().map(Self::open).collect();
        slides.into_iter().collect()
    }

    /// Gives the microns per pixel at level 0, where the file's are missing or wrong.
    #[must_use]
    pub fn with_mpp(mut self, mpp: f64) -> Self {
        self.given_mpp = Some(mpp);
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
        self.given_mpp.or(self.info.mpp).filter(|mpp| super::info::PLAUSIBLE_MPP.contains(mpp))
    }

    /// The square of `size` pixels at `level` whose corner is at `(x, y)` of level 0. What lies
    /// outside the slide has its background colour.
    pub fn read(&self, x: usize, y: usize, level: usize, size: usize) -> Result<Picture> {
        self.read_resized(x, y, (level, size), size).map_err(|e| e.at(self.path()))
    }

    /// As [`read`](Self::read), at `mpp` microns per pixel: from the best level, then resized.
    pub fn read_at_mpp(&self, x: usize, y: usize, mpp: f64, size: usize) -> Result<Picture> {
        let downsample = self.info.downsample_for(mpp, self.given_mpp);
        downsample
            .and_then(|downsample| self.read_resized(x, y, self.info.fit(size, downsample), size))
            .map_err(|e| e.at(self.path()))
    }

    fn pool(&self) -> Arc<Pool> {
        let (mut recent, options) = (lock(&RECENT), Options { budget: 32 << 20, ..Options::default() });
        let pool = take_pool(&mut recent, &self.info)
            .unwrap_or_else(|| Arc::new(Pool::new(vec![self.info.clone()], options)));
        recent.push_front(pool.clone());
        recent.truncate(MOST_RECENT);
        pool
    }

    fn read_resized(
        &self,
        x: usize,
        y: usize,
        (level, size): (usize, usize),
        output: usize,
    ) -> Result<Picture> {
        check_size("patch size", output)?;
        let region = region(&self.info, 0, [x, y], level, [size; 2])?;
        Scratch::with(|Scratch { file, decoded, image, spare, resizer }| {
            self.pool().read(&region, file, spare, decoded)?;
            if size != output {
                resizer.stretch(decoded, (output, output), Filter::default(), image);
            }
            Ok(Picture::of(if size == output { decoded } else { image }))
        })
    }
}

/// A region that is within the limits, and on a level that exists.
pub(super) fn region(
    info: &Info,
    slide: u32,
    [x, y]: [usize; 2],
    level: usize,
    [width, height]: [usize; 2],
) -> Result<Region> {
    info.level(level)?;
    check_size("size to read from the slide", width)?;
    check_size("size to read from the slide", height)?;
    require!(x.max(y) <= u32::MAX as usize, "the position ({x}, {y}) is over the limit of {}", u32::MAX);
    Ok(Region {
        slide,
        x: x as u32,
        y: y as u32,
        level: level as u16,
        width: width as u16,
        height: height as u16,
        shares_tiles: false,
    })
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
