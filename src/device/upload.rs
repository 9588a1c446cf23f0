//! The copy to the device on a side stream, and the hand-over to the consumer's stream.

use tch::{Device, Tensor};

use super::shim::{self, Handle};
use crate::error::{ErrorKind, Result};

/// An owned C++ object.
pub(crate) struct Object {
    handle: Handle,
    free: unsafe extern "C" fn(Handle),
}

// SAFETY: streams and events may be used from any thread, and a guard never leaves `stage`.
unsafe impl Send for Object {}
// SAFETY: as above; nothing changes the object once it is made.
unsafe impl Sync for Object {}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `free` is the shim's destructor for `handle`, and runs once.
        unsafe { (self.free)(self.handle) }
    }
}

/// The stream calls, behind a trait so that their order can be tested without a GPU.
pub(crate) trait SideStream: Send + Sync {
    type Guard;
    type Event: Send;

    /// Makes the side stream current on this thread until the guard drops.
    fn enter(&self) -> Result<Self::Guard>;
    fn copy(&self, host: &Tensor) -> Result<Tensor>;
    fn record(&self) -> Result<Self::Event>;
    /// Makes this thread's current stream wait for the event.
    fn current_waits_for(&self, event: &Self::Event) -> Result<()>;
    /// Keeps the allocator from reusing the tensor while the current stream may still read it.
    fn current_uses(&self, tensor: &Tensor) -> Result<()>;
    fn synchronize(&self) -> Result<()>;
}

pub(crate) struct CudaStream {
    device: Device,
    stream: Object,
}

fn object(
    free: unsafe extern "C" fn(Handle),
    call: impl FnOnce(&mut Handle) -> shim::Status,
) -> Result<Object> {
    shim::create(ErrorKind::Device, call).map(|handle| Object { handle, free })
}

impl SideStream for CudaStream {
    type Guard = Object;
    type Event = Object;

    fn enter(&self) -> Result<Object> {
        // SAFETY: the stream is alive.
        object(shim::tch_feed_stream_leave, |out| unsafe {
            shim::tch_feed_stream_enter(self.stream.handle, out)
        })
    }

    fn copy(&self, host: &Tensor) -> Result<Tensor> {
        // The caching host allocator keeps the pinned block until this copy has run.
        Ok(host.f_to_device_(self.device, host.f_kind()?, true, false)?)
    }

    fn record(&self) -> Result<Object> {
        // SAFETY: the stream is alive.
        object(shim::tch_feed_event_free, |out| unsafe {
            shim::tch_feed_event_record(self.stream.handle, out)
        })
    }

    fn current_waits_for(&self, event: &Object) -> Result<()> {
        // SAFETY: the stream is alive, and the event came from `record`.
        unsafe { shim::tch_feed_current_waits_for(self.stream.handle, event.handle) }.check(ErrorKind::Device)
    }

    fn current_uses(&self, tensor: &Tensor) -> Result<()> {
        // SAFETY: the stream and the tensor are alive.
        unsafe { shim::tch_feed_current_uses(self.stream.handle, tensor.as_ptr().cast()) }
            .check(ErrorKind::Device)
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { shim::tch_feed_stream_synchronize(self.stream.handle) }.check(ErrorKind::Device)
    }
}

/// Tensors whose kernels may still be running on the side stream.
pub(crate) struct Staged<E = Object> {
    tensors: Vec<Tensor>,
    ready: Option<E>,
}

/// Moves batches to the device. On the CPU there is no stream and no copy.
pub(crate) struct Uploader<S = CudaStream>(Option<S>);

impl Uploader {
    pub(crate) fn new(device: Device) -> Result<Self> {
        let Device::Cuda(index) = device else { return Ok(Self(None)) };
        // SAFETY: the function takes only a number, which libtorch checks.
        let stream =
            object(shim::tch_feed_stream_free, |out| unsafe { shim::tch_feed_stream_new(index as _, out) })?;
        Ok(Self(Some(CudaStream { device, stream })))
    }
}

impl<S: SideStream> Uploader<S> {
    /// On the loader's tensor thread: queues the copies and `finish`, without waiting for either.
    pub(crate) fn stage(
        &self,
        host: Vec<Tensor>,
        finish: impl FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>>,
    ) -> Result<Staged<S::Event>> {
        let Some(side) = &self.0 else { return Ok(Staged { tensors: finish(host)?, ready: None }) };
        let _current = side.enter()?;
        let tensors = finish(host.iter().map(|tensor| side.copy(tensor)).collect::<Result<_>>()?)?;
        Ok(Staged { tensors, ready: Some(side.record()?) })
    }

