//! A TorchScript module's signature and mode, which tch does not show.

use std::ffi::{CStr, c_char};
use std::mem::{size_of, transmute, transmute_copy};

use tch::{CModule, TrainableCModule};

use super::shim::{self, Handle};
use crate::error::{ErrorKind, Result};

// In every tch that we support, both types are nothing but a `torch::jit::Module*`.
const _: () = assert!(
    size_of::<CModule>() == size_of::<Handle>() && size_of::<TrainableCModule>() == size_of::<Handle>()
);

fn handle(module: &CModule) -> Handle {
    // SAFETY: a `CModule` is one pointer.
    unsafe { transmute_copy(module) }
}

fn new_module(call: impl FnOnce(&mut Handle) -> shim::Status) -> Result<CModule> {
    // SAFETY: a `CModule` is one pointer, to a module made with `new`.
    shim::create(ErrorKind::Model, call).map(|handle| unsafe { transmute::<Handle, CModule>(handle) })
}

/// A second handle on the same module and weights.
pub(crate) fn share(module: &TrainableCModule) -> Result<CModule> {
    // SAFETY: a `TrainableCModule` is one pointer to a live module.
    new_module(|out| unsafe { shim::tch_feed_module_share(transmute_copy(module), out) })
}

/// A module from TorchScript source, in training mode.
#[cfg(test)]
pub(crate) fn define(source: &str) -> CModule {
    let source = std::ffi::CString::new(source).unwrap();
    // SAFETY: `source` is a C string.
    new_module(|out| unsafe { shim::tch_feed_module_define(source.as_ptr(), out) }).unwrap()
}

/// The name and type of each argument of `forward`, after `self`.
pub(crate) fn arguments(module: &CModule) -> Result<Vec<(String, String)>> {
    unsafe extern "C" fn push(list: Handle, name: *const c_char, kind: *const c_char) {
        // SAFETY: the shim passes back our list, with two C strings.
        unsafe {
            let [name, kind] = [name, kind].map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
            (*list.cast::<Vec<(String, String)>>()).push((name, kind));
        }
    }
    let mut list = Vec::<(String, String)>::new();
    // SAFETY: the module is alive, and `push` gets the list that it expects.
    unsafe { shim::tch_feed_module_arguments(handle(module), (&raw mut list).cast(), push) }
        .check(ErrorKind::Model)?;
    Ok(list)
}

/// Holds a module in eval mode, and gives each submodule its own mode back when dropped.
pub(crate) struct EvalMode(Handle);

impl EvalMode {
    pub(crate) fn new(module: &mut CModule) -> Result<Self> {
        // SAFETY: the module is alive. The saved list holds its own references to the submodules.
        shim::create(ErrorKind::Model, |out| unsafe { shim::tch_feed_module_eval(handle(module), out) })
            .map(Self)
    }
}

impl Drop for EvalMode {
    fn drop(&mut self) {
        // SAFETY: the list came from `tch_feed_module_eval`, and this call frees it.
        if let Err(error) = unsafe { shim::tch_feed_module_restore(self.0) }.check(ErrorKind::Model) {
            crate::error::warning!("the model's mode was not restored: {error}");
        }
    }
}
