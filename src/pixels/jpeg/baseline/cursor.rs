//! A place in the scan, which moves on MCU by MCU.

use super::bits::BitReader;
use super::frame::{Frame, FrameComponent};
use super::huffman::{CodeTable, Tables};
use super::plane::Plane;
use super::scan::Scan;
use crate::pixels::jpeg::entry_points::EntryPoint;

/// One of the blocks of an MCU.
struct Part<'a> {
    component: usize,
    /// Its column and row among its component's blocks.
    place: (usize, usize),
    /// How many of those lie side by side.
    across: usize,
    tables: (&'a CodeTable, &'a CodeTable),
}

/// What a cursor moves through.
pub(super) struct McuStream<'a> {
    scan: &'a Scan,
    parts: Vec<Part<'a>>,
    mcus: usize,
    /// In MCUs. A stream without restart markers is one interval.
    interval: usize,
}

pub(super) struct McuCursor<'a> {
    stream: &'a McuStream<'a>,
    reader: BitReader<'a>,
    predictions: [i16; 3],
    /// The number of the next MCU.
    mcu: usize,
    /// The MCU that begins the next restart interval.
    restart: usize,
}

impl<'a> McuStream<'a> {
    pub(super) fn new(frame: &Frame, tables: &'a Tables, scan: &'a Scan) -> Option<Self> {
        let mut parts = Vec::new();
        for (component, FrameComponent { sampling, tables: ids, .. }) in frame.components.iter().enumerate() {
            let &(across, down) = sampling;
            for number in 0..across * down {
                let place = (number % across, number / across);
                parts.push(Part { component, place, across, tables: tables.pair(*ids) });
            }
        }
        let (across, down) = frame.mcus();
        let mcus = across * down;
        let interval = if frame.restart_interval == 0 { mcus } else { frame.restart_interval };
        (scan.intervals() == mcus.div_ceil(interval)).then_some(Self { scan, parts, mcus, interval })
    }

    /// A cursor at the start of the restart interval that has this MCU.
    pub(super) fn cursor_before(&self, mcu: usize) -> Option<McuCursor<'_>> {
        self.cursor_at(mcu - mcu % self.interval, EntryPoint::default())
    }

    pub(super) fn cursor_at(&self, mcu: usize, point: EntryPoint) -> Option<McuCursor<'_>> {
        let interval = mcu / self.interval;
        Some(McuCursor {
            stream: self,
            reader: self.scan.reader(interval, point.bit as usize)?,
            predictions: point.predictions,
            mcu,
            restart: (interval + 1) * self.interval,
        })
    }
}

impl McuCursor<'_> {
    #[inline(always)]
    pub(super) fn entry_point(&mut self) -> Option<EntryPoint> {
        self.cross_restart()?;
        Some(EntryPoint { bit: self.reader.bit().try_into().ok()?, predictions: self.predictions })
    }

    /// Whether the data lasted this far, and after the last MCU whether none is left over.
    pub(super) fn is_sound(&self) -> bool {
        if self.mcu == self.stream.mcus { self.reader.is_at_end() } else { self.reader.is_within() }
    }

    #[inline(always)]
    fn cross_restart(&mut self) -> Option<()> {
        if self.mcu == self.restart {
            self.reader.is_at_end().then_some(())?;
            *self = self.stream.cursor_at(self.mcu, EntryPoint::default())?;
        }
        Some(())
    }

    /// Passes over the MCUs before this one.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    pub(super) fn pass_to(&mut self, mcu: usize) -> Option<()> {
        while self.mcu < mcu {
            self.cross_restart()?;
            let mut reader = self.reader;
            for part in &self.stream.parts {
                let prediction = &mut self.predictions[part.component];
                *prediction = prediction.wrapping_add(reader.block(part.tables, None)?);
            }
            self.reader = reader;
            self.mcu += 1;
        }
        Some(())
    }

    /// Reads the coefficients of the next `count` MCUs into the planes' blocks.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    pub(super) fn read(&mut self, count: usize, planes: &mut [Plane; 3]) -> Option<()> {
        for column in 0..count {
            self.cross_restart()?;
            let mut reader = self.reader;
            for &Part { component, place: (x, y), across, tables } in &self.stream.parts {
                let plane = &mut planes[component];
                let block = &mut plane.blocks[y * plane.across + column * across + x];
                let difference = if plane.side == 1 {
                    reader.block(tables, None)
                } else {
                    reader.block(tables, Some(block))
                }?;
                self.predictions[component] = self.predictions[component].wrapping_add(difference);
                block[0] = self.predictions[component];
            }
            self.reader = reader;
            self.mcu += 1;
        }
        Some(())
    }
}
