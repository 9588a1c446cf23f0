//! Exchanging small messages between ranks through the store.

use std::fmt::Display;
use std::thread;
use std::time::Duration;

use super::presence::{Pulse, Rank};
use crate::error::{Error, ErrorKind, Result};

/// The store refuses a value over 8 MiB.
pub(super) const PIECE: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(20);

/// Every rank's message, in rank order. No two exchanges may have one name.
pub(super) fn all_gather(member: &Rank, name: &str, message: &[u8]) -> Result<Vec<Vec<u8>>> {
    let exchange = Exchange { member, generation: member.generation()?, name };
    let messages = exchange.all_gather(message)?;
    // The store's host may leave as soon as it has counted this, and cut off the reply.
    let _ = member.store.add(&exchange.key(member.rank, "done"), 1);
    if member.hosts_the_store() {
        exchange.wait_for_all("done")?;
    }
    Ok(messages)
}

/// One call that every rank makes.
struct Exchange<'a> {
    member: &'a Rank,
    generation: i64,
    name: &'a str,
}

impl Exchange<'_> {
    fn key(&self, rank: usize, name: impl Display) -> String {
        self.member.key(self.generation, &format!("{}/{rank}/{name}", self.name))
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        let Rank { ref store, rank: own, world, .. } = *self.member;
        for (number, piece) in message.chunks(PIECE).enumerate() {
            store.set(&self.key(own, number), piece)?;
        }
        // One more than the pieces, since 0 stands for a rank that has not sent yet.
        store.add(&self.key(own, "sent"), message.len().div_ceil(PIECE) as i64 + 1)?;

        let sent = self.wait_for_all("sent")?;
        let pieces_of = |rank: usize| (0..sent[rank] - 1).map(move |number| self.key(rank, number));
        let mut messages = vec![Vec::new(); world];
        for (rank, message) in messages.iter_mut().enumerate() {
            for key in pieces_of(rank) {
                message.extend(store.get(&key)?);
            }
        }
        let is_last_reader = store.add(&self.key(0, "readers"), 1)? == world as i64;
        if is_last_reader {
            (0..world).flat_map(pieces_of).try_for_each(|key| store.delete(&key))?;
        }
        Ok(messages)
    }

    /// Waits until every rank has raised its counter of that name, and gives their values.
    fn wait_for_all(&self, name: &str) -> Result<Vec<i64>> {
        let member = self.member;
        let mut values = vec![0; member.world];
        let mut pulses: Vec<_> = (0..member.world).map(|_| Pulse::new()).collect();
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
            member.check()?;
            if let Some(verdict) = member.posted_verdict(self.generation)? {
                return Err(Error::new(ErrorKind::Distributed, verdict));
            }
            if is_outdated && values[0] == 0 {
                return Err(Error::new(ErrorKind::Distributed, "rank 0 has died, and was started again"));
            }
            thread::sleep(POLL * member.world.div_ceil(8) as u32);
        }
    }
}
