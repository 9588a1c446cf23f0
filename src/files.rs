//! Reading whole files under a limit, walking folders, and writing files atomically.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, bad_data};

/// Opens a regular file and gives its length. Opening a pipe would wait for a writer for ever.
pub(crate) fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = fs::metadata(path).map_err(|e| Error::io(path, e))?;
    if !metadata.is_file() {
        let what = if metadata.is_dir() { "a folder" } else { "a pipe or device" };
        return Err(Error::data(format!("this is {what}, not a file")).at(path));
    }
    Ok((File::open(path).map_err(|e| Error::io(path, e))?, metadata.len()))
}

/// Replaces the contents of `bytes` with the file, unless it is longer than `limit`.
pub(crate) fn read(path: &Path, limit: u64, bytes: &mut Vec<u8>) -> Result<()> {
    let (file, len) = open(path)?;
    if len > limit {
        return Err(Error::data(format!("the file has {len} bytes, over the limit of {limit}")).at(path));
    }
    bytes.clear();
    bytes.reserve(len as usize);
    file.take(len).read_to_end(bytes).map_err(|e| Error::io(path, e))?;
    Ok(())
}

/// The file as UTF-8 text, without a byte-order mark.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    read(path, limit, &mut bytes)?;
    let text = String::from_utf8(bytes).map_err(|_| Error::data("the file is not UTF-8 text").at(path))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Whether a name is clutter that an operating system or archiver left.
pub(crate) fn is_clutter(name: &[u8]) -> bool {
    name.starts_with(b".") || name == b"__MACOSX" || name.eq_ignore_ascii_case(b"Thumbs.db")
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|e| own.eq_ignore_ascii_case(e)))
}

/// The folders directly in `root`, sorted by name.
pub(crate) fn subfolders(root: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(root).map_err(|e| Error::io(root, e))? {
        let entry = entry.map_err(|e| Error::io(root, e))?;
        let path = entry.path();
        if !is_clutter(entry.file_name().as_encoded_bytes()) && !entry.file_type().is_ok_and(|t| t.is_file())
        {
            // A dangling link may be a class on a disk that is not mounted.
            if fs::metadata(&path).map_err(|e| Error::io(&path, e))?.is_dir() {
                folders.push(path);
            }
        }
    }
    folders.sort();
    Ok(folders)
}

/// The files under `root` with one of the extensions, sorted by folder and then by name, as
/// torchvision sorts them. A dangling link is listed, so that reading it reports it.
pub(crate) fn walk(root: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let walker = walkdir::WalkDir::new(root).follow_links(true).into_iter();
    let mut files = Vec::new();
    for entry in walker.filter_entry(|e| e.depth() == 0 || !is_clutter(e.file_name().as_encoded_bytes())) {
        let path = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => entry.into_path(),
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                match error.into_io_error() {
                    Some(e) if e.kind() == io::ErrorKind::NotFound && path != root => path,
                    Some(e) => return Err(Error::io(&path, e)),
                    None => bad_data!("{}: this link leads back to a folder above it", path.display()),
                }
            }
        };
        if has_extension(&path, extensions) {
            files.push(path);
        }
    }
    files.sort_by_cached_key(|path| {
        (path.parent().map(|p| p.as_os_str().to_owned()), path.file_name().map(|n| n.to_owned()))
    });
    Ok(files)
}

/// Has `write` fill a hidden file beside `path`, then renames it, so `path` is never half written.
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
    has_extension(file, &["partial"])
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
