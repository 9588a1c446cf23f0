//! The threads that fill batches.
//!
//! They are not a rayon pool. A thread that waits inside rayon runs other jobs of its pool meanwhile,
//! so a user's closure that used rayon under a lock would meet itself.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};

use super::cores::own_cores;
use crate::error::{Error, Result, require};
use crate::sync::{Background, lock, wait_while};

const MOST_THREADS: usize = 1024;

type Runnable = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Backlog {
    tasks: VecDeque<Runnable>,
    is_closed: bool,
}

/// Hands tasks to the threads. It does not own them, so a task may hold one.
#[derive(Clone, Default)]
pub(crate) struct Workers {
    shared: Arc<(Mutex<Backlog>, Condvar)>,
    count: usize,
}

impl Workers {
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Tasks start in the order given. Each catches its own panics, and none waits for another.
    pub(crate) fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        let (backlog, changed) = &*self.shared;
        lock(backlog).tasks.push_back(Box::new(task));
        changed.notify_one();
    }

    fn next_task(&self) -> Option<Runnable> {
        let (backlog, changed) = &*self.shared;
        let is_idle = |backlog: &mut Backlog| backlog.tasks.is_empty() && !backlog.is_closed;
        wait_while(changed, backlog, is_idle).tasks.pop_front()
    }

    fn serve(self) {
        while let Some(task) = self.next_task() {
            task();
        }
    }
}

/// Owns the threads, and joins them when it is dropped.
pub(super) struct WorkerThreads {
    pub workers: Workers,
    threads: Vec<Background>,
}

impl WorkerThreads {
    /// One thread for each of the process's own cores, unless a count is given.
    pub(super) fn start(count: Option<usize>) -> Result<Self> {
        let count = count.unwrap_or_else(|| own_cores().min(MOST_THREADS));
        require!(
            (1..=MOST_THREADS).contains(&count),
            "the thread count is {count}, but must be from 1 to {MOST_THREADS}"
        );
        let mut owner = Self { workers: Workers { shared: Arc::default(), count }, threads: Vec::new() };
        for number in 0..count {
            let workers = owner.workers.clone();
            let thread = Background::start(&format!("tch-feed-{number}"), |_| workers.serve())
                .map_err(|e| Error::settings(format!("{count} threads could not be started: {e}")))?;
            owner.threads.push(thread);
        }
        Ok(owner)
    }
}

impl Drop for WorkerThreads {
    /// Tells the threads to end. Dropping each then waits for it.
    fn drop(&mut self) {
        let (backlog, changed) = &*self.workers.shared;
        lock(backlog).is_closed = true;
        changed.notify_all();
    }
}
