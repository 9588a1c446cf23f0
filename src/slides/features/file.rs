//! Reading a file of patches or features: ours, CLAM's or TRIDENT's.

use std::ops::Range;
use std::path::Path;

use rust_hdf5::{H5Dataset, H5File, Hdf5Error};

use crate::error::{Error, Result, bad_data, blaming_the_data};
use crate::storage;

pub(super) const FORMAT_VERSION: usize = 2;
const MOST_PATCHES: u64 = 1 << 26;
const MOST_FEATURES: u64 = 1 << 20;

pub(crate) struct FeatureFile {
    file: H5File,
    coords: H5Dataset,
}

/// What CLAM's older files say of the patches whose pixels they hold.
pub(crate) struct StoredPatches {
    pub level: usize,
    pub size: usize,
    /// The level's pixels to one of a patch's.
    pub shrink: usize,
}

fn unreadable(error: Hdf5Error) -> Error {
    match error {
        Hdf5Error::Io(error) => Error::reading(error),
        other => Error::data(other),
    }
    .context("it cannot be read as an HDF5 file with coords")
}

/// Whether they were stored as integers or as floats.
fn reals<T>(
    source: &T,
    integers: fn(&T) -> rust_hdf5::Result<Vec<i64>>,
    floats: fn(&T) -> rust_hdf5::Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let widened = integers(source).map(|values| values.into_iter().map(|value| value as f64).collect());
    widened.or_else(|_| floats(source)).map_err(unreadable)
}

fn has_attribute(dataset: &H5Dataset, name: &str) -> Result<bool> {
    Ok(dataset.attr_names().map_err(unreadable)?.iter().any(|own| own == name))
}

/// There are none if it lacks the attribute.
fn numbers(dataset: &H5Dataset, name: &str) -> Result<Vec<f64>> {
    if !has_attribute(dataset, name)? {
        return Ok(Vec::new());
    }
    reals(&dataset.attr(name).map_err(unreadable)?, |a| a.read_numeric_as(), |a| a.read_numeric_as())
}

fn text(dataset: &H5Dataset, name: &str) -> Result<Option<String>> {
    let read = || dataset.attr(name).and_then(|text| text.read_string()).map_err(unreadable);
    has_attribute(dataset, name)?.then(read).transpose()
}

fn is_whole(value: f64) -> bool {
    value >= 0.0 && value.fract() == 0.0
}

fn whole(dataset: &H5Dataset, name: &str) -> Result<Option<usize>> {
    match numbers(dataset, name)?[..] {
        [] => Ok(None),
        [value] if is_whole(value) => Ok(Some(value as usize)),
        [width, height] if width == height && is_whole(width) => Ok(Some(width as usize)),
        _ => bad_data!("the attribute {name} is not one whole number from 0 on"),
    }
}

impl FeatureFile {
    /// Opens it for `work`, whose errors are then the file's.
    pub(crate) fn with<T>(path: &Path, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        storage::open(path)?;
        let read = || {
            let file = H5File::options().no_locking().open(path).map_err(unreadable)?;
            let opened = Self { coords: file.dataset("coords").map_err(unreadable)?, file };
            if let Some(version) = opened.version()?.filter(|&version| version > FORMAT_VERSION) {
                bad_data!(
                    "the file has format version {version}, but this release reads up to {FORMAT_VERSION}"
                );
            }
            work(&opened)
        };
        blaming_the_data(read).map_err(|e| e.at(path))
    }

    /// `None` for another program's file.
    pub(crate) fn version(&self) -> Result<Option<usize>> {
        self.number("tch_feed_version")
    }

    /// An attribute of `coords`.
    pub(crate) fn number(&self, name: &str) -> Result<Option<usize>> {
        whole(&self.coords, name)
    }

    /// An attribute of `coords`.
    pub(super) fn real(&self, name: &str) -> Result<Option<f64>> {
        Ok(numbers(&self.coords, name)?.first().copied())
    }

    /// An attribute of `coords`.
    pub(super) fn text(&self, name: &str) -> Result<Option<String>> {
        text(&self.coords, name)
    }

