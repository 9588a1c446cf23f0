//! One rank's part of the global order.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, require};

/// One process's share of the data: rank `r` of `world` takes the positions `r`, `r + world`, …
/// of one global order. It parses from and prints as `RANK/WORLD`.
///
/// See the [example of `LoaderBuilder`](crate::LoaderBuilder).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    rank: u32,
    world: u32,
}

impl Shard {
    /// All of the data: rank 0 of 1.
    pub const WHOLE: Self = Self { rank: 0, world: 1 };

    /// Fails unless `rank < world`.
    pub fn new(rank: usize, world: usize) -> Result<Self> {
        require!(rank < world, "the rank must be below the world size, but they are {rank} and {world}");
        require!(world <= 1 << 20, "a world size of {world} is over the limit of {}", 1 << 20);
        Ok(Self { rank: rank as u32, world: world as u32 })
    }

    /// This process's number, from 0.
    pub fn rank(self) -> usize {
        self.rank as usize
    }

    /// The number of processes.
    pub fn world(self) -> usize {
        self.world as usize
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers =
            text.split_once('/').and_then(|(r, w)| r.trim().parse().ok().zip(w.trim().parse().ok()));
        let (rank, world) =
            numbers.ok_or_else(|| Error::settings(format!("{text:?} is not RANK/WORLD, such as 0/4")))?;
        Self::new(rank, world)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.rank, self.world)
    }
}
