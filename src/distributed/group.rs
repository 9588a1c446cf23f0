//! Exchanging small messages between ranks through the store, and noticing a rank that died.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Launch;
use crate::device::store::Store;
use crate::error::{Error, ErrorKind, Result, require};

/// The store refuses a value over 8 MiB.
const PIECE: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(20);

/// The ranks of a job, connected so that they can merge validation reports.
///
/// Every rank must make the same merges in the same order.
pub struct Group(Option<Link>);

struct Link {
    store: Arc<Store>,
    prefix: String,
    rank: usize,
    world: usize,
    serves: bool,
    timeout: Duration,
    round: u64,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Group {
    pub(super) fn new(launch: &Launch) -> Result<Self> {
        let (rank, world, timeout) = (launch.shard.rank(), launch.shard.world(), launch.timeout);
        if world == 1 {
            return Ok(Self(None));
        }
        require!(!timeout.is_zero(), "the timeout must be above 0");
        let unset =
            || Error::settings(format!("{world} ranks need MASTER_ADDR and MASTER_PORT to find each other"));
        let (host, port) = launch.master.as_ref().ok_or_else(unset)?;
        let serves = rank == 0 && !launch.hosted;
        let store = Store::connect(host, *port, serves, timeout)
            .map_err(|e| e.context(format!("the store at {host}:{port}")))?;
        // torchrun's store outlives a restart of the workers, and a process may connect again.
        let life = store.add(&format!("tch-feed/{}/joined/{rank}", launch.restarts), 1)?;
        let (store, prefix) = (Arc::new(store), format!("tch-feed/{}/{life}", launch.restarts));

        let (stop, stopped) = mpsc::channel();
        let (beating, key, pause) =
            (store.clone(), format!("{prefix}/beat/{rank}"), (timeout / 10).min(Duration::from_secs(1)));
        let beat = move || {
            while beating.add(&key, 1).is_ok()
                && stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
            {}
        };
        let thread = thread::Builder::new().name("tch-feed-beat".into()).spawn(beat);
        let heartbeat = Some((stop, thread.map_err(|e| Error::new(ErrorKind::Distributed, e))?));
        Ok(Self(Some(Link { store, prefix, rank, world, serves, timeout, round: 0, heartbeat })))
    }

    /// Every rank's message, in rank order.
    pub(crate) fn all_gather(&mut self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        match &mut self.0 {
            None => Ok(vec![message]),
            Some(link) => {
                link.all_gather(&message).map_err(|e| e.context("the ranks' reports were not merged"))
            }
        }
    }
}

impl Link {
    fn key(&self, rank: usize, name: impl std::fmt::Display) -> String {
        format!("{}/{}/{rank}/{name}", self.prefix, self.round)
    }

    fn all_gather(&mut self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.round += 1;
        let pieces = message.chunks(PIECE);
        for (i, piece) in pieces.clone().enumerate() {
            self.store.set(&self.key(self.rank, i), piece)?;
        }
        self.store.add(&self.key(self.rank, "sent"), pieces.len() as i64 + 1)?;

        let mut messages = Vec::new();
        let counts = self.wait_for_all("sent")?;
        for (rank, count) in counts.iter().enumerate() {
            let pieces = (0..count - 1).map(|i| self.store.get(&self.key(rank, i)));
            messages.push(pieces.collect::<Result<Vec<_>>>()?.concat());
        }
        if self.store.add(&self.key(0, "readers"), 1)? == self.world as i64 {
            for (rank, count) in counts.iter().enumerate() {
                (0..count - 1).try_for_each(|i| self.store.delete(&self.key(rank, i)))?;
            }
        }
        // The host of the store may leave as soon as it has counted this, and cut off the reply.
        let _ = self.store.add(&self.key(self.rank, "done"), 1);
        if self.serves {
            self.wait_for_all("done")?;
        }
        Ok(messages)
    }

    /// Waits until every rank has raised its counter of that name, and gives their values.
    fn wait_for_all(&self, name: &str) -> Result<Vec<i64>> {
        let mut values = vec![0; self.world];
        let mut beats = vec![(0, Instant::now()); self.world];
        loop {
            for (rank, value) in values.iter_mut().enumerate().filter(|(_, value)| **value == 0) {
                *value = self.store.add(&self.key(rank, name), 0)?;
                let beat = self.store.add(&format!("{}/beat/{rank}", self.prefix), 0)?;
                if beat != beats[rank].0 {
                    beats[rank] = (beat, Instant::now());
                } else if *value == 0 && beats[rank].1.elapsed() > self.timeout {
                    let message = format!("rank {rank} has given no sign of life for {:?}", self.timeout);
                    return Err(Error::new(ErrorKind::Distributed, message));
                }
            }
            if !values.contains(&0) {
                return Ok(values);
            }
            thread::sleep(POLL * self.world.div_ceil(8) as u32);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::launch;
    use super::*;

    fn ranks<T: Send>(world: usize, timeout: Duration, each: impl Fn(usize, Group) -> T + Sync) -> Vec<T> {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let connect = |rank| {
            let variables =
                format!("RANK={rank} WORLD_SIZE={world} MASTER_ADDR=127.0.0.1 MASTER_PORT={port}");
            launch(&variables).unwrap().timeout(timeout).connect().unwrap()
        };
        let groups: Vec<_> = (0..world).map(connect).collect();
        thread::scope(|scope| {
            let each = &each;
            let threads: Vec<_> =
                groups.into_iter().enumerate().map(|(r, g)| scope.spawn(move || each(r, g))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    #[test]
    fn every_rank_gets_every_message_whatever_its_size() {
        let message = |rank: usize, round: u8| vec![round; rank * (PIECE + PIECE / 4)];
        let good = ranks(3, Duration::from_secs(60), |rank, mut group| {
            (0..2).all(|round| {
                group.all_gather(message(rank, round)).unwrap() == [0, 1, 2].map(|r| message(r, round))
            })
        });
        assert_eq!(good, [true; 3]);
    }

    #[test]
    fn a_dead_rank_is_named_and_a_slow_one_is_waited_for() {
        let outcomes = ranks(2, Duration::from_secs(2), |rank, mut group| {
            thread::sleep(Duration::from_secs(3 * rank as u64));
            assert_eq!(group.all_gather(vec![rank as u8]).unwrap(), [[0], [1]]);
            (rank == 0).then(|| group.all_gather(vec![]).unwrap_err().to_string())
        });
        assert!(outcomes[0].as_ref().unwrap().contains("rank 1 has given no sign of life"));
    }
}
