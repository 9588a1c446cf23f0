//! Finding out which rank has ended the group, whatever this one's own thread is busy with.
//!
//! Each rank watches the next. The first to find a fault posts the verdict, which all then read.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::distributed::presence::{Member, Pulse};
use crate::error::{Error, ErrorKind, Result};

pub(super) const GLANCE: Duration = Duration::from_millis(100);
/// The silence that is enough once a connection has broken, and how long the store stays open for the others.
const GRACE: Duration = Duration::from_secs(3);

/// It stands unless another was posted first.
pub(crate) fn post_verdict(member: &Member, text: &str) -> Result<()> {
    let generation = member.generation()?;
    if member.store.add(&member.key(generation, "accusers"), 1)? == 1 {
        member.store.set(&member.key(generation, "verdict"), text.as_bytes())?;
        member.store.add(&member.key(generation, "verdicts"), 1)?;
    }
    Ok(())
}

/// A back end whose calls return before their work is done.
pub(super) trait Watched: Send + Sync {
    /// An error of that work.
    fn check(&self) -> Result<()>;

    fn abort(&self);
}

struct Shared {
    member: Arc<Member>,
    world: usize,
    generation: i64,
    /// The calls that this rank has begun.
    calls: AtomicI64,
    has_lost_a_connection: AtomicBool,
    watched: OnceLock<Arc<dyn Watched>>,
}

impl Shared {
    fn key(&self, name: &str) -> String {
        self.member.key(self.generation, name)
    }

    fn fault_of_next(&self, pulse: &mut Pulse<i64>) -> Result<Option<String>> {
        let member = &self.member;
        let next = (member.rank + 1) % self.world;
        // One more than its calls, since 0 stands for a rank that is still there.
        if let left @ 1.. = member.store.counter(&self.key(&format!("left/{next}")))? {
            let is_missed = self.calls.load(Relaxed) >= left;
            return Ok(is_missed
                .then(|| format!("rank {next} has ended without making this call; see its own error")));
        }
        let patience =
            if self.has_lost_a_connection.load(Relaxed) { GRACE.min(member.timeout) } else { member.timeout };
        Ok(pulse
            .check(member.beats_of(self.generation, next)?, next, patience)
            .err()
            .map(|silence| silence.to_string()))
    }

    fn glance(&self, pulse: &mut Pulse<i64>) -> Result<Option<String>> {
        if let Some(fault) = self.fault_of_next(pulse)? {
            post_verdict(&self.member, &fault)?;
        }
        if let Some(Err(error)) = self.watched.get().map(|watched| watched.check()) {
            post_verdict(
                &self.member,
                &format!("rank {} has lost its link to another: {error}", self.member.rank),
            )?;
        }
        self.member.posted_verdict(self.generation)
    }

    fn conclude(&self, verdict: String) {
        self.member.verdict.get_or_init(|| verdict);
        self.watched.get().inspect(|watched| watched.abort());
    }

    /// Tells the others that this rank needs the store no more.
    fn sign_off(&self) -> Result<()> {
        let store = &self.member.store;
        store.add(&self.key(&format!("left/{}", self.member.rank)), self.calls.load(Relaxed) + 1)?;
        store.add(&self.key("gone"), 1)?;
        let started = Instant::now();
        while self.member.hosts_the_store()
            && store.counter(&self.key("gone"))? < self.world as i64
            && started.elapsed() < GRACE
        {
            thread::sleep(GLANCE / 4);
        }
        Ok(())
    }
}

pub(super) struct Watch {
    shared: Arc<Shared>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Watch {
    pub(super) fn start(member: Arc<Member>, world: usize) -> Result<Self> {
        let generation = member.generation()?;
        let shared = Arc::new(Shared {
            member,
            world,
            generation,
            calls: 0.into(),
            has_lost_a_connection: false.into(),
            watched: OnceLock::new(),
        });
        let (stop, stopped) = mpsc::channel();
        let watching = shared.clone();
        let watch = move || {
            let mut pulse = Pulse::new();
            while stopped.recv_timeout(GLANCE * world.div_ceil(32) as u32) == Err(RecvTimeoutError::Timeout) {
                if let Some(verdict) =
                    watching.glance(&mut pulse).unwrap_or_else(|lost_store| Some(lost_store.to_string()))
                {
                    watching.conclude(verdict);
                    break;
                }
            }
            // Without a store there is nobody to tell.
            let _ = watching.sign_off();
        };
        let thread = thread::Builder::new().name("tch-feed-watch".into()).spawn(watch);
        Ok(Self { shared, thread: Some((stop, thread.map_err(|e| Error::new(ErrorKind::Distributed, e))?)) })
    }

    pub(super) fn member(&self) -> &Member {
        &self.shared.member
    }

    pub(super) fn begin_call(&self) {
        self.shared.calls.fetch_add(1, Relaxed);
    }

    /// Has the watch's thread look for its errors, and abort it at the verdict.
    pub(super) fn take_on(&self, back_end: Arc<dyn Watched>) {
        self.shared.watched.get_or_init(|| back_end);
    }

    /// The verdict that explains a back end's error, which names no rank. Failing that, the error itself.
    pub(super) fn explain(&self, error: Error) -> Error {
        self.shared.has_lost_a_connection.store(true, Relaxed);
        let started = Instant::now();
        while self.member().check().is_ok() && started.elapsed() < self.member().timeout + GRACE {
            thread::sleep(GLANCE / 4);
        }
        self.member().verdict.get_or_init(|| error.to_string());
        self.member().check().err().unwrap_or(error)
    }

    /// Runs a call that blocks until all ranks have made it, and leaves it behind if the group ends meanwhile.
    pub(super) fn outlast<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        let thread =
            thread::Builder::new().name("tch-feed-connect".into()).spawn(move || drop(sender.send(call())));
        thread.map_err(|e| Error::new(ErrorKind::Distributed, e))?;
        loop {
            match receiver.recv_timeout(GLANCE) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => self.member().check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(ErrorKind::Panic, "connecting panicked"));
                }
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
