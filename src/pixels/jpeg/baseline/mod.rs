//! A decoder for ordinary baseline JPEG that gives exactly libjpeg-turbo's pixels, sooner.
//!
//! Most of a decode is Huffman decoding, which `lanes` does at many places of the scan at once. A short scan goes to
//! `scalar`. Neither stores the blocks that a crop leaves out.
//!
//! It has no errors of its own. Anything unusual or damaged gives `None`, and libjpeg-turbo, which
//! is also the plain version in the tests, then decides.

mod bits;
mod colour;
mod cursor;
mod frame;
mod huffman;
mod idct;
mod lanes;
mod plane;
mod scalar;
mod scan;
mod strips;
mod vector;

use std::cell::RefCell;

use colour::PlaneRows;
use cursor::{Stream, Strip};
use frame::Frame;
use huffman::Tables;
use lanes::{LaneCursor, LaneMemory, Tuning};
use plane::Plane;
use scalar::ScalarCursor;
use scan::Scan;
use strips::McuArea;
use vector::{Avx2, Avx512, Simd};

use crate::pixels::canvas::{Canvas, Rect};

#[derive(Default)]
struct Memory {
    tables: Tables,
    scan: Scan,
    lanes: LaneMemory,
    /// Only the tests choose one.
    tuning: Option<Tuning>,
    strip: Box<Strip>,
    planes: [Plane; 3],
    rows: colour::ChromaRows,
}

pub(crate) fn is_supported() -> bool {
    Avx2::new().is_some()
}

/// What is to be decoded.
#[derive(Clone, Copy)]
pub(crate) struct DecodeOptions {
    /// False for RGB and grey streams.
    pub ycbcr: bool,
    /// The image is decoded at `1 / shrink` of its size.
    pub shrink: usize,
    pub wanted: Rect,
    /// Whether to pass over all of the stream that is not wanted, to see that it is sound.
    pub checks_all: bool,
}

/// Decodes at least the wanted area, and returns the area that `out` holds.
pub(crate) fn decode(bytes: &[u8], request: DecodeOptions, out: &mut Canvas) -> Option<Rect> {
    decode_rows(bytes, request, |rows| rows.into_canvas(out))
}

/// Decodes at least the wanted area, and lends it to `take` before its colours are converted.
pub(crate) fn decode_rows<T>(
    bytes: &[u8],
    request: DecodeOptions,
    take: impl FnOnce(PlaneRows) -> T,
) -> Option<T> {
    if !matches!(request.shrink, 1 | 8) {
        return None;
    }
    // SAFETY: memory is lent only if the processor has these features.
    with_memory(bytes, |memory| unsafe { memory.decode(bytes, request, take) })
}

fn with_memory<T>(bytes: &[u8], work: impl FnOnce(&mut Memory) -> Option<T>) -> Option<T> {
    /// One huge image should not pin its memory on every worker.
    const MOST_KEPT: usize = 64 << 20;
    thread_local!(static MEMORY: RefCell<Memory> = RefCell::default());
    if !is_supported() {
        return None;
    }
    MEMORY.with_borrow_mut(|memory| {
        let outcome = work(memory);
        if bytes.len() + 3 * memory.planes[0].samples.len() > MOST_KEPT {
            (memory.planes, memory.scan) = Default::default();
        }
        outcome
    })
}

impl Memory {
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn decode<T>(
        &mut self,
        bytes: &[u8],
        request: DecodeOptions,
        take: impl FnOnce(PlaneRows) -> T,
    ) -> Option<T> {
        let DecodeOptions { ycbcr, shrink, wanted, checks_all } = request;
        let frame = Frame::parse(bytes, &mut self.tables)?;
        let (h, v) = frame.sampling;
        // Smooth upsampling of chroma reads one sample beyond each edge.
        let mcus = |start: usize, len: usize, factor: usize, whole: usize| {
            let margin = if factor > 1 && shrink == 1 { 2 } else { 0 };
            let side = 8 * factor / shrink;
            start.saturating_sub(margin) / side
                ..(start + len + margin).min(whole.div_ceil(shrink)).div_ceil(side)
        };
        let columns = mcus(wanted.x, wanted.width, h, frame.width);
        let rows = mcus(wanted.y, wanted.height, v, frame.height);
        // At an eighth, libjpeg takes 4:2:0 chroma from 2 x 2 blocks in place of upsampling it.
        let enlarges_chroma = shrink == 8 && (h, v) == (2, 2);
        for (plane, component) in self.planes.iter_mut().zip(&frame.components) {
            let is_enlarged = enlarges_chroma && component.sampling == (1, 1);
            plane.side = if is_enlarged { 2 } else { 8 / shrink };
            let blocks = (columns.len() * component.sampling.0).next_multiple_of(idct::MOST_ABREAST);
            plane.stride = blocks * plane.side + colour::SLACK;
            let samples = plane.stride * rows.len() * component.sampling.1 * plane.side;
            plane.samples.resize(samples.max(plane.samples.len()), 0);
        }
        let area = McuArea::new(&frame, columns.clone(), rows.clone(), checks_all);
        match Avx512::new() {
            Some(simd) => self.fill_planes(simd, &frame, &bytes[frame.scan..], &area)?,
            None => self.fill_planes(Avx2::new()?, &frame, &bytes[frame.scan..], &area)?,
        }

        let x = columns.start * 8 * h / shrink;
        let top = rows.start * 8 * v / shrink;
        let held = Rect { x, width: wanted.x + wanted.width - x, ..wanted };
        let size = (
            (frame.width.div_ceil(shrink) - x).min(columns.len() * 8 * h / shrink),
            frame.height.div_ceil(shrink) - top,
        );
        let upsampling = if enlarges_chroma { (1, 1) } else { (h, v) };
        let source = colour::Components {
            planes: &self.planes[..frame.components.len()],
            ycbcr,
            upsampling,
            smooth: shrink == 1,
            size,
        };
        Some(take(PlaneRows::new(source, &mut self.rows, held, top)))
    }

    /// Fills the planes with the MCUs of the area. `data` is the file from its scan on.
    fn fill_planes<S: Simd>(&mut self, simd: S, frame: &Frame, data: &[u8], area: &McuArea) -> Option<()> {
        let Self { tables, scan, strip, planes, .. } = self;
        simd.apart(
            #[inline(always)]
            || scan.load(simd, data),
        )?;
        if scan.intervals() != frame.mcu_count().div_ceil(frame.interval()) {
            return None;
        }

        let dc_only = frame.block_components().take_while(|&component| planes[component].side == 1).count();
        let tuning = self.tuning.unwrap_or(Tuning::of(frame));
        if area.checked.len() >= tuning.fewest_mcus {
            let stream = Stream { frame, tables, scan, dc_only };
            let cursor = simd.apart(
                #[inline(always)]
                || LaneCursor::new(simd, stream, tuning, area.checked.clone(), &mut self.lanes),
            );
            if cursor.and_then(|cursor| strips::fill(simd, frame, area, cursor, strip, planes)).is_some() {
                return Some(());
            }
        }

        simd.apart(
            #[inline(always)]
            || tables.prepare_look_ups(),
        );
        let cursor = ScalarCursor::new(Stream { frame, tables, scan, dc_only }, area.checked.start)?;
        strips::fill(simd, frame, area, cursor, strip, planes)
    }
}

#[cfg(test)]
mod tests;
