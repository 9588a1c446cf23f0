//! What is done with a tensor across ranks.

/// How [`Group::all_reduce`](crate::distributed::Group::all_reduce) combines the ranks' values.
///
/// ```no_run
/// use tch_feed::distributed::{Launch, Reduce};
///
/// let mut group = Launch::from_env()?.connect()?;
/// let mut loss = tch_feed::tch::Tensor::from(0.25);
/// group.all_reduce(&mut loss, Reduce::Mean)?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduce {
    /// Their sum.
    Sum,
    /// Their mean, for floats.
    Mean,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Collective {
    /// For a mean the back ends only sum, since the caller has divided.
    AllReduce(Reduce),
    Broadcast {
        from: usize,
    },
}
