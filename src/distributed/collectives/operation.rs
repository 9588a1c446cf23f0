//! What is done with a tensor across ranks.

/// How [`Group::all_reduce`](crate::distributed::Group::all_reduce) combines the ranks' values.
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
pub(crate) enum Operation {
    Sum,
    Min,
    Max,
    Broadcast { from: usize },
}
