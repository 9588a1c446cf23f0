//! Exchanging small messages between ranks through the store.

use std::fmt::Display;
use std::thread;
use std::time::Duration;

use super::presence::{Member, Presence, Pulse};
use super::store::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::order::Shard;

/// The store refuses a value over 8 MiB.
const PIECE: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(20);

/// The ranks of a job, connected so that they can merge validation reports.
///
/// Every rank must make the same merges in the same order.
pub struct Group(Option<Link>);

struct Link {
    presence: Presence,
    world: usize,
    hosts_the_store: bool,
    exchanges: u64,
}

impl Group {
    pub(super) fn alone() -> Self {
        Self(None)
    }

    pub(super) fn connect(address: &Address, shard: Shard, timeout: Duration) -> Result<Self> {
        let presence = Presence::join(address, shard.rank(), timeout)?;
        let hosts_the_store = shard.rank() == 0 && !address.is_torchruns;
        Ok(Self(Some(Link { presence, world: shard.world(), hosts_the_store, exchanges: 0 })))
    }

    /// Every rank's message, in rank order.
    pub(crate) fn all_gather(&mut self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let Some(link) = &mut self.0 else { return Ok(vec![message]) };
        link.exchanges += 1;
        let member = &*link.presence.member;
        let exchange =
            Exchange { member, world: link.world, generation: member.generation()?, number: link.exchanges };
        let messages = exchange.all_gather(&message)?;
        // The store's host may leave as soon as it has counted this, and cut off the reply.
        let _ = member.store.add(&exchange.key(member.rank, "done"), 1);
        if link.hosts_the_store {
            exchange.wait_for_all("done")?;
        }
        Ok(messages)
    }
}

/// One call that every rank makes.
struct Exchange<'a> {
    member: &'a Member,
    world: usize,
    generation: i64,
    number: u64,
}

impl Exchange<'_> {
    fn key(&self, rank: usize, name: impl Display) -> String {
        self.member.key(self.generation, &format!("{}/{rank}/{name}", self.number))
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        let Member { store, rank: own, .. } = self.member;
        for (number, piece) in message.chunks(PIECE).enumerate() {
            store.set(&self.key(*own, number), piece)?;
        }
        // One more than the pieces, since 0 stands for a rank that has not sent yet.
        store.add(&self.key(*own, "sent"), message.len().div_ceil(PIECE) as i64 + 1)?;

        let sent = self.wait_for_all("sent")?;
        let pieces_of = |rank: usize| (0..sent[rank] - 1).map(move |number| self.key(rank, number));
        let mut messages = vec![Vec::new(); self.world];
        for (rank, message) in messages.iter_mut().enumerate() {
            for key in pieces_of(rank) {
                message.extend(store.get(&key)?);
            }
        }
        let is_last_reader = store.add(&self.key(0, "readers"), 1)? == self.world as i64;
        if is_last_reader {
            (0..self.world).flat_map(pieces_of).try_for_each(|key| store.delete(&key))?;
        }
        Ok(messages)
    }

    /// Waits until every rank has raised its counter of that name, and gives their values.
    fn wait_for_all(&self, name: &str) -> Result<Vec<i64>> {
        let member = self.member;
        let mut values = vec![0; self.world];
        let mut pulses: Vec<_> = (0..self.world).map(|_| Pulse::new()).collect();
        loop {
            // Read first: a rank 0 that has gone on to its next program raised its counter before.
            let is_outdated = member.is_outdated(self.generation)?;
            for (rank, value) in values.iter_mut().enumerate().filter(|(_, value)| **value == 0) {
                *value = member.store.counter(&self.key(rank, name))?;
                if *value == 0 {
                    pulses[rank].check(member.beats_of(self.generation, rank)?, rank, member.timeout)?;
                }
            }
            if !values.contains(&0) {
                return Ok(values);
            }
            if is_outdated && values[0] == 0 {
                return Err(Error::new(ErrorKind::Distributed, "rank 0 has died, and was started again"));
            }
            thread::sleep(POLL * self.world.div_ceil(8) as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixtures::free_port;

    fn ranks<T: Send>(world: usize, timeout: Duration, each: impl Fn(usize, Group) -> T + Sync) -> Vec<T> {
        let address = Address { host: "127.0.0.1".into(), port: free_port(), is_torchruns: false };
        let connect = |rank| Group::connect(&address, Shard::new(rank, world).unwrap(), timeout).unwrap();
        let groups: Vec<_> = (0..world).map(connect).collect();
        thread::scope(|scope| {
            let each = &each;
            let start = |(rank, group)| scope.spawn(move || each(rank, group));
            let threads: Vec<_> = groups.into_iter().enumerate().map(start).collect();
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

    #[test]
    fn two_groups_of_the_same_processes_keep_apart() {
        let address = Address { host: "127.0.0.1".into(), port: free_port(), is_torchruns: false };
        let connect =
            |rank| Group::connect(&address, Shard::new(rank, 2).unwrap(), Duration::from_secs(60)).unwrap();
        let ranks = [0, 1].map(|rank| [connect(rank), connect(rank)]);
        thread::scope(|scope| {
            for (rank, [mut first, mut second]) in (0..).zip(ranks) {
                scope.spawn(move || {
                    assert_eq!(second.all_gather(vec![20 + rank]).unwrap(), [[20], [21]]);
                    assert_eq!(first.all_gather(vec![10 + rank]).unwrap(), [[10], [11]]);
                });
            }
        });
    }
}
