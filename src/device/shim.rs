//! Declarations of `shim.cpp`.

use std::ffi::{c_int, c_void};

use crate::ffi::{Handle, Status};

unsafe extern "C" {
    pub(super) safe fn tch_feed_load_cuda() -> Status;
    pub(super) safe fn tch_feed_set_device(device: c_int) -> Status;

    pub(super) fn tch_feed_pinned(
        device: c_int,
        shape: *const i64,
        rank: usize,
        kind: c_int,
        out: &mut Handle,
    ) -> Status;
    pub(super) fn tch_feed_wrap(
        data: *mut u8,
        shape: *const i64,
        rank: usize,
        kind: c_int,
        owner: Handle,
        release: unsafe extern "C" fn(Handle),
        out: &mut Handle,
    ) -> Status;

    pub(super) safe fn tch_feed_stream_from_pool(device: c_int, out: &mut Handle) -> Status;
    pub(super) safe fn tch_feed_stream_current(device: c_int, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_stream_free(stream: Handle);
    #[cfg(feature = "collectives")]
    pub(super) fn tch_feed_stream_native(stream: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_stream_enter(stream: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_stream_leave(guard: Handle);
    pub(super) fn tch_feed_stream_synchronize(stream: Handle) -> Status;
    pub(super) fn tch_feed_stream_wait_for(stream: Handle, event: Handle) -> Status;
    pub(super) fn tch_feed_stream_claim(stream: Handle, tensor: *const c_void) -> Status;

    pub(super) fn tch_feed_event_record(stream: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_event_is_done(event: Handle, out: &mut bool) -> Status;
    pub(super) fn tch_feed_event_synchronize(event: Handle) -> Status;
    pub(super) fn tch_feed_event_free(event: Handle);
}
