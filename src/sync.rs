//! Locks that outlive a panic.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose data stays valid across a panic.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives up the lock until `changed` is notified.
pub(crate) fn wait<'a, T>(changed: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    changed.wait(guard).unwrap_or_else(PoisonError::into_inner)
}

/// Lets only so many threads do some work at once.
#[cfg(feature = "slides")]
pub(crate) struct Turns {
    taken: Mutex<usize>,
    freed: Condvar,
}

#[cfg(feature = "slides")]
impl Turns {
    pub(crate) const fn new() -> Self {
        Self { taken: Mutex::new(0), freed: Condvar::new() }
    }

    pub(crate) fn take<T>(&self, most: usize, work: impl FnOnce() -> T) -> T {
        struct Turn<'a>(&'a Turns);
        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                *lock(&self.0.taken) -= 1;
                self.0.freed.notify_all();
            }
        }
        *self
            .freed
            .wait_while(lock(&self.taken), |taken| *taken >= most)
            .unwrap_or_else(PoisonError::into_inner) += 1;
        let _turn = Turn(self);
        work()
    }
}
