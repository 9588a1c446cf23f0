//! A decoder for ordinary baseline JPEG that gives exactly libjpeg-turbo's pixels, sooner.
//!
//! Most of a decode is Huffman decoding (`entropy`), which `lanes` does at many places of the scan at once. A short
//! scan goes to `scalar`. Neither stores the blocks that a crop leaves out. A cache keeps a scan `recoded`, which
//! spares the Huffman decoding altogether.
//!
//! It has no errors of its own. Anything unusual or damaged gives `None`, and libjpeg-turbo, which
//! is also the plain version in the tests, then decides.

mod bits;
mod colour;
mod cursor;
mod entropy;
mod frame;
mod huffman;
mod idct;
mod lanes;
mod layout;
mod plane;
mod recoded;
mod scalar;
mod scan;
mod strips;
mod vector;

use std::cell::RefCell;

use colour::PlaneRows;
use cursor::{BlockUser, Strip};
use entropy::Entropy;
pub(crate) use layout::DecodeOptions;
use layout::Planes;
pub(crate) use recoded::Recoded;
use recoded::Recoding;
use strips::Filling;
use vector::with_widest;

use crate::pixels::canvas::{Canvas, Rect};
use crate::pixels::simd::InstructionSet;

#[derive(Default)]
struct Memory {
    entropy: Entropy,
    strip: Box<Strip>,
    planes: Planes,
}

pub(crate) fn is_supported() -> bool {
    InstructionSet::current() != InstructionSet::Plain
}

/// Whether it is the one to try first for a file. Nobody has timed it on Arm, so there it serves only the cache.
pub(crate) fn is_preferred() -> bool {
    cfg!(target_arch = "x86_64") && is_supported()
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
    with_memory(|Memory { entropy, strip, planes }| {
        let frame = entropy.parse(bytes)?;
        let area = planes.lay_out(&frame, request);
        let mut filling = Filling { frame: &frame, area: &area, strip, planes: &mut planes.planes };
        let dc_only = filling.dc_only();
        with_widest!(|simd| entropy.read(simd, &frame, bytes, area.checked.clone(), dc_only, &mut filling))?;
        Some(take(planes.rows(&frame, request, &area)?))
    })
}

/// Reads the whole stream, and gives the bytes of its [`Recoded`] form.
pub(crate) fn recode(bytes: &[u8], ycbcr: bool) -> Option<Vec<u8>> {
    with_memory(|Memory { entropy, strip, .. }| {
        let frame = entropy.parse(bytes)?;
        let mut recoding = Recoding::new(&frame, ycbcr, bytes.len(), strip)?;
        with_widest!(|simd| entropy.read(simd, &frame, bytes, 0..frame.mcu_count(), 0, &mut recoding))?;
        Some(recoding.finish())
    })
}

/// As [`decode_rows`], at full size. It reads only the blocks that the area needs.
pub(crate) fn decode_recoded<T>(
    recoded: &Recoded,
    wanted: Rect,
    take: impl FnOnce(PlaneRows) -> T,
) -> Option<T> {
    let request = DecodeOptions { ycbcr: recoded.ycbcr, shrink: 1, wanted, checks_all: false };
    let frame = &recoded.frame;
    with_memory(|Memory { strip, planes, .. }| {
        let area = planes.lay_out(frame, request);
        let mut filling = Filling { frame, area: &area, strip, planes: &mut planes.planes };
        with_widest!(|simd| filling.take_blocks(simd, recoded.cursor(simd, area.columns.clone())))?;
        Some(take(planes.rows(frame, request, &area)?))
    })
}

fn with_memory<T>(work: impl FnOnce(&mut Memory) -> Option<T>) -> Option<T> {
    /// One huge image should not pin its memory on every worker.
    const MOST_KEPT: usize = 64 << 20;
    thread_local!(static MEMORY: RefCell<Memory> = RefCell::default());
    if !is_supported() {
        return None;
    }
    MEMORY.with_borrow_mut(|memory| {
        let outcome = work(memory);
        if memory.entropy.scan.capacity() + memory.planes.bytes() > MOST_KEPT {
            (memory.planes, memory.entropy.scan) = Default::default();
        }
        outcome
    })
}

#[cfg(test)]
mod tests;
