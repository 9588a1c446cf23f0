//! Taking turns with other processes, by a lock on a file or folder.
//!
//! Where a disk has no locks, as some network disks do not, everyone gets a turn at once.

use std::fs::{File, TryLockError};

/// Lasts until it is dropped.
pub(crate) struct Turn(File);

impl Turn {
    /// Gives `None` while it is another's turn.
    pub(crate) fn try_take(file: File) -> Option<Self> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            Ok(()) | Err(TryLockError::Error(_)) => Some(Self(file)),
        }
    }

    pub(crate) fn wait_for(file: File) -> Self {
        let _ = file.lock();
        Self(file)
    }
}

impl Drop for Turn {
    /// Closing is not enough. A process that another thread is starting has a copy of the descriptor, which
    /// would keep the lock.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_ends_although_a_copy_of_its_descriptor_is_open() {
        let folder = tempfile::tempdir().unwrap();
        let open = || File::open(folder.path()).unwrap();
        let file = open();
        let _copy = file.try_clone().unwrap();
        let turn = Turn::wait_for(file);
        assert!(Turn::try_take(open()).is_none());
        drop(turn);
        assert!(Turn::try_take(open()).is_some());
    }
}
