//! The budgets of all who use a cache just now.
//!
//! Each member locks a range of the index that is as long as its budget. The locks keep nobody out, and nobody waits
//! for one. They serve only because others can see them, and because the kernel drops them however a process ends.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

const MOST_MEMBERS: i64 = 1 << 10;
/// From one member's range to the next one's. The gap keeps the largest budget from touching its neighbour.
const SEAT: i64 = 1 << 52;
const ALL_SEATS: Range<i64> = 0..MOST_MEMBERS * SEAT;
/// How long a sum is used before the others are asked again.
const FRESH: Duration = Duration::from_millis(20);

pub(super) struct Pool {
    own: u64,
    others: Mutex<(Instant, u64)>,
}

impl Pool {
    /// Where the file system has no locks, each member has just its own budget.
    pub(super) fn join(index: &File, budget: u64) -> Self {
        let own = budget.clamp(1, SEAT as u64 / 2);
        let takes = |seat: i64| {
            ask(index, libc::F_OFD_SETLK, libc::F_WRLCK, seat * SEAT..seat * SEAT + own as i64).is_some()
        };
        (0..MOST_MEMBERS).any(takes);
        Self { own, others: Mutex::new((Instant::now(), budgets_of_others(index))) }
    }

    pub(super) fn budget(&self, index: &File) -> u64 {
        let mut others = lock(&self.others);
        if others.0.elapsed() > FRESH {
            *others = (Instant::now(), budgets_of_others(index));
        }
        self.own + others.1
    }
}

/// Closing the file is not enough. A process that another thread is starting has a copy of the descriptor, which would
/// keep the lock.
pub(super) fn leave(index: &File) {
    ask(index, libc::F_OFD_SETLK, libc::F_UNLCK, ALL_SEATS);
}

/// Whether anybody but the opener of this file is a member. It is `None` where there are no locks.
pub(super) fn has_members(index: &File) -> Option<bool> {
    Some(ask(index, libc::F_OFD_GETLK, libc::F_WRLCK, ALL_SEATS)?.l_type != libc::F_UNLCK as i16)
}

fn budgets_of_others(index: &File) -> u64 {
    let mut sum = 0;
    let mut unsearched = vec![ALL_SEATS];
    while let Some(range) = unsearched.pop() {
        let Some(found) = ask(index, libc::F_OFD_GETLK, libc::F_WRLCK, range.clone()) else { continue };
        // A lock of length 0 reaches to the end of the file, and is another program's.
        if found.l_type != libc::F_UNLCK as i16 && found.l_len > 0 {
            sum += found.l_len as u64;
            let around = [range.start..found.l_start, found.l_start.saturating_add(found.l_len)..range.end];
            unsearched.extend(around.into_iter().filter(|range| !range.is_empty()));
        }
    }
    sum
}

/// Sets a lock of that kind, or finds one that would be in its way. Neither waits.
fn ask(file: &File, command: libc::c_int, kind: libc::c_int, range: Range<i64>) -> Option<libc::flock> {
    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start,
        l_len: range.end - range.start,
        l_pid: 0,
    };
    // SAFETY: the file is open, and both commands take one `flock`.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } == 0).then_some(lock)
}
