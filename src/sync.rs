//! Locks that outlive a panic, and a thread that ends with its owner.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, JoinHandle};

/// Locks a mutex whose data stays valid across a panic.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn read<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn write<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}

/// Gives up the lock until `changed` is notified.
pub(crate) fn wait<'a, T>(changed: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    changed.wait(guard).unwrap_or_else(PoisonError::into_inner)
}

/// A thread that receives `T`s. Dropping this closes the channel, which tells the thread to end, and waits for that.
pub(crate) struct Background<T = ()>(Option<(Sender<T>, JoinHandle<()>)>);

impl<T: Send + 'static> Background<T> {
    pub(crate) fn start(
        name: &str,
        work: impl FnOnce(Receiver<T>) + Send + 'static,
    ) -> std::io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let thread = thread::Builder::new().name(name.into()).spawn(|| work(receiver))?;
        Ok(Self(Some((sender, thread))))
    }

    /// If the thread has ended, the value is dropped.
    pub(crate) fn send(&self, value: T) {
        let _ = self.0.as_ref().map(|(sender, _)| sender.send(value));
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// Locks the mutex once its data is no longer busy. Whoever changes that must notify `changed`.
pub(crate) fn wait_while<'a, T>(
    changed: &Condvar,
    mutex: &'a Mutex<T>,
    is_busy: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    changed.wait_while(lock(mutex), is_busy).unwrap_or_else(PoisonError::into_inner)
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
        *wait_while(&self.freed, &self.taken, |taken| *taken >= most) += 1;
        let _turn = Turn(self);
        work()
    }
}
