//! A place in the scan, which moves on MCU by MCU.

use super::frame::Frame;
use super::huffman::{BitReader, Tables};
use super::plane::Plane;
use super::scan::Scan;
use crate::pixels::entry_points::EntryPoint;

/// What a cursor moves through.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    pub frame: &'a Frame,
    pub tables: &'a Tables,
    pub scan: &'a Scan,
}

pub(super) struct Cursor<'a> {
    stream: Stream<'a>,
    reader: BitReader<'a>,
    predictions: [i16; 3],
    /// The number of the next MCU.
    mcu: usize,
    /// The MCU that begins the next restart interval.
    restart: usize,
}

impl<'a> Stream<'a> {
    /// In MCUs. A stream without restart markers is one interval.
    fn interval(self) -> usize {
        let (across, down) = self.frame.mcus();
        if self.frame.restart_interval == 0 { across * down } else { self.frame.restart_interval }
    }

    /// A cursor at the start of the restart interval that has this MCU.
    #[inline(always)]
    pub(super) fn cursor_before(self, mcu: usize) -> Option<Cursor<'a>> {
        let (across, down) = self.frame.mcus();
        if self.scan.intervals() != (across * down).div_ceil(self.interval()) {
            return None;
        }
        self.cursor_at(mcu - mcu % self.interval(), EntryPoint::default())
    }

    #[inline(always)]
    pub(super) fn cursor_at(self, mcu: usize, point: EntryPoint) -> Option<Cursor<'a>> {
        let interval = mcu / self.interval();
        Some(Cursor {
            stream: self,
            reader: self.scan.reader(interval, point.bit as usize)?,
            predictions: point.predictions,
            mcu,
            restart: (interval + 1) * self.interval(),
        })
    }
}

impl Cursor<'_> {
    #[inline(always)]
    pub(super) fn entry_point(&mut self) -> Option<EntryPoint> {
        self.cross_restart()?;
        Some(EntryPoint { bit: self.reader.bit().try_into().ok()?, predictions: self.predictions })
    }

    /// Whether the data lasted this far, and after the last MCU whether none is left over.
    pub(super) fn is_sound(&self) -> bool {
        let (across, down) = self.stream.frame.mcus();
        if self.mcu == across * down { self.reader.is_at_end() } else { self.reader.is_within() }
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
    #[inline(always)]
    pub(super) fn pass_to(&mut self, mcu: usize) -> Option<()> {
        while self.mcu < mcu {
            self.cross_restart()?;
            for (component, prediction) in self.stream.frame.components.iter().zip(&mut self.predictions) {
                let (dc, ac) = self.stream.tables.pair(component.tables);
                for _ in 0..component.sampling.0 * component.sampling.1 {
                    *prediction = prediction.wrapping_add(self.reader.difference(dc)? as i16);
                    self.reader.skip(ac)?;
                }
            }
            self.mcu += 1;
        }
        Some(())
    }

    /// Reads the coefficients of the next `count` MCUs into the planes' blocks.
    #[inline(always)]
    pub(super) fn read(&mut self, count: usize, planes: &mut [Plane; 3]) -> Option<()> {
        for column in 0..count {
            self.cross_restart()?;
            let components = self.stream.frame.components.iter().zip(&mut *planes);
            for ((component, plane), prediction) in components.zip(&mut self.predictions) {
                let (dc, ac) = self.stream.tables.pair(component.tables);
                let (h, v) = component.sampling;
                for number in 0..h * v {
                    *prediction = prediction.wrapping_add(self.reader.difference(dc)? as i16);
                    // A component is one or two blocks wide.
                    let (x, y) = (number & (h - 1), number >> (h - 1));
                    let block = &mut plane.blocks[y * plane.across + column * h + x];
                    block[0] = *prediction;
                    if plane.side == 1 { self.reader.skip(ac) } else { self.reader.coefficients(ac, block) }?;
                }
            }
            self.mcu += 1;
        }
        Some(())
    }
}
