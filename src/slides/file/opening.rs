//! How many slides to open at once.
//!
//! OpenSlide 3 opens a slide's file anew for each tag and tile that it looks at, which is hundreds of times. Where
//! each open takes milliseconds, as on a network, many slides have to be opened side by side. One slide then takes so
//! long that adding threads as slides finish would be too late, so the storage is timed beforehand.

use std::path::Path;
use std::time::Duration;

use crate::{parallel, storage};

const MOST_AT_ONCE: usize = 128;
const SLOW_OPEN: Duration = Duration::from_millis(1);
/// We hold one descriptor while a slide is opened, and OpenSlide holds another.
const DESCRIPTORS_A_SLIDE: usize = 2;

/// The threads to start with for these slides: `usual`, or more if the first is on slow storage.
pub(crate) fn threads_to_open(usual: usize, mut slides: impl ExactSizeIterator<Item: AsRef<Path>>) -> usize {
    let count = slides.len();
    let Some(first) = slides.next().filter(|_| count > usual) else { return count };
    // A slide that cannot be opened is named when its turn comes.
    threads_given(usual, || drop(storage::open(first.as_ref()))).min(count)
}

fn threads_given(usual: usize, open: impl Fn()) -> usize {
    // A local disk is slow only the first time.
    let is_slow = (0..2).all(|_| parallel::time_waiting(&open).1 >= SLOW_OPEN);
    let affordable = storage::descriptor_share() / DESCRIPTORS_A_SLIDE;
    if is_slow { MOST_AT_ONCE.min(affordable).max(usual) } else { usual }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::thread;

    use super::*;

    #[test]
    fn only_storage_that_is_slow_every_time_gets_more_threads() {
        let wait = || thread::sleep(2 * SLOW_OPEN);
        let is_cached = Cell::new(false);
        let wait_once = || {
            if !is_cached.replace(true) {
                wait();
            }
        };
        assert_eq!(threads_given(2, || ()), 2);
        assert_eq!(threads_given(2, wait_once), 2);
        // A wait in which the thread was also pushed off its core is not counted.
        assert!((0..20).any(|_| threads_given(2, wait) > 2));
    }
}
