//! Writing files atomically.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::listing::parent_of;
use crate::error::{Error, Result};
use crate::random::hash_bytes;
use crate::sync::lock;

/// The hidden files that are being written. It is `None` once they have been removed.
static PARTIAL_FILES: Mutex<Option<Vec<PathBuf>>> = Mutex::new(Some(Vec::new()));

/// Removes the hidden files of all atomic writes that are under way, and makes later ones fail. Call it
/// when a signal is about to end the process, from an ordinary thread as `ctrlc` and `signal-hook` give you.
pub fn remove_partial_files() {
    for path in lock(&PARTIAL_FILES).take().into_iter().flatten() {
        // It may have been renamed just now.
        let _ = fs::remove_file(path);
    }
}

/// A hidden file beside the output, which is removed unless it is kept.
struct Partial(PathBuf);

impl Partial {
    fn beside(path: &Path) -> io::Result<Self> {
        let folder = parent_of(path);
        fs::create_dir_all(&folder)?;
        let mut all = lock(&PARTIAL_FILES);
        let all = all.as_mut().ok_or_else(|| io::Error::other("the process is ending"))?;
        let file = tempfile::Builder::new()
            .prefix(&partial_prefix(path))
            .suffix(".partial")
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        let (_, partial) = file.keep()?;
        all.push(partial.clone());
        Ok(Self(partial))
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let mut all = lock(&PARTIAL_FILES);
        // After a rename there is nothing to remove.
        let _ = fs::remove_file(&self.0);
        all.iter_mut().for_each(|all| all.retain(|path| *path != self.0));
    }
}

/// Has `write` fill a hidden file beside `path`, and then renames it, so that `path` is never half
/// written. Missing folders are made.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let checkpoint = folder.path().join("runs/weights.ot");
/// let store = tch_feed::tch::nn::VarStore::new(tch_feed::Device::Cpu);
/// tch_feed::write_atomically(&checkpoint, |partial| Ok(store.save(partial)?))?;
/// # anyhow::Ok(())
/// ```
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    replace(path, |partial| write(partial).map_err(|e| Error::callback(e).at(path)))
}

/// [`write_atomically`], with our own errors.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = |e| Error::io(path, e);
    if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
        return Err(Error::settings("the output exists and is not a regular file").at(path));
    }
    let partial = Partial::beside(path).map_err(failed)?;
    write(&partial.0)?;
    File::open(&partial.0).and_then(|file| file.sync_all()).map_err(failed)?;
    fs::rename(&partial.0, path).map_err(failed)
}

fn partial_prefix(path: &Path) -> String {
    /// Leaves room for the rest within the 255 bytes of a name.
    const LONGEST: usize = 200;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.len() <= LONGEST {
        return format!(".{name}.");
    }
    let start: String = name.chars().take(LONGEST / char::MAX.len_utf8()).collect();
    format!(".{start}-{:016x}.", hash_bytes(name.as_bytes()))
}

/// Whether `file` is what a killed process left of writing `path`.
#[cfg(feature = "slides")]
pub(crate) fn is_partial_of(file: &Path, path: &Path) -> bool {
    let name = || file.file_name().unwrap_or_default().to_string_lossy();
    file.extension() == Some("partial".as_ref())
        && name().strip_prefix(&partial_prefix(path)).is_some_and(|rest| rest.matches('.').count() == 1)
}

/// [`replace`] for output that goes through a writer.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    replace(path, |partial| {
        let written = File::create(partial).map(BufWriter::new).and_then(|mut out| {
            fill(&mut out)?;
            out.flush()
        });
        written.map_err(|e| Error::io(path, e))
    })
}
