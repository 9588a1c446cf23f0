//! Declarations of `shim.cpp`.

use std::ffi::{c_char, c_int, c_void};

use crate::ffi::{Handle, Status};

unsafe extern "C" {
    pub(super) fn tch_feed_gloo_new(
        store: Handle,
        prefix: *const c_char,
        host: *const c_char,
        rank: c_int,
        world: c_int,
        timeout_ms: i64,
        out: &mut Handle,
    ) -> Status;
    pub(super) fn tch_feed_gloo_free(group: Handle);
    pub(super) fn tch_feed_gloo_all_reduce(
        group: Handle,
        tensor: *const c_void,
        operation: c_int,
        out: &mut Handle,
    ) -> Status;
    pub(super) fn tch_feed_gloo_broadcast(
        group: Handle,
        tensor: *const c_void,
        from: c_int,
        out: &mut Handle,
    ) -> Status;
    pub(super) fn tch_feed_work_wait(work: Handle, timeout_ms: i64, is_done: &mut bool) -> Status;
    pub(super) fn tch_feed_work_free(work: Handle);
    pub(super) fn tch_feed_set_gradient(parameter: *const c_void, gradient: *const c_void) -> Status;
}
