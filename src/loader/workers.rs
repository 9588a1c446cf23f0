//! The loader's own rayon pool, which is joined when dropped.

use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result, require};
use crate::sync::lock;

const MOST_THREADS: usize = 1024;

pub(crate) struct Workers {
    pool: Option<ThreadPool>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Workers {
    /// One thread for each core, unless a count is given.
    pub(crate) fn new(count: Option<usize>) -> Result<Self> {
        let count =
            count.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
        require!(
            (1..=MOST_THREADS).contains(&count),
            "the thread count is {count}, but must be from 1 to {MOST_THREADS}"
        );
        let mut threads = Vec::new();
        let pool = ThreadPoolBuilder::new()
            .num_threads(count)
            .spawn_handler(|worker| {
                let builder = thread::Builder::new().name(format!("tch-feed-{}", worker.index()));
                threads.push(builder.spawn(|| worker.run())?);
                Ok(())
            })
            .build()
            .map_err(|e| Error::settings(format!("{count} threads could not be started: {e}")))?;
        Ok(Self { pool: Some(pool), threads: Mutex::new(threads) })
    }

    pub(crate) fn pool(&self) -> &ThreadPool {
        self.pool.as_ref().expect("the pool lives until drop")
    }

    pub(crate) fn count(&self) -> usize {
        self.pool().current_num_threads()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.pool = None;
        // The last owner may be a task of this very pool, and a thread cannot join itself.
        let own = thread::current().id();
        for thread in lock(&self.threads).drain(..).filter(|thread| thread.thread().id() != own) {
            // Jobs catch their own panics, so there is nothing to report.
            let _ = thread.join();
        }
    }
}
