//! Declarations of `shim.cpp`.

use std::ffi::c_char;

use crate::ffi::{Handle, Status};

unsafe extern "C" {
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
