//! Huffman decoding of a scan, by whichever cursor suits it.

use std::ops::Range;

use super::cursor::{BlockUser, Stream};
use super::frame::Frame;
use super::huffman::Tables;
use super::lanes::{LaneCursor, LaneMemory, Tuning};
use super::scalar::ScalarCursor;
use super::scan::Scan;
use super::vector::Simd;

#[derive(Default)]
pub(super) struct Entropy {
    tables: Tables,
    pub scan: Scan,
    lanes: LaneMemory,
    /// Only the tests choose one.
    pub tuning: Option<Tuning>,
}

impl Entropy {
    pub(super) fn parse(&mut self, bytes: &[u8]) -> Option<Frame> {
        Frame::parse(bytes, &mut self.tables)
    }

    /// Gives `user` a cursor for these MCUs of the file that was parsed last. `dc_only` is as in [`Stream`].
    pub(super) fn read<S: Simd>(
        &mut self,
        simd: S,
        frame: &Frame,
        bytes: &[u8],
        mcus: Range<usize>,
        dc_only: usize,
        user: &mut impl BlockUser,
    ) -> Option<()> {
        let Self { tables, scan, lanes, tuning } = self;
        simd.apart(
            #[inline(always)]
            || scan.load(simd, &bytes[frame.scan..]),
        )?;
        if scan.intervals() != frame.mcu_count().div_ceil(frame.interval()) {
            return None;
        }

        let tuning = tuning.unwrap_or(Tuning::of(frame));
        if mcus.len() >= tuning.fewest_mcus {
            let stream = Stream { frame, tables, scan, dc_only };
            let cursor = simd.apart(
                #[inline(always)]
                || LaneCursor::new(simd, stream, tuning, mcus.clone(), lanes),
            );
            if cursor.and_then(|cursor| user.take_blocks(simd, cursor)).is_some() {
                return Some(());
            }
        }

        simd.apart(
            #[inline(always)]
            || tables.prepare_look_ups(),
        );
        user.take_blocks(simd, ScalarCursor::new(Stream { frame, tables, scan, dc_only }, mcus.start)?)
    }
}
