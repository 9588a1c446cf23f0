//! libtorch's c10d `TCPStore`: the key-value store that PyTorch's launcher hosts.

use std::ffi::CString;
use std::time::Duration;

use super::shim::{self, Handle};
use crate::error::{Error, ErrorKind::Distributed, Result};

pub(crate) struct Store(Handle);

// SAFETY: a `TCPStore` guards its socket with a mutex.
unsafe impl Send for Store {}
// SAFETY: as above.
unsafe impl Sync for Store {}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(Error::settings)
}

impl Store {
    pub(crate) fn connect(host: &str, port: u16, serve: bool, timeout: Duration) -> Result<Self> {
        let (host, timeout) = (c_string(host)?, timeout.as_millis().min(i32::MAX as u128) as i64);
        // SAFETY: `host` is a C string.
        shim::create(Distributed, |out| unsafe {
            shim::tch_feed_store_new(host.as_ptr(), port, serve, timeout, out)
        })
        .map(Self)
    }

    pub(crate) fn set(&self, key: &str, value: &[u8]) -> Result<()> {
        let key = c_string(key)?;
        // SAFETY: the store, the key and the value are alive for the call.
        unsafe { shim::tch_feed_store_set(self.0, key.as_ptr(), value.as_ptr(), value.len()) }
            .check(Distributed)
    }

    pub(crate) fn get(&self, key: &str) -> Result<Vec<u8>> {
        unsafe extern "C" fn take(into: Handle, data: *const u8, len: usize) {
            // SAFETY: the shim passes back our vector, with `len` readable bytes.
            unsafe { (*into.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(data, len)) }
        }
        let (key, mut value) = (c_string(key)?, Vec::<u8>::new());
        // SAFETY: the store and the key are alive, and `take` gets the vector that it expects.
        unsafe { shim::tch_feed_store_get(self.0, key.as_ptr(), (&raw mut value).cast(), take) }
            .check(Distributed)?;
        Ok(value)
    }

    /// Adds to a counter that starts at 0, and gives its new value. It never waits for a key.
    pub(crate) fn add(&self, key: &str, amount: i64) -> Result<i64> {
        let (key, mut value) = (c_string(key)?, 0);
        // SAFETY: the store and the key are alive for the call.
        unsafe { shim::tch_feed_store_add(self.0, key.as_ptr(), amount, &mut value) }.check(Distributed)?;
        Ok(value)
    }

    pub(crate) fn delete(&self, key: &str) -> Result<()> {
        let key = c_string(key)?;
        // SAFETY: the store and the key are alive for the call.
        unsafe { shim::tch_feed_store_delete(self.0, key.as_ptr()) }.check(Distributed)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // SAFETY: the handle came from `tch_feed_store_new`, and is freed once.
        unsafe { shim::tch_feed_store_free(self.0) }
    }
}
