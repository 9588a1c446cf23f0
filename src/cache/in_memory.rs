//! A cache's files in memory.
//!
//! They have no name in any folder, so the kernel frees them when the last process closes them, and the size of
//! /dev/shm is no limit. A process finds them among the open files of its user's other processes.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use memmap2::MmapOptions;

use super::VERSION;
use super::key::Key;
use super::log::Files;
use super::pool::has_members;
use crate::memory;

/// After waiting so long for another process, one makes a cache of its own.
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives `join` the files that another loader has under this name, or else new ones. It must join their pool.
pub(super) fn open<T>(name: Key, join: impl FnOnce(Files) -> T) -> io::Result<T> {
    // SAFETY: it only reads the process's user.
    let user = unsafe { libc::geteuid() };
    let name = format!("tch-feed-{VERSION}-{user}-{name}");
    let [index, entries] = ["index", "entries"].map(|file| format!("{name}.{file}"));
    let _turn = take_turn(&name);
    let in_process = |process: PathBuf| {
        process.metadata().ok().filter(|metadata| metadata.uid() == user)?;
        let index = find(&process, &index).filter(|index| has_members(index) != Some(false))?;
        Some(Files { index, entries: find(&process, &entries)? })
    };
    let mut processes = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    Ok(join(match processes.find_map(in_process) {
        Some(files) => files,
        None => Files { index: create(&index)?, entries: create(&entries)? },
    }))
}

/// Keeps ranks that start together from each making a cache. Only one socket can have a name, and it goes with its
/// process. Nothing is ever sent to it.
fn take_turn(name: &str) -> Option<UnixDatagram> {
    let address = SocketAddr::from_abstract_name(name).ok()?;
    let started = Instant::now();
    loop {
        match UnixDatagram::bind_addr(&address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(2));
            }
            outcome => return outcome.ok(),
        }
    }
}

fn find(process: &Path, name: &str) -> Option<File> {
    let wanted = PathBuf::from(format!("/memfd:{name} (deleted)"));
    let is_wanted = |descriptor: &PathBuf| fs::read_link(descriptor).is_ok_and(|target| target == wanted);
    let descriptors = fs::read_dir(process.join("fd")).ok()?.flatten().map(|entry| entry.path());
    // The other process may have closed it meanwhile, and given its number to another file.
    let mut opened = descriptors.filter(is_wanted).filter_map(|descriptor| reopen(&descriptor).ok());
    opened.find(|file| is_wanted(&own_descriptor(file)))
}

fn create(name: &str) -> io::Result<File> {
    let name = CString::new(name)?;
    // SAFETY: the name is a C string.
    let descriptor =
        unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and ours alone.
    let file = unsafe { File::from_raw_fd(descriptor) };
    // SAFETY: the file is open.
    unsafe { libc::fcntl(descriptor, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) };
    reopen(&own_descriptor(&file))
}

fn own_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// With a position and locks of its own. It does not wait, even if the number has passed to a pipe or a terminal.
fn reopen(descriptor: &Path) -> io::Result<File> {
    File::options().read(true).append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(descriptor)
}

/// Maps as much of the entries as there may ever be. It gives no bytes if that cannot be done safely.
pub(super) fn map(entries: &File) -> Bytes {
    // SAFETY: the file is open.
    let seals = unsafe { libc::fcntl(entries.as_raw_fd(), libc::F_GET_SEALS) };
    let cannot_shrink = seals >= 0 && seals & libc::F_SEAL_SHRINK != 0;
    let Some(len) = memory::mappable().filter(|_| cannot_shrink) else { return Bytes::new() };
    // SAFETY: the file cannot shrink, all who have it only append, and `Log` reads only what lies within it.
    let mapped = unsafe { MmapOptions::new().len(len).map(entries) };
    mapped.map_or(Bytes::new(), Bytes::from_owner)
}