    /// What tells its encoder from others, if it says.
    pub(crate) fn encoder(&self) -> Result<Option<String>> {
        text(&self.features()?, "encoder")
    }

    /// The names of its labels, as JSON.
    pub(super) fn classes(&self) -> Result<Option<String>> {
        self.dataset("labels")?.map_or(Ok(None), |labels| text(&labels, "classes"))
    }

    pub(crate) fn len(&self) -> Result<usize> {
        match self.coords.shape().map_err(unreadable)?[..] {
            [0, ..] => Ok(0),
            [len @ ..=MOST_PATCHES, 2] => Ok(len as usize),
            ref shape => {
                bad_data!("coords has the shape {shape:?}, but should be (n, 2) with n up to {MOST_PATCHES}")
            }
        }
    }

    pub(crate) fn corners(&self) -> Result<Vec<[usize; 2]>> {
        if self.len()? == 0 {
            return Ok(Vec::new());
        }
        let flat = reals(&self.coords, |d| d.read_numeric_as(), |d| d.read_numeric_as())?;
        if let Some(at) = flat.iter().position(|&value| !is_whole(value)) {
            bad_data!("row {} holds {}, which is not a whole number from 0 on", at / 2, flat[at]);
        }
        Ok(flat.as_chunks::<2>().0.iter().map(|corner| corner.map(|value| value as usize)).collect())
    }

    fn dataset(&self, name: &str) -> Result<Option<H5Dataset>> {
        match self.file.dataset(name) {
            Err(Hdf5Error::NotFound(_)) => Ok(None),
            found => found.map(Some).map_err(unreadable),
        }
    }

    fn features(&self) -> Result<H5Dataset> {
        self.dataset("features")?.ok_or_else(|| Error::data("it holds patches, but no features"))
    }

    /// The features of a patch, or `None` if it has no patch.
    pub(crate) fn width(&self) -> Result<Option<usize>> {
        let len = self.len()? as u64;
        match self.features()?.shape().map_err(unreadable)?[..] {
            [0, ..] if len == 0 => Ok(None),
            [rows, width @ 1..=MOST_FEATURES] if rows == len => Ok(Some(width as usize)),
            ref shape => bad_data!(
                "features has the shape {shape:?}, but should be ({len}, d) with d up to {MOST_FEATURES}"
            ),
        }
    }

    /// Hands on the features of each of these runs of patches, with the run.
    pub(crate) fn read_features(
        &self,
        runs: &[Range<usize>],
        width: usize,
        mut each: impl FnMut(&Range<usize>, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let features = self.features()?;
        let is_double = features.element_size() == size_of::<f64>();
        for run in runs {
            let start = [run.start as u64, 0];
            let shape = [run.len() as u64, width as u64];
            let values = match is_double {
                true => features
                    .read_numeric_slice_as::<f64>(&start, &shape)
                    .map(|wide| wide.into_iter().map(|value| value as f32).collect()),
                false => features.read_numeric_slice_as::<f32>(&start, &shape),
            };
            each(run, &values.map_err(unreadable)?)?;
        }
        Ok(())
    }

    pub(crate) fn stored_patches(&self) -> Result<Option<StoredPatches>> {
        let Some(images) = self.dataset("imgs")? else { return Ok(None) };
        let size = match images.shape().map_err(unreadable)?[..] {
            [_, height, width, _] if height == width => width as usize,
            ref shape => bad_data!("imgs has the shape {shape:?}, but should be (n, size, size, 3)"),
        };
        let level = whole(&images, "patch_level")?
            .ok_or_else(|| Error::data("imgs has no patch_level, so its coords have no scale"))?;
        let shrink = match (
            numbers(&images, "level_dim")?.first(),
            numbers(&images, "downsampled_level_dim")?.first(),
        ) {
            (Some(whole), Some(shrunk)) => (whole / shrunk).round().clamp(1.0, 64.0) as usize,
            _ => 1,
        };
        Ok(Some(StoredPatches { level, size, shrink }))
    }
}
