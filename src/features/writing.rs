//! Writing a feature file.

use std::path::Path;

use rust_hdf5::{H5Dataset, H5File, H5Type, Hdf5Error, VarLenUnicode};

use crate::error::{Error, ErrorKind, Result};
use crate::storage;

/// A dataset that grows is stored in chunks of about so many values.
const CHUNK_VALUES: usize = 1 << 18;

/// A feature file while it is filled.
pub(crate) struct NewFile(H5File);

/// One of its datasets.
pub(crate) struct NewDataset(H5Dataset);

fn unwritable(error: Hdf5Error) -> Error {
    Error::new(ErrorKind::Io, error)
}

impl NewFile {
    /// The file appears only if `fill` succeeds, and then whole. A failure to write names the path that it will have.
    pub(crate) fn write(path: &Path, fill: impl FnOnce(&NewFile) -> Result<()>) -> Result<()> {
        let written = storage::replace(path, |partial| {
            let new = Self(H5File::options().no_locking().create(partial).map_err(unwritable)?);
            fill(&new)?;
            new.0.close().map_err(unwritable)
        });
        written.map_err(|error| if error.kind() == ErrorKind::Io { error.at(path) } else { error })
    }

    pub(crate) fn add<T: H5Type>(&self, name: &str, shape: &[usize], values: &[T]) -> Result<NewDataset> {
        let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
        let dataset = self.0.new_dataset::<T>().shape(shape).create(name).map_err(unwritable)?;
        if !values.is_empty() {
            dataset.write_raw(values).map_err(unwritable)?;
        }
        Ok(NewDataset(dataset))
    }

    /// A dataset of f32 to which rows are appended, so that they need not all be in memory.
    pub(crate) fn add_growing(&self, name: &str, width: usize) -> Result<NewDataset> {
        let chunk = [CHUNK_VALUES.div_ceil(width) as u64, width as u64];
        let empty =
            self.0.new_dataset::<f32>().shape([0, width as u64]).max_shape(&[None, Some(width as u64)]);
        let dataset = empty.chunk(&chunk).create(name).map_err(unwritable)?;
        Ok(NewDataset(dataset))
    }

    pub(crate) fn add_texts(&self, name: &str, texts: &[String]) -> Result<()> {
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        self.0.write_vlen_strings(name, &texts).map(drop).map_err(unwritable)
    }
}

impl NewDataset {
    pub(crate) fn append(&self, rows: &[f32]) -> Result<()> {
        self.0.append(rows).map_err(unwritable)
    }

    /// Sets an attribute, unless there is no value.
    pub(crate) fn set_number<T: H5Type>(&self, name: &str, value: Option<T>) -> Result<()> {
        let set = |value| self.0.new_attr::<T>().shape(()).create(name)?.write_numeric(&value);
        value.map_or(Ok(()), set).map_err(unwritable)
    }

    pub(crate) fn set_whole(&self, name: &str, value: Option<usize>) -> Result<()> {
        self.set_number(name, value.map(|value| value as i64))
    }

    /// Sets an attribute, unless there is no text.
    pub(crate) fn set_text(&self, name: &str, text: Option<impl ToString>) -> Result<()> {
        let set =
            |text: String| self.0.new_attr::<VarLenUnicode>().shape(()).create(name)?.write_string(&text);
        text.map(|text| text.to_string()).map_or(Ok(()), set).map_err(unwritable)
    }
}
