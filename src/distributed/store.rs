//! libtorch's c10d `TCPStore`: the key-value store in which the ranks meet.

use std::ffi::{CString, c_char};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use super::shim;
use crate::error::{Error, ErrorKind::Distributed, Result};
use crate::ffi::{CppObject, Handle, Status};
use crate::sync::lock;

const RETRY: Duration = Duration::from_millis(100);

/// Where the store is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
    /// Whether torchrun hosts it. Otherwise rank 0 does.
    pub is_torchruns: bool,
}

impl Address {
    fn keeper(&self) -> &'static str {
        if self.is_torchruns { "torchrun" } else { "rank 0" }
    }

    fn knock(&self, patience: Duration) -> io::Result<()> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, patience).map(drop));
        }
        outcome
    }

    /// This machine's address on the way to the store. No packet is sent.
    #[cfg(feature = "collectives")]
    pub(super) fn own_end(&self) -> io::Result<std::net::IpAddr> {
        let mut stores: Vec<_> = (self.host.as_str(), self.port).to_socket_addrs()?.collect();
        stores.sort_by_key(|store| store.is_ipv6());
        let store = stores.first().ok_or(io::Error::other("the name has no address"))?;
        let socket = std::net::UdpSocket::bind(if store.is_ipv6() { "[::]:0" } else { "0.0.0.0:0" })?;
        socket.connect(store)?;
        Ok(socket.local_addr()?.ip())
    }

    /// A `TCPStore`, which listens here if it is to `serve`.
    pub(super) fn connect(&self, serve: bool, timeout: Duration) -> Result<CppObject> {
        if !serve {
            self.wait_until_open(timeout)?;
        }
        let host = c_string(&self.host)?;
        let milliseconds = timeout.as_millis().min(i32::MAX as u128) as i64;
        // SAFETY: `host` is a C string.
        let connection = CppObject::new(Distributed, shim::tch_feed_store_free, |out| unsafe {
            shim::tch_feed_store_new(host.as_ptr(), self.port, serve, milliseconds, out)
        });
        connection.map_err(|e| e.context(format!("the store at {self}")))
    }

    /// Waits until something listens. libtorch would wait twice as long as it is told to.
    fn wait_until_open(&self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        while let Err(cause) = self.knock(timeout.saturating_sub(started.elapsed()).max(RETRY)) {
            if started.elapsed() >= timeout {
                let message = format!(
                    "{} has not opened its store at {self} within {timeout:?}: {cause}",
                    self.keeper()
                );
                return Err(Error::new(Distributed, message)
                    .hint("check that it runs, and MASTER_ADDR and MASTER_PORT"));
            }
            thread::sleep(RETRY);
        }
        Ok(())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(super) struct TcpStore {
    pub address: Address,
    /// `None` once a call has failed, so that no other thread waits for the timeout again.
    connection: Mutex<Option<CppObject>>,
}

// SAFETY: a `TCPStore` may be used from any thread, and the mutex lets in one at a time.
unsafe impl Send for TcpStore {}
// SAFETY: as above.
unsafe impl Sync for TcpStore {}

pub(super) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(Error::settings)
}

impl TcpStore {
    pub(super) fn connect(address: &Address, serve: bool, timeout: Duration) -> Result<Self> {
        Ok(Self { address: address.clone(), connection: Mutex::new(Some(address.connect(serve, timeout)?)) })
    }

    /// Our calls are valid, so one that fails has lost its connection.
    fn call(&self, key: &str, call: impl FnOnce(Handle, *const c_char) -> Status) -> Result<()> {
        let key = c_string(key)?;
        let mut connection = lock(&self.connection);
        if let Some(store) = &*connection
            && call(store.handle(), key.as_ptr()).check(Distributed).is_ok()
        {
            return Ok(());
        }
        *connection = None;
        let keeper = self.address.keeper();
        let message = format!(
            "{keeper} has died or cannot be reached: its store at {} no longer answers",
            self.address
        );
        Err(Error::new(Distributed, message))
    }

    pub(super) fn set(&self, key: &str, value: &[u8]) -> Result<()> {
        // SAFETY: the store, the key and the value are alive for the call.
        self.call(key, |store, key| unsafe {
            shim::tch_feed_store_set(store, key, value.as_ptr(), value.len())
        })
    }

    /// The value of a key that is known to be set.
    pub(super) fn get(&self, key: &str) -> Result<Vec<u8>> {
        unsafe extern "C" fn take(into: Handle, data: *const u8, len: usize) {
            // SAFETY: the shim passes back our vector, with `len` readable bytes.
            unsafe { (*into.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(data, len)) }
        }
        let mut value = Vec::<u8>::new();
        // SAFETY: the store and the key are alive, and `take` gets the vector that it expects.
        self.call(key, |store, key| unsafe {
            shim::tch_feed_store_get(store, key, (&raw mut value).cast(), take)
        })?;
        Ok(value)
    }

    /// Adds to a counter that starts at 0, and gives its new value.
    pub(super) fn add(&self, key: &str, amount: i64) -> Result<i64> {
        let mut value = 0;
        // SAFETY: the store and the key are alive for the call.
        self.call(key, |store, key| unsafe { shim::tch_feed_store_add(store, key, amount, &mut value) })?;
        Ok(value)
    }

    /// A counter's value. It never waits for the key.
    pub(super) fn counter(&self, key: &str) -> Result<i64> {
        self.add(key, 0)
    }

    pub(super) fn delete(&self, key: &str) -> Result<()> {
        // SAFETY: the store and the key are alive for the call.
        self.call(key, |store, key| unsafe { shim::tch_feed_store_delete(store, key) })
    }
}
