//! A decoder for ordinary baseline JPEG that gives exactly libjpeg-turbo's pixels, sooner.
//!
//! Most of a decode is Huffman decoding, and libjpeg does all of it even for blocks that a crop
//! leaves out. Here those blocks are passed over several symbols at a time, or jumped over with
//! [`EntryPoints`], and the others are read with one table look-up a coefficient.
//!
//! It has no errors of its own. Anything unusual or damaged gives `None`, and libjpeg-turbo, which
//! is also the plain version in the tests, then decides.

mod bits;
mod colour;
mod cursor;
mod frame;
mod huffman;
mod idct;
mod plane;
mod scan;

use std::cell::RefCell;
use std::ops::Range;

use colour::PlaneRows;
use cursor::McuStream;
use frame::Frame;
use huffman::Tables;
use plane::Plane;
use scan::Scan;

use super::entry_points::EntryPoints;
use crate::pixels::canvas::{Canvas, Rect};

#[derive(Default)]
struct Memory {
    tables: Tables,
    scan: Scan,
    planes: [Plane; 3],
    rows: colour::ChromaRows,
}

pub(crate) fn is_supported() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("movbe")
}

/// What is to be decoded.
#[derive(Clone, Copy)]
pub(crate) struct DecodeOptions<'a> {
    /// False for RGB and grey streams.
    pub ycbcr: bool,
    /// The image is decoded at `1 / shrink` of its size.
    pub shrink: usize,
    pub wanted: Rect,
    pub entry_points: Option<&'a EntryPoints>,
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

/// Passes over the whole stream, so a damaged one has none.
pub(crate) fn entry_points(bytes: &[u8], budget: usize) -> Option<EntryPoints> {
    // SAFETY: memory is lent only if the processor has these features.
    with_memory(bytes, |memory| unsafe { memory.entry_points(bytes, budget) })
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
        if outcome.is_none() || bytes.len() + 3 * memory.planes[0].samples.len() > MOST_KEPT {
            // A decode that gave up leaves coefficients behind.
            (memory.planes, memory.scan) = Default::default();
        }
        outcome
    })
}

impl Memory {
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn entry_points(&mut self, bytes: &[u8], budget: usize) -> Option<EntryPoints> {
        let frame = Frame::parse(bytes, &mut self.tables)?;
        self.scan.load(&bytes[frame.scan..])?;
        let (across, down) = frame.mcus();
        let stream = McuStream::new(&frame, &self.tables, &self.scan)?;
        let mut cursor = stream.cursor_before(0)?;
        let points = EntryPoints::gather(bytes, (across, down), budget, |mcu| {
            cursor.pass_to(mcu)?;
            cursor.entry_point()
        })?;
        cursor.pass_to(across * down)?;
        cursor.is_sound().then_some(points)
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn decode<T>(
        &mut self,
        bytes: &[u8],
        request: DecodeOptions,
        take: impl FnOnce(PlaneRows) -> T,
    ) -> Option<T> {
        let DecodeOptions { ycbcr, shrink, wanted, entry_points, checks_all } = request;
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
        for (plane, component) in self.planes.iter_mut().zip(&frame.components) {
            // At an eighth, libjpeg takes 4:2:0 chroma from 2 x 2 blocks in place of upsampling it.
            plane.side = if shrink == 1 { 8 } else { v / component.sampling.1 };
            plane.across = (columns.len() * component.sampling.0).next_multiple_of(2);
            plane.stride = plane.across * plane.side + colour::SLACK;
            let samples = plane.stride * rows.len() * component.sampling.1 * plane.side;
            let blocks = plane.across * component.sampling.1;
            plane.samples.resize(samples.max(plane.samples.len()), 0);
            plane.blocks.resize(blocks.max(plane.blocks.len()), [0; 64]);
        }
        self.scan.load(&bytes[frame.scan..])?;
        self.fill_planes(
            &frame,
            &columns,
            &rows,
            entry_points.filter(|points| points.belong_to(bytes)),
            checks_all,
        )?;

        let x = columns.start * 8 * h / shrink;
        let top = rows.start * 8 * v / shrink;
        let held = Rect { x, width: wanted.x + wanted.width - x, ..wanted };
        let size = (
            (frame.width.div_ceil(shrink) - x).min(columns.len() * 8 * h / shrink),
            frame.height.div_ceil(shrink) - top,
        );
        let upsampling = if shrink == 1 || v == 1 { (h, v) } else { (1, 1) };
        let source = colour::Components {
            planes: &self.planes[..frame.components.len()],
            ycbcr,
            upsampling,
            smooth: shrink == 1,
            size,
        };
        Some(take(PlaneRows::new(source, &mut self.rows, held, top)))
    }

    /// Fills the planes with the MCUs in `columns` and `rows`.
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn fill_planes(
        &mut self,
        frame: &Frame,
        columns: &Range<usize>,
        rows: &Range<usize>,
        entry_points: Option<&EntryPoints>,
        checks_all: bool,
    ) -> Option<()> {
        let stream = McuStream::new(frame, &self.tables, &self.scan)?;
        let (across, down) = frame.mcus();
        let passed_rows = if checks_all { 0..down } else { rows.clone() };
        let mut cursor = stream.cursor_before(passed_rows.start * across)?;
        for row in rows.clone() {
            if let Some(points) = entry_points {
                let (point, column) = points.before(columns.start, row)?;
                cursor = stream.cursor_at(row * across + column, point)?;
            }
            cursor.pass_to(row * across + columns.start)?;
            cursor.read(columns.len(), &mut self.planes)?;
            for (component, plane) in frame.components.iter().zip(&mut self.planes) {
                idct::transform(plane, component.sampling.1, row - rows.start, &component.quantisation)?;
            }
        }
        // libjpeg reads whole rows and reports damage in them. A stream with entry points has none.
        if entry_points.is_none() {
            cursor.pass_to(passed_rows.end * across)?;
        }
        cursor.is_sound().then_some(())
    }
}

#[cfg(test)]
mod tests;
