//! How the ranks that are alive now find each other, and notice one that has died.
//!
//! torchrun's store outlives a restart of the workers, and its restart count differs by node. So
//! rank 0 opens a new *generation* each time it connects, and all keys lie under that number.
//! Another rank joins a generation only once it has seen that rank 0's heart beat in it, which a
//! dead one's cannot, and only if no earlier process has taken its seat.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::store::{Address, TcpStore};
use crate::error::{Error, ErrorKind, Result};
use crate::order::Shard;
use crate::sync::{Background, lock};

const BEAT: Duration = Duration::from_secs(1);
/// Rank 0 beats faster, because the others wait for a beat before they join.
const LEADERS_BEAT: Duration = Duration::from_millis(100);

/// A sign of life as last seen.
pub(super) struct Pulse<T> {
    value: Option<T>,
    since: Instant,
}

impl<T: PartialEq> Pulse<T> {
    pub(super) fn new() -> Self {
        Self { value: None, since: Instant::now() }
    }

    /// Takes a new reading, and fails if the readings have been the same for too long.
    pub(super) fn check(&mut self, value: T, rank: usize, timeout: Duration) -> Result<()> {
        if self.value.as_ref() != Some(&value) {
            *self = Self { value: Some(value), since: Instant::now() };
        } else if self.since.elapsed() > timeout {
            let message = format!("rank {rank} has given no sign of life for {timeout:?}");
            return Err(Error::new(ErrorKind::Distributed, message));
        }
        Ok(())
    }
}

/// One rank's view of the store.
pub(super) struct Rank {
    pub store: TcpStore,
    pub rank: usize,
    pub world: usize,
    pub timeout: Duration,
    /// Keeps apart the groups of a process that connects more than once.
    prefix: String,
    generation: OnceLock<i64>,
    /// Why the group has ended, once a watch has found that out.
    pub verdict: OnceLock<String>,
}

impl Rank {
    /// Waits for the store, but not for the other ranks. The thread gives the rank's signs of life.
    pub(super) fn join(
        address: &Address,
        shard: Shard,
        timeout: Duration,
    ) -> Result<(Arc<Self>, Background)> {
        let rank = shard.rank();
        let store = TcpStore::connect(address, rank == 0 && !address.is_torchruns, timeout)?;
        let prefix = format!("tch-feed/{}", count_connection(address, rank));
        let mut member = Self {
            store,
            rank,
            world: shard.world(),
            timeout,
            prefix,
            generation: OnceLock::new(),
            verdict: OnceLock::new(),
        };
        if rank == 0 {
            member.generation = member.newest_generation(1)?.into();
        }
        let member = Arc::new(member);

        let living = member.clone();
        // A store that fails here fails the next merge too, which reports it.
        let heart = Background::start("tch-feed-beat", move |stop| drop(living.live(&stop)));
        Ok((member, heart.map_err(|e| Error::new(ErrorKind::Distributed, e))?))
    }

    /// The verdict in the store, if a rank has posted one.
    pub(super) fn posted_verdict(&self, generation: i64) -> Result<Option<String>> {
        let is_posted = self.store.counter(&self.key(generation, "verdicts"))? > 0;
        is_posted
            .then(|| Ok(String::from_utf8_lossy(&self.store.get(&self.key(generation, "verdict"))?).into()))
            .transpose()
    }

    /// Fails if the group is known to have ended.
    pub(super) fn check(&self) -> Result<()> {
        self.verdict.get().map_or(Ok(()), |verdict| Err(Error::new(ErrorKind::Distributed, verdict)))
    }

    pub(super) fn hosts_the_store(&self) -> bool {
        self.rank == 0 && !self.store.address.is_torchruns
    }

    /// A key of one generation.
    pub(super) fn key(&self, generation: i64, name: &str) -> String {
        format!("{}/{generation}/{name}", self.prefix)
    }

    /// Adds to the number of the newest generation, and gives it.
    fn newest_generation(&self, added: i64) -> Result<i64> {
        self.store.add(&format!("{}/generation", self.prefix), added)
    }

    pub(super) fn beats_of(&self, generation: i64, rank: usize) -> Result<i64> {
        self.store.counter(&self.key(generation, &format!("beat/{rank}")))
    }

    /// The newest generation, and rank 0's beats in it.
    fn leader(&self) -> Result<(i64, i64)> {
        let generation = self.newest_generation(0)?;
        Ok((generation, self.beats_of(generation, 0)?))
    }

    /// Whether another rank 0 has started since this generation's did.
    pub(super) fn is_outdated(&self, generation: i64) -> Result<bool> {
        Ok(self.newest_generation(0)? > generation)
    }

    /// This rank's generation. It waits for one while any rank 0 is alive.
    pub(super) fn generation(&self) -> Result<i64> {
        let mut pulse = Pulse::new();
        loop {
            if let Some(&generation) = self.generation.get() {
                return Ok(generation);
            }
            pulse.check(self.leader()?, 0, self.timeout)?;
            thread::sleep(LEADERS_BEAT / 4);
        }
    }

    /// The heart's thread: joins a generation, and beats in it until it is stopped.
    fn live(&self, stop: &Receiver<()>) -> Result<()> {
        let goes_on = |pause: Duration| {
            stop.recv_timeout(pause.min(self.timeout / 10)) == Err(RecvTimeoutError::Timeout)
        };
        let mut before = self.leader()?;
        while self.generation.get().is_none() && goes_on(LEADERS_BEAT) {
            let (generation, beats) = self.leader()?;
            let is_alive = generation == before.0 && beats > before.1;
            if is_alive && self.store.add(&self.key(generation, &format!("seat/{}", self.rank)), 1)? == 1 {
                self.generation.get_or_init(|| generation);
            }
            before = (generation, beats);
        }
        let Some(&generation) = self.generation.get() else { return Ok(()) };
        let key = self.key(generation, &format!("beat/{}", self.rank));
        loop {
            self.store.add(&key, 1)?;
            if !goes_on(if self.rank == 0 { LEADERS_BEAT } else { BEAT }) {
                return Ok(());
            }
        }
    }
}

/// How many times this process has connected as that rank, this time included.
fn count_connection(address: &Address, rank: usize) -> u64 {
    static CONNECTIONS: LazyLock<Mutex<HashMap<(Address, usize), u64>>> = LazyLock::new(Mutex::default);
    let mut connections = lock(&CONNECTIONS);
    let count = connections.entry((address.clone(), rank)).or_default();
    *count += 1;
    *count
}
