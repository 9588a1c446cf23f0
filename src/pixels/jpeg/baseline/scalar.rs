//! Huffman decoding from the start, one symbol after the other. It takes short scans, and judges every stream that the
//! lanes decline.

use super::bits::BitReader;
use super::cursor::{Cursor, Stream, Strip};
use super::huffman::CodeTable;
use super::scan::Scan;

/// One of the blocks of an MCU.
struct Part<'a> {
    component: usize,
    tables: (&'a CodeTable, &'a CodeTable),
    /// False if only its DC coefficient will be used.
    needs_all: bool,
}

pub(super) struct ScalarCursor<'a> {
    scan: &'a Scan,
    parts: Vec<Part<'a>>,
    mcus: usize,
    /// The MCUs of a restart interval.
    interval: usize,
    reader: BitReader<'a>,
    /// The last DC coefficient of each component.
    predictions: [i16; 3],
    /// The number of the next MCU.
    mcu: usize,
    /// The MCU that begins the next restart interval.
    restart: usize,
}

impl<'a> ScalarCursor<'a> {
    /// A cursor at this MCU, which must begin a restart interval. The tables' look-ups must be prepared.
    pub(super) fn new(stream: Stream<'a>, mcu: usize) -> Option<Self> {
        let Stream { frame, tables, scan, dc_only } = stream;
        let part = |(block, component): (usize, usize)| Part {
            component,
            tables: tables.pair(frame.components[component].tables),
            needs_all: block >= dc_only,
        };
        let interval = frame.interval();
        Some(Self {
            scan,
            parts: frame.block_components().enumerate().map(part).collect(),
            mcus: frame.mcu_count(),
            interval,
            reader: scan.reader(mcu / interval)?,
            predictions: [0; 3],
            mcu,
            restart: mcu + interval,
        })
    }

    #[inline(always)]
    fn cross_restart(&mut self) -> Option<()> {
        if self.mcu == self.restart {
            self.reader.is_at_end().then_some(())?;
            self.reader = self.scan.reader(self.mcu / self.interval)?;
            self.predictions = [0; 3];
            self.restart += self.interval;
        }
        Some(())
    }
}

impl Cursor for ScalarCursor<'_> {
    #[inline(always)]
    fn pass_to(&mut self, mcu: usize) -> Option<()> {
        while self.mcu < mcu {
            self.cross_restart()?;
            let mut reader = self.reader;
            for part in &self.parts {
                let prediction = &mut self.predictions[part.component];
                *prediction = prediction.wrapping_add(reader.block(part.tables, None)?);
            }
            self.reader = reader;
            self.mcu += 1;
        }
        Some(())
    }

    #[inline(always)]
    fn read(&mut self, mcus: usize, strip: &mut Strip) -> Option<()> {
        for mcu in strip.blocks_mut().chunks_exact_mut(self.parts.len()).take(mcus) {
            self.cross_restart()?;
            let mut reader = self.reader;
            for (part, block) in self.parts.iter().zip(mcu) {
                let difference = if part.needs_all {
                    reader.block(part.tables, Some(block))?
                } else {
                    reader.block(part.tables, None)?
                };
                let prediction = &mut self.predictions[part.component];
                *prediction = prediction.wrapping_add(difference);
                block[0] = *prediction;
            }
            self.reader = reader;
            self.mcu += 1;
        }
        Some(())
    }

    #[inline(always)]
    fn finish_at(&mut self, mcu: usize) -> Option<()> {
        self.pass_to(mcu)?;
        let is_sound = if mcu == self.mcus { self.reader.is_at_end() } else { self.reader.is_within() };
        is_sound.then_some(())
    }
}
