//! Set-up work that waits on storage, on threads that end with it. Nothing may block in a pool of rayon, which is
//! for the work that only computes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::sync::lock;

/// The most threads that wait for storage together.
pub(crate) const MOST_WAITING: usize = 32;
/// A wait below this costs less than handing the work to another thread.
pub(crate) const NOTABLE_WAIT: Duration = Duration::from_micros(100);

/// How often this thread has had to wait for something other than a core, and how often for a core.
fn switches() -> (i64, i64) {
    // SAFETY: zeros are a valid `rusage`, and the call writes nothing else.
    unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        (usage.ru_nvcsw, usage.ru_nivcsw)
    }
}

/// Runs `work`, and gives the time that it took if it had to wait, or else zero. Work that only
/// computes, or that is mostly pushed off its core, gains nothing from more threads.
pub(crate) fn time_waiting<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let (blocked_before, pushed_before) = switches();
    let started = Instant::now();
    let result = work();
    let elapsed = started.elapsed();
    if elapsed <= NOTABLE_WAIT {
        return (result, Duration::ZERO);
    }
    let (blocked, pushed) = switches();
    let has_waited = blocked - blocked_before > pushed - pushed_before;
    (result, if has_waited { elapsed } else { Duration::ZERO })
}

/// The results of `work` in the order of the items, from this many threads.
pub(crate) fn map<I, R>(threads: usize, items: I, work: impl Fn(I::Item) -> R + Sync) -> Vec<R>
where
    I: IntoIterator<IntoIter: Send>,
    R: Send,
{
    Team::run(threads, 0, items.into_iter(), work)
}

/// As [`map`], where it is not known how slow the storage is. It gains a thread each time that it has to wait.
pub(crate) fn map_waiting<I, R>(threads: usize, items: I, work: impl Fn(I::Item) -> R + Sync) -> Vec<R>
where
    I: IntoIterator<IntoIter: Send>,
    R: Send,
{
    Team::run(threads, MOST_WAITING.saturating_sub(threads), items.into_iter(), work)
}

/// As [`map_waiting`], but it starts no more items after an error, and gives the first.
pub(crate) fn try_map<I, R>(
    threads: usize,
    items: I,
    work: impl Fn(I::Item) -> Result<R> + Sync,
) -> Result<Vec<R>>
where
    I: IntoIterator<IntoIter: Send>,
    R: Send,
{
    let has_failed = AtomicBool::new(false);
    let items = items.into_iter().take_while(|_| !has_failed.load(Relaxed));
    let work = |item| work(item).inspect_err(|_| has_failed.store(true, Relaxed));
    map_waiting(threads, items, work).into_iter().collect()
}

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

struct Team<I, R, W> {
    items: Mutex<std::iter::Enumerate<I>>,
    work: W,
    /// The threads that may still be added.
    reserve: AtomicUsize,
    results: Mutex<Vec<(usize, R)>>,
}

impl<I: Iterator + Send, R: Send, W: Fn(I::Item) -> R + Sync> Team<I, R, W> {
    fn run(threads: usize, reserve: usize, items: I, work: W) -> Vec<R> {
        let team = Self {
            items: Mutex::new(items.enumerate()),
            work,
            reserve: reserve.into(),
            results: Mutex::default(),
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                team.add_thread(scope);
            }
            team.take_part(scope);
        });
        let mut results = std::mem::take(&mut *lock(&team.results));
        results.sort_unstable_by_key(|(position, _)| *position);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn add_thread<'a>(&'a self, scope: &'a Scope<'a, '_>) {
        // If it cannot start, the others do its share.
        let _ = thread::Builder::new()
            .name("tch-feed-set-up".into())
            .spawn_scoped(scope, || self.take_part(scope));
    }

    fn take_part<'a>(&'a self, scope: &'a Scope<'a, '_>) {
        let next = || lock(&self.items).next();
        let mut results = Vec::new();
        while let Some((position, item)) = next() {
            let (result, waited) = time_waiting(|| (self.work)(item));
            results.push((position, result));
            if !waited.is_zero()
                && self.reserve.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
            {
                self.add_thread(scope);
            }
        }
        lock(&self.results).extend(results);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn results_keep_the_order_of_the_items() {
        assert!(map(5, 0..1000, |item| 2 * item).into_iter().eq((0..2000).step_by(2)));
    }

    #[test]
    fn threads_are_added_for_work_that_waits_and_only_for_that() {
        let threads_used = |pause: fn()| {
            let work = |_| {
                pause();
                thread::current().id()
            };
            map_waiting(1, 0..200, work).into_iter().collect::<HashSet<_>>().len()
        };
        assert_eq!(threads_used(|| ()), 1);
        assert!((2..=MOST_WAITING).contains(&threads_used(|| thread::sleep(Duration::from_millis(2)))));
    }
}
