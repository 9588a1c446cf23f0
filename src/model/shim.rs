//! Declarations of `shim.cpp`.

use std::ffi::c_char;

use crate::ffi::{Handle, Status};

unsafe extern "C" {
    pub(super) fn tch_feed_module_share(module: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_module_twin(module: Handle, out: &mut Handle) -> Status;
    pub(super) fn tch_feed_module_eval(module: Handle) -> Status;
    pub(super) fn tch_feed_module_arguments(
        module: Handle,
        list: Handle,
        each: unsafe extern "C" fn(Handle, *const c_char, *const c_char),
    ) -> Status;
    #[cfg(test)]
    pub(super) fn tch_feed_module_define(source: *const c_char, inner: Handle, out: &mut Handle) -> Status;
}
