//! Writing files atomically.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::guard::require_no_input;
use super::turn::Turn;
use crate::cache::make_private_folder;
use crate::error::{Error, Result};
use crate::random::hash_bytes;
use crate::storage::listing::contents::parent_of;
use crate::storage::url::is_url;
use crate::sync::lock;

const PARTIAL_ENDING: &str = ".partial";
/// The letters and digits before that ending, which tell one writer's file from another's.
const RANDOM_LETTERS: usize = 6;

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
    fn beside(path: &Path, mode: u32) -> io::Result<Self> {
        let folder = parent_of(path);
        fs::create_dir_all(&folder)?;
        let mut all = lock(&PARTIAL_FILES);
        let all = all.as_mut().ok_or_else(|| io::Error::other("the process is ending"))?;
        let file = tempfile::Builder::new()
            .prefix(&partial_prefix(path))
            .rand_bytes(RANDOM_LETTERS)
            .suffix(PARTIAL_ENDING)
            .permissions(Permissions::from_mode(mode))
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
/// written. Missing folders are made, and a file that is replaced keeps its permissions.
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
    // The hidden file is not locked, since the caller's writer may want to lock it, as HDF5's does.
    put(path, Readers::AsBefore, |partial| write(partial).map_err(|e| Error::callback(e).at(path)))
}

/// Who may read a file that is written.
#[derive(Clone, Copy)]
pub(crate) enum Readers<'a> {
    /// Those of the file that it replaces, or else whomever the umask allows.
    AsBefore,
    /// Those of another file, whose contents it gives away.
    Of(&'a Path),
    /// Only the user, as in a cache. That goes for the folders that are made, too.
    Owner,
}

/// [`write_atomically`], with our own errors.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    replace_for(path, Readers::AsBefore, write)
}

fn replace_for(path: &Path, readers: Readers, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    // Until the file has its name, the lock tells other processes that it is no leftover.
    let mut _turn = None;
    put(path, readers, |partial| {
        _turn = Turn::try_take(File::open(partial).map_err(|e| Error::io(path, e))?);
        write(partial)
    })
}

fn put(path: &Path, readers: Readers, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = |e| Error::io(path, e);
    require_local_output(path)?;
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(Error::settings("the output exists and is not a regular file").at(path));
    }
    require_no_input(path)?;
    let model = match readers {
        Readers::AsBefore => old,
        Readers::Of(other) => fs::metadata(other).ok(),
        Readers::Owner => None,
    };
    if matches!(readers, Readers::Owner) {
        make_private_folder(&parent_of(path)).map_err(failed)?;
    }
    let is_open_to_all = model.is_none() && matches!(readers, Readers::AsBefore);
    let partial = Partial::beside(path, if is_open_to_all { 0o666 } else { 0o600 }).map_err(failed)?;
    write(&partial.0)?;
    let file = File::open(&partial.0).map_err(failed)?;
    if let Some(model) = model {
        copy_permissions(&model, &file);
    }
    file.sync_all().map_err(failed)?;
    // A file may be read for the first time while its replacement is being made.
    require_no_input(path)?;
    fs::rename(&partial.0, path).map_err(failed)
}

/// Some disks have no owners or modes, and there the file stays as it was made.
fn copy_permissions(from: &Metadata, to: &File) {
    const GROUP: u32 = 0o070;
    let mut mode = from.mode() & 0o777;
    if fchown(to, None, Some(from.gid())).is_err() {
        // The group is another, and gets no more than everyone had.
        mode = mode & !GROUP | mode << 3 & GROUP;
    }
    let _ = to.set_permissions(Permissions::from_mode(mode));
}

/// A URL would else become a local folder with a name such as `s3:`.
pub(crate) fn require_local_output(path: &Path) -> Result<()> {
    if is_url(path) {
        return Err(Error::settings("an output cannot be a URL")
            .at(path)
            .hint("write it to the disk, and upload it afterwards"));
    }
    Ok(())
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

/// What comes before the random letters, if this is the name of a hidden file of ours.
fn prefix_of_partial(name: &str) -> Option<&str> {
    let rest = name.strip_suffix(PARTIAL_ENDING)?;
    let (prefix, letters) = rest.split_at_checked(rest.len().checked_sub(RANDOM_LETTERS)?)?;
    letters.bytes().all(|letter| letter.is_ascii_alphanumeric()).then_some(prefix)
}

/// Removes what killed processes left of writing these outputs. It lists each of their folders once.
pub(crate) fn remove_leftovers(outputs: impl IntoIterator<Item = impl AsRef<Path>>) {
    let mut prefixes = HashMap::<PathBuf, HashSet<String>>::new();
    for output in outputs {
        prefixes.entry(parent_of(output.as_ref())).or_default().insert(partial_prefix(output.as_ref()));
    }
    for (folder, prefixes) in prefixes {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_ours = name.to_str().and_then(prefix_of_partial).is_some_and(|own| prefixes.contains(own));
            if is_ours
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && let Some(_turn) = File::open(entry.path()).ok().and_then(Turn::try_take)
            {
                // One that stays costs only its room.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// [`replace`] for output that goes through a writer.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    write_for(path, Readers::AsBefore, fill)
}

pub(crate) fn write_for(
    path: &Path,
    readers: Readers,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<()> {
    replace_for(path, readers, |partial| {
        let written = File::create(partial).map(BufWriter::new).and_then(|mut out| {
            fill(&mut out)?;
            out.flush()
        });
        written.map_err(|e| Error::io(path, e))
    })
}

/// For a file whose name we choose. Fails if it exists and does not begin as ours do, since it is then the user's.
pub(crate) fn require_own(path: &Path, start: &[u8]) -> Result<()> {
    let mut found = Vec::new();
    if path.is_file() {
        let read = File::open(path).and_then(|file| file.take(start.len() as u64).read_to_end(&mut found));
        read.map_err(|e| Error::io(path, e))?;
    }
    // An empty file has nothing to lose.
    if found.is_empty() || found == start {
        return Ok(());
    }
    Err(Error::settings("tch-feed did not write this file, but needs its name").at(path).hint("move it away"))
}
