//! A batch of sequences.

use tch::{Kind, Tensor};

use crate::error::Result;
use crate::pixels::{ChannelOrder, Picture, PixelFormat};

/// B sequences of S = N * K + 1 drawings, on the loader's device. The last row is the query.
///
/// See the [example of the module](crate::omniglot).
#[derive(Debug)]
#[non_exhaustive]
pub struct OmniglotBatch {
    /// `[S, B, size * size]`. Ink is 1 (255 as `Uint8`), and the background is exactly 0.
    pub x: Tensor,
    /// `[S, B]`, i64: the labels to show a model. The query's is always 0, so it gives nothing away.
    pub y: Tensor,
    /// `[S, B]`, i64: the query's label in the last row, and -100, which losses ignore, elsewhere.
    pub target: Tensor,
    /// `[S, B]`, i64: positions in the [`OmniglotSet`](super::OmniglotSet).
    pub ids: Tensor,
    /// `[B]`, i64: each episode's number in its epoch.
    pub episodes: Tensor,
    pub(crate) ways: usize,
}

impl OmniglotBatch {
    /// The first episode as a grid, with a row for each label. The query stands right of a gap, in
    /// the row of its class.
    pub fn preview(&self) -> Result<Picture> {
        let (steps, _, pixels) = self.x.size3()?;
        let side = (pixels as usize).isqrt();
        let drawings = self.x.f_select(1, 0)?.f_reshape([steps, 1, side as i64, side as i64])?;
        let format = PixelFormat::new().kind(Kind::Float).channel_order(ChannelOrder::Grey);
        let pictures = format.resolve(([0.0; 3], [1.0; 3]))?.pictures(&drawings)?;
        let labels = Vec::<i64>::try_from(self.y.f_select(1, 0)?)?;
        let answer = self.target.f_int64_value(&[steps - 1, 0])?;
        let query = pictures.len.saturating_sub(1);
        let mut cells = Vec::new();
        for label in 0..self.ways as i64 {
            cells.extend((0..query).filter(|&step| labels[step] == label).map(Some));
            cells.push((label == answer).then_some(query));
        }
        let shots = query / self.ways;
        let blank = || Ok(Picture::from_fn(side, side, |_, _| [96; 3]));
        Picture::sheet(cells.len(), pictures.size, shots + 1, Some(shots), |cell| {
            cells[cell].map_or_else(blank, |step| pictures.get(step))
        })
    }
}
