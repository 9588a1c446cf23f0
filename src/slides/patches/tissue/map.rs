//! A slide's tissue, small enough to be kept for thousands of slides.

use std::path::Path;

use super::bitmap::Bitmap;
use crate::error::{Error, Result};
use crate::pixels::data::ImageData;
use crate::pixels::decode::mask::Mask;
use crate::pixels::decode::{Decoding, LARGEST_FILE};
use crate::slides::file::Level;
use crate::storage;
use crate::table::Ragged;

pub(crate) struct TissueMap {
    width: usize,
    /// For each row, where its runs of tissue begin and end.
    runs: Ragged<[u32; 2]>,
}

impl TissueMap {
    pub(super) fn new(bitmap: &Bitmap) -> Self {
        let runs_of = |row: &[bool]| {
            let mut runs = Vec::new();
            let mut start = 0;
            for run in row.chunk_by(|a, b| a == b) {
                let end = start + run.len() as u32;
                if run[0] {
                    runs.push([start, end]);
                }
                start = end;
            }
            runs
        };
        Self { width: bitmap.width, runs: bitmap.cells.chunks(bitmap.width).map(runs_of).collect() }
    }

    /// Reads a user's mask of the whole slide. `base` is the slide's level 0.
    pub(crate) fn load(path: &Path, base: Level) -> Result<Self> {
        let Mask { ids, width } = Mask::decode_any(
            &ImageData::Encoded(storage::read(path, LARGEST_FILE)?.into()),
            Decoding::default().max_pixels,
        )
        .map_err(|e| e.at(path))?;
        let height = ids.len() / width;
        let aspect = base.height as f64 / base.width as f64;
        let fitting_height = width as f64 * aspect;
        if (height as f64 - fitting_height).abs() > 0.02 * fitting_height + 1.0 + aspect {
            let message = format!(
                "the mask is {width} x {height}, which is not in the proportions of its slide, {} x {}",
                base.width, base.height
            );
            return Err(Error::data(message).at(path));
        }
        Ok(Self::new(&Bitmap { width, cells: ids.iter().map(|&id| id != 0).collect() }))
    }

    /// The share of tissue in an area of the slide whose first level is `base`.
    pub(crate) fn share(&self, corner: [usize; 2], extent: [f64; 2], base: Level) -> f64 {
        let cells = |axis: usize, whole: usize, len: usize| {
            let start = corner[axis] as f64;
            let [from, to] =
                [start, start + extent[axis]].map(|edge| (edge / whole as f64 * len as f64).round() as usize);
            let from = from.min(len - 1);
            from..to.clamp(from + 1, len)
        };
        let columns = cells(0, base.width, self.width);
        let rows = cells(1, base.height, self.runs.len());
        let left = columns.start as u32;
        let right = columns.end as u32;
        let count_in = |y: usize| -> u32 {
            let runs = self.runs.row(y);
            let onwards = &runs[runs.partition_point(|run| run[1] <= left)..];
            onwards
                .iter()
                .take_while(|run| run[0] < right)
                .map(|run| run[1].min(right) - run[0].max(left))
                .sum()
        };
        f64::from(rows.clone().map(count_in).sum::<u32>()) / (columns.len() * rows.len()) as f64
    }
}
