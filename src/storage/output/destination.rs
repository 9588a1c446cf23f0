//! Checks where output is to go, before the work that makes it.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{self, Path, PathBuf};

use super::atomic::{remove_leftovers, require_local_output};
use super::guard::{self, OutputWatch};
use crate::error::{Error, Result};
use crate::storage::listing::contents::{Contents, has_extension, parent_of};

/// A place that a run will write to. Making one fails if nothing can be written there.
///
/// While it lives, this crate refuses to replace its file once that turns out to be an input: a table, model or
/// slide that is read, or an image, mask or split that belongs to a set. So make it before the sets.
///
/// ```
/// use tch_feed::{Destination, images::ImageSet};
/// # let folder = tempfile::tempdir()?;
/// # let photo = folder.path().join("cat/0.png");
/// # tch_feed::pixels::Picture::from_fn(8, 8, |_, _| [0; 3]).save(&photo)?;
///
/// let destination = Destination::file(&photo)?;
/// let set = ImageSet::folder(&folder)?;
/// assert!(destination.check().is_err());
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Destination {
    /// It is `None` for a folder.
    file: Option<PathBuf>,
    _watches: Vec<OutputWatch>,
}

impl Destination {
    /// One file. What a killed run left of writing it is removed.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        require_local_output(path)?;
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(Error::settings("the output must be a file, not a folder").at(path));
        }
        match fs::metadata(path) {
            Ok(old) if !old.is_file() => {
                return Err(Error::settings("the output exists and is not a regular file").at(path));
            }
            Err(error) if error.kind() != NotFound => return Err(Error::io(path, error)),
            _ => {}
        }
        try_writing_in(&parent_of(path)).map_err(|e| e.at(path))?;
        remove_leftovers([path]);
        Ok(Self { file: Some(path.into()), _watches: Vec::from_iter(OutputWatch::start(path)) })
    }

    /// A folder, in which the run may replace files that have one of these extensions.
    pub fn folder(path: impl AsRef<Path>, extensions: &[&str]) -> Result<Self> {
        let path = path.as_ref();
        require_local_output(path)?;
        try_writing_in(path).map_err(|e| e.at(path))?;
        let mut files = if path.exists() { Contents::of(path)?.files } else { Vec::new() };
        files.retain(|file| has_extension(file, extensions));
        remove_leftovers(&files);
        Ok(Self { file: None, _watches: files.iter().filter_map(|file| OutputWatch::start(file)).collect() })
    }

    /// Names an input that this crate does not read, or has not read yet.
    pub fn spare(&self, input: impl AsRef<Path>) {
        guard::note_file(input.as_ref());
    }

    /// Fails if the file is one of the inputs so far. Call it once the loader is built, to learn that before the
    /// work and not after it. A folder's files are checked as each is written.
    pub fn check(&self) -> Result<()> {
        self.file.as_deref().map_or(Ok(()), guard::require_no_input)
    }
}

/// Tries the nearest folder that exists, so that a run that then fails leaves no new one.
fn try_writing_in(folder: &Path) -> Result<()> {
    let folder = path::absolute(folder).map_err(|e| Error::io(folder, e))?;
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
    match tempfile::tempfile_in(nearest) {
        Ok(_) => Ok(()),
        Err(error) => {
            Err(Error::trouble(format!("nothing can be written in {}: {error}", nearest.display())))
        }
    }
}
