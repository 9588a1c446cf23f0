//! A TorchScript module.

use std::ffi::{CStr, c_char};
use std::mem::{size_of, transmute, transmute_copy};
use std::path::Path;

use tch::{CModule, Device, IValue, Tensor, TrainableCModule};

use super::output::{describe, pick};
use super::shim;
use crate::error::{Error, ErrorKind, Result, torch_message};
use crate::ffi::{self, Handle, Status};
use crate::{device, storage};

// In every tch that we support, both types are nothing but a `torch::jit::Module*`.
const _: () = assert!(size_of::<CModule>() == size_of::<Handle>());
const _: () = assert!(size_of::<TrainableCModule>() == size_of::<Handle>());

fn handle(module: &CModule) -> Handle {
    // SAFETY: a `CModule` is one pointer.
    unsafe { transmute_copy(module) }
}

fn new_module(call: impl FnOnce(&mut Handle) -> Status) -> Result<CModule> {
    let handle = ffi::create(ErrorKind::Model, call)?;
    // SAFETY: a `CModule` is one pointer, to a module made with `new`.
    Ok(unsafe { transmute::<Handle, CModule>(handle) })
}

/// A module from TorchScript source, in training mode, which may call `self.inner`.
#[cfg(test)]
pub(crate) fn define(source: &str, inner: Option<&CModule>) -> CModule {
    let source = std::ffi::CString::new(source).unwrap();
    let inner = inner.map_or(std::ptr::null_mut(), handle);
    // SAFETY: `source` is a C string, and `inner` is null or alive.
    new_module(|out| unsafe { shim::tch_feed_module_define(source.as_ptr(), inner, out) }).unwrap()
}

/// One argument of `forward`.
pub(crate) struct Argument {
    pub name: String,
    /// As Python spells it, such as `Optional[int]`.
    pub annotation: String,
}

#[derive(Debug)]
pub(crate) struct Script {
    module: CModule,
    /// Whether the user is training the same module, so that its mode is not ours to change.
    is_live: bool,
}

impl Script {
    pub(crate) fn new(module: CModule) -> Self {
        Self { module, is_live: false }
    }

    pub(crate) fn load(path: &Path, device: Device) -> Result<Self> {
        device::check(device)?;
        storage::open(path)?;
        let module = CModule::load_on_device(path, device).map_err(|error| {
            let message = torch_message(&error);
            let cause = message.split(". ").next().unwrap_or_default();
            Error::model(format!("this is not a TorchScript model ({cause})"))
                .at(path)
                .hint("export one with torch.jit.script or torch.jit.trace, not torch.save")
        })?;
        Ok(Self::new(module))
    }

    pub(crate) fn live(module: &TrainableCModule) -> Result<Self> {
        // SAFETY: a `TrainableCModule` is one pointer to a live module.
        let module = new_module(|out| unsafe { shim::tch_feed_module_share(transmute_copy(module), out) })?;
        Ok(Self { module, is_live: true })
    }

    /// The module as it is now, in eval mode. Of a live one it is a twin that shares only the
    /// tensors, so the training goes on in its own mode.
    pub(crate) fn in_eval_mode(&mut self) -> Result<Self> {
        let copy = if self.is_live { shim::tch_feed_module_twin } else { shim::tch_feed_module_share };
        // SAFETY: the module is alive.
        let module = new_module(|out| unsafe { copy(handle(&self.module), out) })?;
        // SAFETY: the module is alive, and `&mut self` keeps other threads from running it.
        unsafe { shim::tch_feed_module_eval(handle(&module)) }.check(ErrorKind::Model)?;
        Ok(Self::new(module))
    }

    /// The arguments of `forward`, after `self`.
    pub(crate) fn arguments(&self) -> Result<Vec<Argument>> {
        unsafe extern "C" fn push(list: Handle, name: *const c_char, annotation: *const c_char) {
            // SAFETY: the shim passes back our list, with two C strings.
            unsafe {
                let text = |pointer| CStr::from_ptr(pointer).to_string_lossy().into_owned();
                let argument = Argument { name: text(name), annotation: text(annotation) };
                (*list.cast::<Vec<Argument>>()).push(argument);
            }
        }
        let mut list = Vec::<Argument>::new();
        // SAFETY: the module is alive, and `push` gets the list that it expects.
        unsafe { shim::tch_feed_module_arguments(handle(&self.module), (&raw mut list).cast(), push) }
            .check(ErrorKind::Model)?;
        Ok(list)
    }

    /// Runs `forward`, and takes the part of its output that `key` names, or else the usual one.
    pub(crate) fn call(&self, inputs: &[IValue], key: Option<&str>) -> Result<Tensor> {
        let output = self.module.forward_is(inputs).map_err(|error| {
            let shapes = inputs.iter().map(describe).collect::<Vec<_>>().join(", ");
            Error::model(format!("the model failed on the input {shapes}: {}", torch_message(&error)))
        })?;
        pick(output, key)
    }
}
