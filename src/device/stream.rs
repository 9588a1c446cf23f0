//! CUDA streams and events.

use tch::Tensor;

use super::shim;
use crate::error::{ErrorKind::Device, Result};
use crate::ffi::CppObject;

pub(crate) struct Stream(CppObject);

/// A point in a stream's work.
pub(super) struct Event(CppObject);

// SAFETY: streams and events may be used from any thread, and nothing changes them once they are made.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}
// SAFETY: as above.
unsafe impl Send for Event {}

impl Stream {
    /// A stream that does not wait for the default one.
    pub(crate) fn side(device: usize) -> Result<Self> {
        CppObject::new(Device, shim::tch_feed_stream_free, |out| {
            shim::tch_feed_stream_from_pool(device as _, out)
        })
        .map(Self)
    }

    /// The stream that this thread's operations on the device go to.
    pub(crate) fn current(device: usize) -> Result<Self> {
        CppObject::new(Device, shim::tch_feed_stream_free, |out| {
            shim::tch_feed_stream_current(device as _, out)
        })
        .map(Self)
    }

    /// Runs `work` with this stream current.
    pub(crate) fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the stream is alive.
        let enter = |out: &mut _| unsafe { shim::tch_feed_stream_enter(self.0.handle(), out) };
        let _current = CppObject::new(Device, shim::tch_feed_stream_leave, enter)?;
        work()
    }

    /// The point after the work that is queued so far.
    pub(super) fn record(&self) -> Result<Event> {
        // SAFETY: the stream is alive.
        let record = |out: &mut _| unsafe { shim::tch_feed_event_record(self.0.handle(), out) };
        CppObject::new(Device, shim::tch_feed_event_free, record).map(Event)
    }

    /// Takes over tensors that another stream has finished at `ready`, without blocking the host.
    /// Later work here waits for them, and their memory is not reused while it may still read them.
    pub(super) fn take_over(&self, tensors: &[Tensor], ready: &Event) -> Result<()> {
        // SAFETY: the stream and the event are alive.
        unsafe { shim::tch_feed_stream_wait_for(self.0.handle(), ready.0.handle()) }.check(Device)?;
        for tensor in tensors.iter().filter(|tensor| tensor.device().is_cuda()) {
            // SAFETY: the stream and the tensor are alive.
            unsafe { shim::tch_feed_stream_claim(self.0.handle(), tensor.as_ptr().cast()) }.check(Device)?;
        }
        Ok(())
    }

    /// Its `cudaStream_t`.
    #[cfg(feature = "collectives")]
    pub(crate) fn native(&self) -> Result<crate::ffi::Handle> {
        // SAFETY: the stream is alive.
        crate::ffi::create(Device, |out| unsafe { shim::tch_feed_stream_native(self.0.handle(), out) })
    }

    /// Blocks the host until the stream is idle.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { shim::tch_feed_stream_synchronize(self.0.handle()) }.check(Device)
    }
}

impl Event {
    pub(super) fn is_done(&self) -> Result<bool> {
        let mut done = false;
        // SAFETY: the event is alive.
        unsafe { shim::tch_feed_event_is_done(self.0.handle(), &mut done) }.check(Device)?;
        Ok(done)
    }

    /// Blocks the host until the event is done.
    pub(super) fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { shim::tch_feed_event_synchronize(self.0.handle()) }.check(Device)
    }
}