    /// On the consumer's thread: orders its stream after the batch, without blocking the host.
    pub(crate) fn hand_over(&self, staged: Staged<S::Event>) -> Result<Vec<Tensor>> {
        if let (Some(side), Some(ready)) = (&self.0, &staged.ready) {
            side.current_waits_for(ready)?;
            staged.tensors.iter().try_for_each(|tensor| side.current_uses(tensor))?;
        }
        Ok(staged.tensors)
    }

    /// Waits for the side stream, so that resident tensors can be freed.
    pub(crate) fn drain(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), S::synchronize)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tch::Kind;

    use super::*;
    use crate::device::Buffers;

    /// Writes down each call, with the thread that made it.
    #[derive(Clone, Default)]
    struct Recorder(Arc<Mutex<Vec<String>>>);

    struct Leave(Recorder);

    impl Recorder {
        fn note(&self, call: String) -> Result<()> {
            self.0.lock().unwrap().push(format!("{}: {call}", std::thread::current().name().unwrap()));
            Ok(())
        }

        fn on<T: Send>(thread: &str, work: impl FnOnce() -> T + Send) -> T {
            let builder = std::thread::Builder::new().name(thread.into());
            std::thread::scope(|scope| builder.spawn_scoped(scope, work).unwrap().join().unwrap())
        }
    }

    impl Drop for Leave {
        fn drop(&mut self) {
            self.0.note("leave".into()).unwrap();
        }
    }

    impl SideStream for Recorder {
        type Guard = Leave;
        type Event = u8;

        fn enter(&self) -> Result<Leave> {
            self.note("enter".into()).map(|()| Leave(self.clone()))
        }
        fn copy(&self, host: &Tensor) -> Result<Tensor> {
            self.note(format!("copy {}", host.int64_value(&[]))).map(|()| host.copy())
        }
        fn record(&self) -> Result<u8> {
            self.note("record 9".into()).map(|()| 9)
        }
        fn current_waits_for(&self, event: &u8) -> Result<()> {
            self.note(format!("wait {event}"))
        }
        fn current_uses(&self, tensor: &Tensor) -> Result<()> {
            self.note(format!("use {}", tensor.int64_value(&[])))
        }
        fn synchronize(&self) -> Result<()> {
            self.note("synchronize".into())
        }
    }

    #[test]
    fn the_consumer_waits_for_finish_and_claims_every_output() {
        let calls = Recorder::default();
        let uploader = Uploader(Some(calls.clone()));
        let finish = |tensors: Vec<Tensor>| {
            calls.note("finish".into())?;
            Ok(vec![&tensors[0] * 10, &tensors[1] * 10, &tensors[0] + &tensors[1]])
        };
        let staged =
            Recorder::on("loader", || uploader.stage(vec![1i64.into(), 2i64.into()], finish).unwrap());
        Recorder::on("user", || uploader.hand_over(staged).unwrap());
        let loader =
            ["enter", "copy 1", "copy 2", "finish", "record 9", "leave"].map(|c| format!("loader: {c}"));
        let user = ["wait 9", "use 10", "use 20", "use 3"].map(|c| format!("user: {c}"));
        assert_eq!(*calls.0.lock().unwrap(), [&loader[..], &user[..]].concat());
    }

    #[test]
    fn a_failed_finish_leaves_the_side_stream() {
        let calls = Recorder::default();
        let uploader = Uploader(Some(calls.clone()));
        assert!(Recorder::on("loader", || uploader
            .stage(vec![], |_| Err(crate::Error::data("no")))
            .is_err()));
        assert_eq!(*calls.0.lock().unwrap(), ["loader: enter", "loader: leave"]);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn cuda_copies_overlap_compute() {
        let device = Device::Cuda(0);
        let uploader = Uploader::new(device).unwrap();
        let host = Buffers::new(true).take(&[32 << 20], Kind::Uint8).unwrap().tensor().fill_(3);
        let upload = || uploader.stage(vec![host.shallow_clone()], Ok).unwrap();
        let matrix = Tensor::ones([8192, 8192], (Kind::Float, device));
        let product = matrix.matmul(&matrix);
        // A first allocation may wait for the whole device, so have the allocator cache one.
        drop(upload());
        Tensor::ones([1], (Kind::Float, device)).double_value(&[0]);
        tch::Cuda::synchronize(0);

        (0..100).for_each(|_| drop(matrix.matmul_out(&product, &matrix)));
        let staged = upload();
        uploader.drain().unwrap();
        let mut idle = true;
        // SAFETY: the stream is alive.
        let status =
            unsafe { shim::tch_feed_current_is_idle(uploader.0.as_ref().unwrap().stream.handle, &mut idle) };
        status.check(ErrorKind::Device).unwrap();
        assert!(!idle, "the copy finished only after the products that were queued before it");
        assert_eq!(uploader.hand_over(staged).unwrap()[0].sum(Kind::Int64).int64_value(&[]), 3 * (32 << 20));
    }
}
