//! The Rust side of what the C++ shims share: their errors, and ownership of their objects.

use std::ffi::{CStr, c_char, c_void};

use crate::error::{Error, ErrorKind, Result, torch_message};

/// A pointer to a C++ object.
pub(crate) type Handle = *mut c_void;

/// Null, or a message that we must free.
#[repr(transparent)]
#[must_use]
pub(crate) struct Status(*mut c_char);

impl Status {
    pub(crate) fn check(self, kind: ErrorKind) -> Result<()> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: a status that is not null is a C string from `strdup`, and `self` is consumed.
        let message = unsafe {
            let message = CStr::from_ptr(self.0).to_string_lossy().into_owned();
            libc::free(self.0.cast());
            message
        };
        Err(Error::new(kind, torch_message(&message)))
    }
}

/// Calls a function whose last argument receives a new object.
pub(crate) fn create(kind: ErrorKind, call: impl FnOnce(&mut Handle) -> Status) -> Result<Handle> {
    let mut handle = std::ptr::null_mut();
    call(&mut handle).check(kind)?;
    Ok(handle)
}

/// An owned C++ object.
#[derive(Debug)]
pub(crate) struct CppObject {
    handle: Handle,
    free: unsafe extern "C" fn(Handle),
}

impl CppObject {
    /// As [`create`], with the function that frees the object.
    pub(crate) fn new(
        kind: ErrorKind,
        free: unsafe extern "C" fn(Handle),
        call: impl FnOnce(&mut Handle) -> Status,
    ) -> Result<Self> {
        Ok(Self { handle: create(kind, call)?, free })
    }

    pub(crate) fn handle(&self) -> Handle {
        self.handle
    }
}

impl Drop for CppObject {
    fn drop(&mut self) {
        // SAFETY: `free` is the shim's destructor for `handle`, and runs once.
        unsafe { (self.free)(self.handle) }
    }
}
