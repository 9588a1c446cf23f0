//! Keeps a run's outputs from replacing its inputs.
//!
//! A run has few outputs and may have millions of inputs. So the existing files that it is going to replace
//! are watched, and whatever opens or lists an input says so here.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::parallel;
use crate::sync::lock;

/// A device and an inode, which are the same under any link and any spelling of a path.
type FileId = (u64, u64);

struct WatchedFile {
    /// With its links resolved.
    path: PathBuf,
    is_input: bool,
}

static WATCHED: Mutex<BTreeMap<FileId, WatchedFile>> = Mutex::new(BTreeMap::new());
/// Spares the workers the lock in the usual run, which replaces nothing.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

/// Watches one file until it is dropped.
#[derive(Debug)]
pub(crate) struct OutputWatch(FileId);

impl OutputWatch {
    /// It is `None` if there is no such file yet.
    pub(crate) fn start(output: &Path) -> Option<Self> {
        let path = output.canonicalize().ok()?;
        let id = id_of(&path.metadata().ok()?);
        let mut watched = lock(&WATCHED);
        watched.entry(id).or_insert(WatchedFile { path, is_input: false });
        IS_WATCHING.store(true, Relaxed);
        Some(Self(id))
    }
}

impl Drop for OutputWatch {
    fn drop(&mut self) {
        let mut watched = lock(&WATCHED);
        watched.remove(&self.0);
        IS_WATCHING.store(!watched.is_empty(), Relaxed);
    }
}

/// Fails if the file is watched, and has turned out to be an input.
pub(crate) fn require_no_input(output: &Path) -> Result<()> {
    let is_input = |old: Metadata| lock(&WATCHED).get(&id_of(&old)).is_some_and(|watched| watched.is_input);
    if fs::metadata(output).is_ok_and(is_input) {
        return Err(Error::settings("the output would replace an input").at(output));
    }
    Ok(())
}

/// Says that the run reads this file.
pub(crate) fn note_read(metadata: &Metadata) {
    if IS_WATCHING.load(Relaxed)
        && let Some(watched) = lock(&WATCHED).get_mut(&id_of(metadata))
    {
        watched.is_input = true;
    }
}

fn watched_paths() -> Vec<PathBuf> {
    lock(&WATCHED).values().map(|watched| watched.path.clone()).collect()
}

pub(crate) fn note_file(path: &Path) {
    if let Ok(metadata) = fs::metadata(path) {
        note_read(&metadata);
    }
}

/// Says that these files belong to a set, whether or not the run gets to read them. Only those with the
/// extension of a watched file are looked up, so a million JPEGs cost nothing beside a table of predictions.
pub(crate) fn note_listed(files: impl IntoIterator<Item = impl AsRef<Path>>) {
    let extension_of = |path: &Path| path.extension().map(|extension| extension.to_ascii_lowercase());
    let mut extensions: Vec<_> = watched_paths().iter().map(|path| extension_of(path)).collect();
    extensions.dedup();
    if extensions.is_empty() {
        return;
    }
    let alike = files.into_iter().filter(|file| extensions.contains(&extension_of(file.as_ref())));
    let alike: Vec<PathBuf> = alike.map(|file| file.as_ref().into()).collect();
    parallel::map_waiting(1, &alike, |file| note_file(file));
}

/// Says that the files under a folder which `belongs` accepts are part of a set, without listing them.
pub(crate) fn note_under(folder: &Path, belongs: impl Fn(&Path) -> bool) {
    if !IS_WATCHING.load(Relaxed) {
        return;
    }
    let Ok(folder) = folder.canonicalize() else { return };
    for path in watched_paths().iter().filter(|path| path.starts_with(&folder) && belongs(path)) {
        note_file(path);
    }
}

/// Says that a table which is named as a split belongs to a set, unless it holds an earlier run's predictions.
pub(crate) fn note_split_table(table: &Path) {
    const PREDICTIONS: [&[u8]; 3] = [b"id,label,prediction,probability", b"id,label_0,", b"id,name,label_0,"];
    if !IS_WATCHING.load(Relaxed) || !table.is_file() {
        return;
    }
    let mut start = Vec::new();
    // One that cannot be read is not known to be ours.
    let _ = File::open(table).and_then(|file| file.take(64).read_to_end(&mut start));
    if !PREDICTIONS.iter().any(|header| start.starts_with(header)) {
        note_file(table);
    }
}
