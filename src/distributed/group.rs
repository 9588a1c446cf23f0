//! The ranks of a job, connected.

use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "collectives")]
use super::collectives::Collectives;
use super::exchange;
use super::presence::Rank;
use super::store::Address;
use crate::error::Result;
use crate::order::Shard;
use crate::sync::Background;

/// That of c10d.
#[cfg(feature = "collectives")]
pub(super) const GPU_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The ranks of a job, connected so that they can merge validation reports, and with the feature `collectives`
/// average gradients.
///
/// Every rank must make the same calls in the same order.
///
/// See the [example of the module](crate::distributed).
pub struct Group(pub(super) Option<Link>);

pub(super) struct Link {
    /// They start at their first use, and end before the signs of life do.
    #[cfg(feature = "collectives")]
    pub collectives: Option<Collectives>,
    #[cfg(feature = "collectives")]
    pub gpu_timeout: Duration,
    pub member: Arc<Rank>,
    _heart: Background,
    exchanges: u64,
}

impl Group {
    pub(super) fn connect(address: &Address, shard: Shard, timeout: Duration) -> Result<Self> {
        let (member, _heart) = Rank::join(address, shard, timeout)?;
        Ok(Self(Some(Link {
            #[cfg(feature = "collectives")]
            collectives: None,
            #[cfg(feature = "collectives")]
            gpu_timeout: GPU_TIMEOUT,
            member,
            _heart,
            exchanges: 0,
        })))
    }

    #[cfg(feature = "collectives")]
    pub(crate) fn with_gpu_timeout(mut self, timeout: Duration) -> Self {
        if let Some(link) = &mut self.0 {
            link.gpu_timeout = timeout;
        }
        self
    }

    /// This process's place in the group.
    #[cfg(feature = "collectives")]
    pub(crate) fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |link| link.member.rank)
    }

    /// Every rank's message, in rank order.
    pub(crate) fn all_gather(&mut self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let Some(link) = &mut self.0 else { return Ok(vec![message]) };
        link.exchanges += 1;
        #[cfg(feature = "collectives")]
        if let Some(collectives) = &mut link.collectives {
            collectives.run(|others| others.agree_on("merge_across", Default::default(), false).map(drop))?;
        }
        exchange::all_gather(&link.member, &link.exchanges.to_string(), &message)
    }
}

/// Runs each rank on a thread of its own.
#[cfg(test)]
pub(crate) fn ranks<T: Send>(
    world: usize,
    timeout: Duration,
    each: impl Fn(usize, Group) -> T + Sync,
) -> Vec<T> {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let address = Address { host: "127.0.0.1".into(), port, is_torchruns: false };
    let connect = |rank| Group::connect(&address, Shard::new(rank, world).unwrap(), timeout).unwrap();
    let groups: Vec<_> = (0..world).map(connect).collect();
    std::thread::scope(|scope| {
        let each = &each;
        let start = |(rank, group)| scope.spawn(move || each(rank, group));
        let threads: Vec<_> = groups.into_iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::exchange::PIECE;
    use super::*;
    use crate::tests::fixtures::free_port;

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
