//! Loads libtorch's CUDA backend, and says why it is unusable when it is.

use std::path::Path;
use std::sync::OnceLock;

use tch::{Cuda, Device, Kind, Tensor};

use super::shim;
use crate::error::{Error, ErrorKind, Result, torch_message};

/// The version of libtorch that this crate was built against.
pub const TORCH_VERSION: &str = env!("TCH_FEED_TORCH");

/// libtorch decides once, on first use, whether it has CUDA, so this has to run before `main`.
// SAFETY: `.init_array` holds pointers to C functions, and this one needs nothing from `main`.
#[cfg(not(feature = "doc-only"))]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn load() {
        load_failure();
    }
    load
};

fn load_failure() -> Option<&'static str> {
    static FAILURE: OnceLock<Option<String>> = OnceLock::new();
    let load = || shim::tch_feed_load_cuda().check(ErrorKind::Device);
    FAILURE.get_or_init(|| load().err().map(|e| e.to_string())).as_deref()
}

/// The number of usable CUDA devices, or an error that says why there is none.
pub fn cuda_devices() -> Result<usize> {
    let unusable = |why: String| Error::new(ErrorKind::Device, format!("CUDA is not usable: {why}"));
    if let Some(failure) = load_failure() {
        let has_driver = ["/dev/nvidiactl", "/dev/dxg"].iter().any(|path| Path::new(path).exists());
        return Err(unusable(match has_driver {
            true => format!("libtorch's CUDA libraries did not load ({failure})"),
            false => "this machine has no NVIDIA driver".into(),
        }));
    }
    match Cuda::device_count() {
        count @ 1.. => Ok(count as usize),
        _ => {
            // Only a failed operation makes libtorch give its reason.
            let attempt = Tensor::f_zeros([1], (Kind::Uint8, Device::Cuda(0)));
            Err(unusable(attempt.err().map_or("no device is visible".into(), |e| torch_message(&e))))
        }
    }
}

/// Fails unless batches can be delivered on `device`.
pub(crate) fn check(device: Device) -> Result<()> {
    let problem = match device {
        Device::Cpu => return Ok(()),
        Device::Cuda(index) => match cuda_devices()? {
            count if index < count => return Ok(()),
            count => format!("cuda:{index} was asked for, but there are only {count} CUDA devices"),
        },
        other => format!("the device {other:?} is not supported; use the CPU or CUDA"),
    };
    Err(Error::new(ErrorKind::Device, problem))
}
