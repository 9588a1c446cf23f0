//! A batch of episodes.

use tch::Tensor;

use crate::error::{Result, require};
use crate::pixels::{Packing, Picture};

/// B episodes of N ways, K shots and Q queries, on the loader's device.
///
/// See the [example of the module](crate::episodes).
#[derive(Debug)]
#[non_exhaustive]
pub struct EpisodeBatch {
    /// `[B, N, K, C, H, W]`, in the reader's [`PixelFormat`](crate::pixels::PixelFormat).
    pub support: Tensor,
    /// `[B, N, K]`, i64. Row `i` is all `i`.
    pub support_labels: Tensor,
    /// `[B, N, K]`, i64: positions in the [`ImageSet`](crate::images::ImageSet).
    pub support_ids: Tensor,
    /// `[B, N, Q, C, H, W]`.
    pub query: Tensor,
    /// `[B, N, Q]`, i64. Row `i` is all `i`, unless the queries are shuffled.
    pub query_labels: Tensor,
    /// `[B, N, Q]`, i64.
    pub query_ids: Tensor,
    /// `[B]`, i64: each episode's number in its epoch.
    pub episodes: Tensor,
    pub(super) packing: Packing,
    pub(crate) ways: usize,
}

impl EpisodeBatch {
    /// The same memory with the N and K (or Q) axes joined: `[B, N * K, ..]` and `[B, N * Q, ..]`.
    #[must_use]
    pub fn flat(&self) -> Self {
        let is_flat = self.support_labels.dim() < 3;
        let flat = |tensor: &Tensor| if is_flat { tensor.shallow_clone() } else { tensor.flatten(1, 2) };
        Self {
            support: flat(&self.support),
            support_labels: flat(&self.support_labels),
            support_ids: flat(&self.support_ids),
            query: flat(&self.query),
            query_labels: flat(&self.query_labels),
            query_ids: flat(&self.query_ids),
            episodes: self.episodes.shallow_clone(),
            ..*self
        }
    }

    /// The first episode as a grid: a row for each class, with its support images left of a gap
    /// and its queries on the right.
    pub fn preview(&self) -> Result<Picture> {
        let support = self.packing.pictures(&self.support.f_get(0)?)?;
        let query = self.packing.pictures(&self.query.f_get(0)?)?;
        let shots = support.len / self.ways;
        let queries = query.len / self.ways;
        require!(
            shots > 0 && queries > 0 && support.size == query.size,
            "the batch no longer holds whole episodes"
        );
        let columns = shots + queries;
        Picture::sheet(self.ways * columns, support.size, columns, Some(shots), |cell| {
            let way = cell / columns;
            match cell % columns {
                column if column < shots => support.get(way * shots + column),
                column => query.get(way * queries + column - shots),
            }
        })
    }
}
