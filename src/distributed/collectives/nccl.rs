//! NCCL, for tensors on a GPU. It is the library that libtorch loads, called through its C interface because c10d's
//! wrapper needs the CUDA toolkit's headers.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, Mutex, OnceLock};

use tch::{Kind, Tensor};

use super::operation::Operation;
use super::watch::Watch;
use crate::device::Stream;
use crate::distributed::exchange;
use crate::error::{Error, ErrorKind::Distributed, Result};
use crate::ffi::Handle;
use crate::sync::lock;

#[repr(C)]
#[derive(Clone, Copy)]
struct UniqueId([u8; 128]);

/// The source, the destination, the count, the type, the reduction or the root, the communicator and the stream.
type Collective =
    unsafe extern "C" fn(*const c_void, *mut c_void, usize, c_int, c_int, Handle, Handle) -> c_int;

struct Library {
    get_unique_id: unsafe extern "C" fn(&mut UniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(&mut Handle, c_int, UniqueId, c_int) -> c_int,
    abort: unsafe extern "C" fn(Handle) -> c_int,
    all_reduce: Collective,
    broadcast: Collective,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// # Safety
/// `library` is open, and `F` is the type of its function of that name.
unsafe fn function<F>(library: Handle, name: &CStr) -> Option<F> {
    // SAFETY: as the caller promised. A null pointer is `None`.
    unsafe { std::mem::transmute_copy(&libc::dlsym(library, name.as_ptr())) }
}

impl Library {
    fn get() -> Result<&'static Self> {
        static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
        let missing = || {
            Error::new(Distributed, "libnccl.so.2 cannot be loaded")
                .hint("use a libtorch that comes with it, as the PyTorch wheel does")
        };
        LIBRARY.get_or_init(Self::load).as_ref().ok_or_else(missing)
    }

    fn load() -> Option<Self> {
        // SAFETY: the types are those in NCCL 2's header, and the library is never closed.
        unsafe {
            let library = libc::dlopen(c"libnccl.so.2".as_ptr(), libc::RTLD_NOW);
            if library.is_null() {
                return None;
            }
            Some(Self {
                get_unique_id: function(library, c"ncclGetUniqueId")?,
                init_rank: function(library, c"ncclCommInitRank")?,
                abort: function(library, c"ncclCommAbort")?,
                all_reduce: function(library, c"ncclAllReduce")?,
                broadcast: function(library, c"ncclBroadcast")?,
                error_string: function(library, c"ncclGetErrorString")?,
            })
        }
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it gives a static C string for any number.
        let cause = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        Err(Error::new(Distributed, format!("NCCL failed: {cause}"))
            .hint("check that each rank has a GPU of its own; NCCL_DEBUG=WARN says more"))
    }
}

struct Communicator {
    handle: Handle,
    device: usize,
    library: &'static Library,
}

// SAFETY: a communicator may be used from any thread, by one at a time.
unsafe impl Send for Communicator {}

impl Drop for Communicator {
    /// Aborting ends the kernels that wait for a dead rank, and unlike destroying needs no other rank.
    fn drop(&mut self) {
        // SAFETY: the communicator is alive, and is not used again.
        let abort = || self.library.check(unsafe { (self.library.abort)(self.handle) });
        let _ = Stream::current(self.device).and_then(|stream| stream.run(abort));
    }
}

pub(super) struct Nccl {
    pub device: usize,
    /// The watch takes it away at the verdict.
    communicator: Arc<Mutex<Option<Communicator>>>,
    /// Where its last operation was queued.
    last_stream: Option<Stream>,
}

impl Nccl {
    pub(super) fn connect(watch: &Watch, world: usize, device: usize) -> Result<Self> {
        let library = Library::get()?;
        let rank = watch.member().rank;
        let mut id = UniqueId([0; 128]);
        if rank == 0 {
            // SAFETY: it writes one id.
            library.check(unsafe { (library.get_unique_id)(&mut id) })?;
        }
        let ids = exchange::all_gather(watch.member(), world, "nccl", &id.0)?;
        id.0.copy_from_slice(&ids[0]);
        let connected = watch.outlast(move || {
            let mut handle = std::ptr::null_mut();
            let init = || {
                // SAFETY: it writes one communicator, for the current device.
                library.check(unsafe { (library.init_rank)(&mut handle, world as c_int, id, rank as c_int) })
            };
            Stream::current(device)?.run(init)?;
            Ok(Communicator { handle, device, library })
        })?;
        let communicator = Arc::new(Mutex::new(Some(connected)));
        let watched = communicator.clone();
        watch.on_verdict(move || drop(lock(&watched).take()));
        Ok(Self { device, communicator, last_stream: None })
    }

    /// Queues it on the current stream, in place on a contiguous tensor.
    pub(super) fn queue(&mut self, tensor: &Tensor, operation: Operation, watch: &Watch) -> Result<()> {
        let stream = Stream::current(self.device)?;
        let held = lock(&self.communicator);
        let Some(Communicator { handle, library, .. }) = &*held else { return watch.member().check() };
        let kind = tensor.f_kind()?;
        let values = tensor.numel();
        // The numbers are those of `ncclRedOp_t`.
        let (call, count, kind, detail) = match operation {
            Operation::Sum => (library.all_reduce, values, kind, 0),
            Operation::Max => (library.all_reduce, values, kind, 2),
            Operation::Min => (library.all_reduce, values, kind, 3),
            Operation::Broadcast { from } => {
                (library.broadcast, values * kind.elt_size_in_bytes(), Kind::Uint8, from as c_int)
            }
        };
        let data = tensor.data_ptr();
        let data_type = data_type(kind)?;
        let native = stream.native()?;
        stream.run(|| {
            // SAFETY: the tensor has `count` such values on this device, and its memory is reused only in the stream's order.
            library.check(unsafe { call(data, data, count, data_type, detail, *handle, native) })
        })?;
        self.last_stream = Some(stream);
        Ok(())
    }

    /// Blocks the host until what was queued is done, or aborted.
    pub(super) fn synchronize(&self) -> Result<()> {
        self.last_stream.iter().try_for_each(Stream::synchronize)
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        // A device that has failed says so to whoever uses it next.
        let _ = self.synchronize();
        lock(&self.communicator).take();
    }
}

/// Its `ncclDataType_t`. Gloo reduces the same types.
pub(super) fn data_type(kind: Kind) -> Result<c_int> {
    Ok(match kind {
        Kind::Int8 => 0,
        Kind::Uint8 => 1,
        Kind::Int => 2,
        Kind::Int64 => 4,
        Kind::Half => 6,
        Kind::Float => 7,
        Kind::Double => 8,
        Kind::BFloat16 => 9,
        other => return Err(Error::settings(format!("values of the type {other:?} cannot be reduced"))),
    })
}
