//! Declarations of `shim.cpp`.

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::error::{Error, ErrorKind, Result, torch_message};

/// A pointer to a C++ object.
pub(super) type Handle = *mut c_void;

/// Null, or a message that we must free.
#[repr(transparent)]
#[must_use]
pub(super) struct Status(*mut c_char);

impl Status {
    pub(super) fn check(self, kind: ErrorKind) -> Result<()> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: a status that is not null is a C string from `strdup`, and `self` is consumed.
        let message = unsafe {
            let message = CStr::from_ptr(self.0).to_string_lossy().into_owned();
            free(self.0.cast());
            message
        };
        Err(Error::new(kind, torch_message(&message)))
    }
}

/// Calls a function whose last argument receives a new object.
pub(super) fn create(kind: ErrorKind, call: impl FnOnce(&mut Handle) -> Status) -> Result<Handle> {
    let mut handle = std::ptr::null_mut();
    call(&mut handle).check(kind).map(|()| handle)
}

unsafe extern "C" {
    fn free(pointer: *mut c_void);

    pub(super) fn tch_feed_load_cuda() -> Status;

    pub(super) fn tch_feed_pinned(shape: *const i64, rank: usize, kind: c_int, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_wrap(
        data: *mut u8,
        shape: *const i64,
        rank: usize,
        kind: c_int,
        owner: Handle,
        release: unsafe extern "C" fn(Handle),
        out: &mut Handle,
    ) -> Status;

    pub(super) fn tch_feed_stream_new(device: c_int, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_stream_free(stream: Handle);
    pub(super) fn tch_feed_stream_enter(stream: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_stream_leave(guard: Handle);
    pub(super) fn tch_feed_stream_synchronize(stream: Handle) -> Status;
    #[cfg(test)]
    pub(super) fn tch_feed_current_is_idle(side: Handle, out: &mut bool) -> Status;
    pub(super) fn tch_feed_event_record(stream: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_event_free(event: Handle);
    pub(super) fn tch_feed_current_waits_for(side: Handle, event: Handle) -> Status;
    pub(super) fn tch_feed_current_uses(side: Handle, tensor: *const c_void) -> Status;

    pub(super) fn tch_feed_module_share(module: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_module_arguments(
        module: Handle,
        list: Handle,
        each: unsafe extern "C" fn(Handle, *const c_char, *const c_char),
    ) -> Status;
    pub(super) fn tch_feed_module_eval(module: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_module_restore(modes: Handle) -> Status;
    #[cfg(test)]
    pub(super) fn tch_feed_module_define(source: *const c_char, out: &mut Handle) -> Status;

    pub(super) fn tch_feed_store_new(
        host: *const c_char,
        port: u16,
        serve: bool,
        timeout_ms: i64,
        out: &mut Handle,
    ) -> Status;
    pub(super) fn tch_feed_store_free(store: Handle);
    pub(super) fn tch_feed_store_set(
        store: Handle,
        key: *const c_char,
        data: *const u8,
        len: usize,
    ) -> Status;
    pub(super) fn tch_feed_store_get(
        store: Handle,
        key: *const c_char,
        into: Handle,
        take: unsafe extern "C" fn(Handle, *const u8, usize),
    ) -> Status;
    pub(super) fn tch_feed_store_add(store: Handle, key: *const c_char, amount: i64, out: &mut i64)
    -> Status;
    pub(super) fn tch_feed_store_delete(store: Handle, key: *const c_char) -> Status;
}
