//! Fills the planes, a strip of MCUs at a time, so that coefficients never leave the processor's nearest cache.

use std::ops::Range;

use super::cursor::{BlockUser, Cursor, Strip};
use super::frame::Frame;
use super::idct::{self, MOST_ABREAST};
use super::plane::Plane;
use super::vector::Simd;

/// The blocks of a strip. Any MCU fits a multiple of [`MOST_ABREAST`] times.
pub(super) const STRIP: usize = 96;

/// The columns and rows of MCUs that are decoded.
pub(super) struct McuArea {
    pub columns: Range<usize>,
    pub rows: Range<usize>,
    /// The MCUs that are read or passed over, and so must be sound. The first begins a restart interval.
    pub checked: Range<usize>,
}

impl McuArea {
    /// libjpeg reads whole rows and reports damage in them, so those are checked, or with `checks_all` every row.
    pub(super) fn new(frame: &Frame, columns: Range<usize>, rows: Range<usize>, checks_all: bool) -> Self {
        let (across, down) = frame.mcus();
        let checked_rows = if checks_all { 0..down } else { rows.clone() };
        let first = checked_rows.start * across;
        let checked = first - first % frame.interval()..checked_rows.end * across;
        Self { columns, rows, checked }
    }
}

pub(super) struct Filling<'a> {
    pub frame: &'a Frame,
    pub area: &'a McuArea,
    pub strip: &'a mut Strip,
    pub planes: &'a mut [Plane; 3],
}

impl Filling<'_> {
    /// How many blocks at the start of each MCU become a single sample.
    pub(super) fn dc_only(&self) -> usize {
        self.frame.block_components().take_while(|&component| self.planes[component].side == 1).count()
    }
}

impl BlockUser for Filling<'_> {
    /// The cursor must not be past the area's first MCU.
    #[inline(always)]
    fn take_blocks<S: Simd>(&mut self, simd: S, mut cursor: impl Cursor) -> Option<()> {
        let Self { frame, area, strip, planes } = self;
        let mcu_blocks = frame.mcu_blocks();
        let across = frame.mcus().0;
        for (y, row) in area.rows.clone().enumerate() {
            simd.apart(
                #[inline(always)]
                || cursor.pass_to(row * across + area.columns.start),
            )?;
            for x in (0..area.columns.len()).step_by(STRIP / mcu_blocks) {
                let mcus = (area.columns.len() - x).min(STRIP / mcu_blocks);
                simd.apart(
                    #[inline(always)]
                    || {
                        // The transform takes whole groups of blocks, so those after the last MCU are cleared too.
                        strip.0[..64 * mcu_blocks * mcus.next_multiple_of(MOST_ABREAST)].fill(0);
                        cursor.read(mcus, strip)
                    },
                )?;
                simd.apart(
                    #[inline(always)]
                    || transform(simd, frame, strip, mcus, (x, y), planes),
                )?;
            }
        }
        simd.apart(
            #[inline(always)]
            || cursor.finish_at(area.checked.end),
        )
    }
}

/// Turns the first `mcus` of a strip into samples. `(x, y)` is its first MCU's place in the planes.
#[inline(always)]
fn transform<S: Simd>(
    simd: S,
    frame: &Frame,
    strip: &Strip,
    mcus: usize,
    (x, y): (usize, usize),
    planes: &mut [Plane; 3],
) -> Option<()> {
    const { assert!(STRIP.is_multiple_of(12 * MOST_ABREAST)) };
    let mcu_blocks = frame.mcu_blocks();
    let mut first_block = 0;
    for (component, plane) in frame.components.iter().zip(planes) {
        let (across, down) = component.sampling;
        for row in 0..down {
            // One, two or four blocks of a component lie side by side in an MCU.
            let block = |column: usize| {
                let (mcu, within) = (column >> across.trailing_zeros(), column & (across - 1));
                &strip.blocks()[mcu * mcu_blocks + first_block + within]
            };
            let corner = ((y * down + row) * plane.stride + x * across) * plane.side;
            let out = &mut plane.samples[corner..];
            idct::transform(
                simd,
                block,
                mcus * across,
                &component.quantisation,
                plane.side,
                out,
                plane.stride,
            )?;
            first_block += across;
        }
    }
    Some(())
}
