//! `libtorch.so`, which a package links though it needs nothing of it.
//!
//! That library is empty, but in a CUDA build it names all of NVIDIA's, and so does not load without them. An empty
//! one of the same name then lets packages for the CPU run.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::sync::OnceLock;

#[cfg(not(feature = "doc-only"))]
const EMPTY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libtorch.so"));
#[cfg(feature = "doc-only")]
const EMPTY: &[u8] = &[];

/// If this fails, loading the package says what is missing.
pub(super) fn provide() {
    static STAND_IN: OnceLock<Option<File>> = OnceLock::new();
    STAND_IN.get_or_init(|| if load(c"libtorch.so") { None } else { load_empty() });
}

fn load(name: &CStr) -> bool {
    // SAFETY: `name` is a C string, and the library has no code of its own.
    !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) }.is_null()
}

/// The file stays open, so that its path never stands for another.
fn load_empty() -> Option<File> {
    // SAFETY: the name is a C string.
    let descriptor @ 0.. = (unsafe { libc::memfd_create(c"libtorch.so".as_ptr(), libc::MFD_CLOEXEC) }) else {
        return None;
    };
    // SAFETY: the descriptor is new, and ours.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(EMPTY).ok()?;
    load(&CString::new(format!("/proc/self/fd/{descriptor}")).ok()?).then_some(file)
}
