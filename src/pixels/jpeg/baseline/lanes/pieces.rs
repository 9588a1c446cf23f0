//! Cuts a stretch of the scan into a piece for each lane.

use std::ops::Range;

use super::kernel::{Checkpoint, LANES};
use super::plain::Place;

/// Where the lanes begin, and the bits that they should reach.
pub(super) struct Pieces {
    pub starts: Checkpoint,
    pub goals: [u32; LANES],
}

impl Pieces {
    /// `spans` are the bits of up to one restart interval a lane, and the first begins at `start`. A lane that begins
    /// within a span can only guess, so the lane before it is given `overlap` more bits in which to meet it.
    pub(super) fn cut(start: Place, spans: &[Range<usize>], overlap: usize) -> Self {
        let mut counts = vec![1; spans.len()];
        for _ in spans.len()..LANES {
            let longest = (0..spans.len()).max_by_key(|&span| spans[span].len() / counts[span]);
            counts[longest.unwrap_or(0)] += 1;
        }

        let mut pieces = Self { starts: Checkpoint::default(), goals: [0; LANES] };
        let mut lane = 0;
        for (span, count) in spans.iter().zip(counts) {
            // The last piece needs no overlap, so it is longer by as much.
            let overlap = overlap.min(span.len() / 4);
            let border = |piece: usize| span.start + (span.len() - overlap) * piece / count;
            for piece in 0..count {
                pieces.starts.set(lane, Place { bit: border(piece), ..Place::default() });
                pieces.goals[lane] = (border(piece + 1) + overlap) as u32;
                lane += 1;
            }
        }
        pieces.starts.set(0, start);
        pieces
    }
}
