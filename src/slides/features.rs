//! HDF5 files in CLAM's layout: `coords`, its attributes, and for feature files `features`.

use std::path::Path;

use rust_hdf5::{H5Dataset, H5File};

use crate::error::{Error, ErrorKind, Result, bad_data, catch_panic};
use crate::storage;

const FORMAT_VERSION: usize = 1;
const MOST_PATCHES: u64 = 1 << 26;

#[derive(Default)]
pub(super) struct Coords {
    pub corners: Vec<[usize; 2]>,
    pub size: Option<usize>,
    pub level: Option<usize>,
    /// TRIDENT's way: `size` is then the output's.
    pub size_at_level0: Option<usize>,
    pub resize: Option<usize>,
    /// A hash of the patches and settings that a feature file was made from.
    pub source: Option<usize>,
}

fn unreadable(error: rust_hdf5::Hdf5Error) -> Error {
    Error::data(format!("this is not an HDF5 file with coords: {error}"))
}

fn attribute(coords: &H5Dataset, name: &str) -> Result<Option<usize>> {
    if !coords.attr_names().map_err(unreadable)?.iter().any(|own| own == name) {
        return Ok(None);
    }
    match numbers(coords.attr(name).map_err(unreadable)?, |a| a.read_numeric_as(), |a| a.read_numeric_as())?[..]
    {
        [value] => Ok(Some(value)),
        [width, height] if width == height => Ok(Some(width)),
        _ => bad_data!("the attribute {name} is not one number"),
    }
}

/// Whole numbers from 0 on, whether they were stored as integers or as floats.
fn numbers<T>(
    source: T,
    integers: fn(&T) -> rust_hdf5::Result<Vec<i64>>,
    floats: fn(&T) -> rust_hdf5::Result<Vec<f64>>,
) -> Result<Vec<usize>> {
    let values = integers(&source)
        .map(|values| values.into_iter().map(|value| value as f64).collect())
        .or_else(|_| floats(&source));
    let whole = |(i, value): (usize, f64)| match value >= 0.0 && value.fract() == 0.0 {
        true => Ok(value as usize),
        false => bad_data!("row {} holds {value}, which is not a whole number from 0 on", i / 2),
    };
    values.map_err(unreadable)?.into_iter().enumerate().map(whole).collect()
}

impl Coords {
    pub(super) fn read(path: &Path) -> Result<Self> {
        storage::open(path)?;
        let read = || {
            let file = H5File::options().no_locking().open(path).map_err(unreadable)?;
            let coords = file.dataset("coords").map_err(unreadable)?;
            if let Some(version) =
                attribute(&coords, "tch_feed_version")?.filter(|&version| version > FORMAT_VERSION)
            {
                bad_data!(
                    "the file has format version {version}, but this release reads up to {FORMAT_VERSION}"
                );
            }
            let flat = match coords.shape().map_err(unreadable)?[..] {
                [0, ..] => Vec::new(),
                [..=MOST_PATCHES, 2] => numbers(&coords, |d| d.read_numeric_as(), |d| d.read_numeric_as())?,
                ref shape => bad_data!(
                    "coords has the shape {shape:?}, but should be (n, 2) with n up to {MOST_PATCHES}"
                ),
            };
            Ok(Self {
                corners: flat.as_chunks().0.to_vec(),
                size: attribute(&coords, "patch_size")?,
                level: attribute(&coords, "patch_level")?,
                size_at_level0: attribute(&coords, "patch_size_level0")?,
                resize: attribute(&coords, "patch_resize")?,
                source: attribute(&coords, "tch_feed_source")?,
            })
        };
        catch_panic(read).map_err(|e| e.at(path))
    }

    /// Writes a feature file, atomically. `features` has `width` numbers for each corner.
    pub(super) fn write(&self, path: &Path, features: &[f32], width: usize) -> Result<()> {
        let rows = self.corners.len() as u64;
        let write = |partial: &Path| -> rust_hdf5::Result<()> {
            let file = H5File::options().no_locking().create(partial)?;
            let values = file.new_dataset::<f32>().shape([rows, width as u64]).create("features")?;
            let coords = file.new_dataset::<i64>().shape([rows, 2]).create("coords")?;
            if rows > 0 {
                values.write_raw(features)?;
                coords.write_raw(
                    &self.corners.as_flattened().iter().map(|&value| value as i64).collect::<Vec<_>>(),
                )?;
            }
            let attributes = [
                ("patch_size", self.size),
                ("patch_level", self.level),
                ("patch_resize", self.resize),
                ("tch_feed_version", Some(FORMAT_VERSION)),
                ("tch_feed_source", self.source),
            ];
            for (name, value) in
                attributes.into_iter().filter_map(|(name, value)| Some((name, value? as i64)))
            {
                coords.new_attr::<i64>().shape(()).create(name)?.write_numeric(&value)?;
            }
            file.close()
        };
        storage::replace(path, |partial| {
            write(partial).map_err(|error| Error::new(ErrorKind::Io, error).at(path))
        })
    }
}
