//! Writing files atomically.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::error::{Error, Result};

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
    let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(failed)?;
    let partial = tempfile::Builder::new()
        .prefix(&partial_prefix(path))
        .suffix(".partial")
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .map_err(failed)?
        .into_temp_path();
    write(&partial)?;
    File::open(&partial).and_then(|file| file.sync_all()).map_err(failed)?;
    partial.persist(path).map_err(|e| failed(e.error))
}

fn partial_prefix(path: &Path) -> String {
    format!(".{}.", path.file_name().unwrap_or_default().to_string_lossy())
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
