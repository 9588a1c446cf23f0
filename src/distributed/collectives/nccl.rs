//! NCCL, for tensors on a GPU. It is the library that libtorch loads, called through its C interface because c10d's
//! wrapper needs the CUDA toolkit's headers.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use tch::{Kind, Tensor};

use super::collective::{Collective, Reduce};
use super::watchdog::{Abortable, GLANCE, Watchdog};
use crate::device::Stream;
use crate::distributed::exchange;
use crate::distributed::presence::Rank;
use crate::error::{Error, ErrorKind::Distributed, Result};
use crate::ffi::Handle;
use crate::sync::lock;

#[repr(C)]
#[derive(Clone, Copy)]
struct UniqueId([u8; 128]);

/// The source, the destination, the count, the type, the reduction or the root, the communicator and the stream.
type CollectiveCall =
    unsafe extern "C" fn(*const c_void, *mut c_void, usize, c_int, c_int, Handle, Handle) -> c_int;

type End = unsafe extern "C" fn(Handle) -> c_int;

struct Library {
    get_unique_id: unsafe extern "C" fn(&mut UniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(&mut Handle, c_int, UniqueId, c_int) -> c_int,
    abort: End,
    destroy: End,
    async_error: unsafe extern "C" fn(Handle, &mut c_int) -> c_int,
    all_reduce: CollectiveCall,
    broadcast: CollectiveCall,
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
                destroy: function(library, c"ncclCommDestroy")?,
                async_error: function(library, c"ncclCommGetAsyncError")?,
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
    /// Held during each call.
    turn: Mutex<()>,
    has_ended: AtomicBool,
}

// SAFETY: a communicator may be used from any thread by one at a time, and aborted while a call is blocked.
unsafe impl Send for Communicator {}
// SAFETY: as above.
unsafe impl Sync for Communicator {}

impl Communicator {
    fn end(&self, how: End) -> Result<()> {
        if self.has_ended.swap(true, SeqCst) {
            return Ok(());
        }
        Stream::current(self.device)?.run(|| {
            // SAFETY: the communicator is alive, and is not used again.
            self.library.check(unsafe { how(self.handle) })
        })
    }
}

impl Abortable for Communicator {
    fn check(&self) -> Result<()> {
        let Ok(_turn) = self.turn.try_lock() else { return Ok(()) };
        let mut status = 0;
        if !self.has_ended.load(SeqCst) {
            // SAFETY: the communicator is alive, and it writes one status.
            self.library.check(unsafe { (self.library.async_error)(self.handle, &mut status) })?;
        }
        self.library.check(status)
    }

    /// It ends the kernels that wait for a dead rank. A call that keeps its turn for a second is waiting for one too.
    fn abort(&self) {
        let _turn =
            (0..10).find_map(|_| self.turn.try_lock().inspect_err(|_| std::thread::sleep(GLANCE)).ok());
        // The verdict is what the user has to hear of.
        let _ = self.end(self.library.abort);
    }
}

pub(super) struct Nccl {
    pub device: usize,
    communicator: Arc<Communicator>,
    /// Where its last operation was queued.
    last_stream: Option<Stream>,
}

impl Nccl {
    pub(super) fn connect(watch: &Watchdog, device: usize) -> Result<Self> {
        let library = Library::get()?;
        let Rank { rank, world, .. } = *watch.member();
        let mut id = UniqueId([0; 128]);
        if rank == 0 {
            // SAFETY: it writes one id.
            library.check(unsafe { (library.get_unique_id)(&mut id) })?;
        }
        let ids = exchange::all_gather(watch.member(), "nccl", &id.0)?;
        id.0.copy_from_slice(&ids[0]);
        let connected = watch.outlast(move || {
            let mut handle = std::ptr::null_mut();
            let init = || {
                // SAFETY: it writes one communicator, for the current device.
                library.check(unsafe { (library.init_rank)(&mut handle, world as c_int, id, rank as c_int) })
            };
            Stream::current(device)?.run(init)?;
            Ok(Communicator { handle, device, library, turn: Mutex::new(()), has_ended: false.into() })
        })?;
        let communicator = Arc::new(connected);
        watch.take_on(communicator.clone());
        Ok(Self { device, communicator, last_stream: None })
    }

    /// Queues it on the current stream, in place on a contiguous tensor.
    pub(super) fn queue(&mut self, tensor: &Tensor, operation: Collective, watch: &Watchdog) -> Result<()> {
        let stream = Stream::current(self.device)?;
        let Communicator { handle, library, turn, has_ended, .. } = &*self.communicator;
        let _turn = lock(turn);
        if has_ended.load(SeqCst) {
            return watch.member().check();
        }
        let kind = tensor.f_kind()?;
        let values = tensor.numel();
        // The numbers are those of `ncclRedOp_t`.
        let (call, count, kind, detail) = match operation {
            Collective::AllReduce(Reduce::Sum | Reduce::Mean) => (library.all_reduce, values, kind, 0),
            Collective::AllReduce(Reduce::Max) => (library.all_reduce, values, kind, 2),
            Collective::AllReduce(Reduce::Min) => (library.all_reduce, values, kind, 3),
            Collective::Broadcast { from } => {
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

    /// Unlike aborting, this lets what is still on its way to other ranks arrive.
    pub(super) fn close(self, watch: &Watchdog) -> Result<()> {
        self.synchronize()?;
        let communicator = self.communicator;
        if watch.member().check().is_err() {
            communicator.abort();
            return Ok(());
        }
        watch.outlast(move || {
            let _turn = lock(&communicator.turn);
            communicator.end(communicator.library.destroy)
        })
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
