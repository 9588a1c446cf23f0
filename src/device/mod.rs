//! The way onto the device: finding CUDA, host buffers and the upload stream.

mod buffer;
mod cuda;
pub(crate) mod script;
mod shim;
pub(crate) mod store;
mod upload;

use std::sync::Mutex;

pub(crate) use buffer::{Buffer, Buffers, prefer_huge_pages};
pub(crate) use cuda::check;
pub use cuda::{TORCH_VERSION, cuda_devices};
use tch::{Device, Tensor};
pub(crate) use upload::{Staged, Uploader};

use crate::error::{Result, lock};

/// A tensor that stays on the device for a loader's life, such as a bank of images.
pub(crate) struct Resident(Mutex<Tensor>);

impl Resident {
    /// The copy blocks, so it is complete before the side stream can read it.
    pub(crate) fn upload(host: &Tensor, device: Device) -> Result<Self> {
        Ok(Self(Mutex::new(host.f_to_device(device)?)))
    }

    /// A view, which must not reach the user.
    pub(crate) fn get(&self) -> Tensor {
        lock(&self.0).shallow_clone()
    }
}
