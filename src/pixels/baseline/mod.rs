//! A decoder for ordinary baseline JPEG that gives exactly libjpeg-turbo's pixels, sooner.
//!
//! Most of a decode is Huffman decoding, and libjpeg does all of it even for blocks that a crop
//! leaves out. Here those blocks are passed over several symbols at a time, and the others are read
//! with one table look-up a coefficient.
//!
//! It has no errors of its own. Anything unusual or damaged gives `None`, and libjpeg-turbo, which
//! is also the plain version in the tests, then decides.

mod colour;
mod frame;
mod huffman;
mod idct;
mod plane;

use std::cell::RefCell;
use std::ops::Range;

use frame::{Frame, Scan};
use huffman::{BitReader, Tables};
use plane::Plane;

use super::canvas::{Canvas, Rect};

#[derive(Default)]
struct Memory {
    tables: Tables,
    scan: Scan,
    planes: [Plane; 3],
    rows: colour::ChromaRows,
}

pub(super) fn is_supported() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("movbe")
}

/// Decodes at least the `wanted` area at `1 / shrink` of the size, and returns the area that `out`
/// holds. `ycbcr` is false for RGB and grey streams.
pub(super) fn decode(
    bytes: &[u8],
    ycbcr: bool,
    shrink: usize,
    wanted: Rect,
    out: &mut Canvas,
) -> Option<Rect> {
    /// One huge image should not pin its memory on every worker.
    const MOST_KEPT: usize = 64 << 20;
    thread_local!(static MEMORY: RefCell<Memory> = RefCell::default());
    if !is_supported() || !matches!(shrink, 1 | 8) {
        return None;
    }
    MEMORY.with_borrow_mut(|memory| {
        // SAFETY: the processor has these features.
        let held = unsafe { memory.decode(bytes, ycbcr, shrink, wanted, out) };
        if held.is_none() || bytes.len() + 3 * memory.planes[0].samples.len() > MOST_KEPT {
            // A decode that gave up leaves coefficients behind.
            (memory.planes, memory.scan) = Default::default();
        }
        held
    })
}

impl Memory {
    #[target_feature(enable = "avx2,bmi2,movbe")]
    fn decode(
        &mut self,
        bytes: &[u8],
        ycbcr: bool,
        shrink: usize,
        wanted: Rect,
        out: &mut Canvas,
    ) -> Option<Rect> {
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
        self.entropy(&frame, &columns, &rows)?;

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
        for (y, row) in
            (wanted.y - top..).zip(out.reshape(held.width, held.height).chunks_exact_mut(held.width))
        {
            source.convert(y, &mut self.rows, row);
        }
        Some(held)
    }

    /// Fills the planes with the MCUs in `columns` and `rows`.
    #[target_feature(enable = "avx2,bmi2,movbe")]
    fn entropy(&mut self, frame: &Frame, columns: &Range<usize>, rows: &Range<usize>) -> Option<()> {
        let across = frame.width.div_ceil(8 * frame.sampling.0);
        let down = frame.height.div_ceil(8 * frame.sampling.1);
        let interval = if frame.restart_interval == 0 { across * down } else { frame.restart_interval };
        let mut intervals = self.scan.intervals((across * down).div_ceil(interval))?;
        // Restart markers let us jump to the interval that has the first row.
        let first = rows.start * across / interval * interval;
        let last = rows.end * across;
        let mut reader = BitReader::new(intervals.nth(first / interval)?);
        let mut left = interval;
        let mut predictions = [0i32; 3];
        let mut column = first % across;
        let mut row = first / across;
        for _ in first..last {
            if left == 0 {
                if !reader.is_at_end() {
                    return None;
                }
                reader = BitReader::new(intervals.next()?);
                left = interval;
                predictions = [0; 3];
            }
            let kept = row >= rows.start && columns.contains(&column);
            for ((component, plane), prediction) in
                frame.components.iter().zip(&mut self.planes).zip(&mut predictions)
            {
                let (dc, ac) = self.tables.pair(component.tables);
                let (h, v) = component.sampling;
                for block in 0..h * v {
                    *prediction = prediction.wrapping_add(reader.difference(dc)?);
                    if !kept {
                        reader.skip(ac)?;
                        continue;
                    }
                    // A component is one or two blocks wide.
                    let block = &mut plane.blocks[(block >> (h - 1)) * plane.across
                        + (column - columns.start) * h
                        + (block & (h - 1))];
                    block[0] = *prediction as i16;
                    if plane.side == 1 { reader.skip(ac) } else { reader.coefficients(ac, block) }?;
                }
            }
            left -= 1;
            column += 1;
            if column == across {
                if !reader.is_within() {
                    return None;
                }
                if row >= rows.start {
                    for (component, plane) in frame.components.iter().zip(&mut self.planes) {
                        idct::transform(
                            plane,
                            component.sampling.1,
                            row - rows.start,
                            &component.quantisation,
                        )?;
                    }
                }
                column = 0;
                row += 1;
            }
        }
        if rows.end == down && !reader.is_at_end() {
            return None;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;
    use crate::pixels::jpeg::JpegDecoder;
    use crate::pixels::turbo::Turbo;
    use crate::tests::fixtures::photo;

    fn encode(image: &image::RgbImage, rng: &mut Rng) -> Vec<u8> {
        use turbojpeg::raw::*;
        let settings = [
            (TJPARAM_TJPARAM_QUALITY, [1, 30, 75, 95, 100][rng.below(5)]),
            (TJPARAM_TJPARAM_SUBSAMP, rng.below(4)),
            (TJPARAM_TJPARAM_OPTIMIZE, rng.below(2)),
            (TJPARAM_TJPARAM_RESTARTBLOCKS, [0, 0, 1, 7][rng.below(4)]),
        ];
        let mut data = std::ptr::null_mut();
        let mut len = 0;
        // SAFETY: the handle and the image are alive, and the library allocates `len` bytes at `data`.
        unsafe {
            let handle = tj3Init(TJINIT_TJINIT_COMPRESS as _);
            settings
                .into_iter()
                .for_each(|(parameter, value)| assert_eq!(tj3Set(handle, parameter as _, value as _), 0));
            if settings[1].1 == 0 && rng.chance(0.3) {
                tj3Set(handle, TJPARAM_TJPARAM_COLORSPACE as _, TJCS_TJCS_RGB as _);
            }
            let width = image.width() as _;
            let height = image.height() as _;
            assert_eq!(
                tj3Compress8(
                    handle,
                    image.as_ptr(),
                    width,
                    0,
                    height,
                    TJPF_TJPF_RGB as _,
                    &mut data,
                    &mut len
                ),
                0
            );
            let bytes = std::slice::from_raw_parts(data, len as usize).to_vec();
            tj3Free(data.cast());
            tj3Destroy(handle);
            bytes
        }
    }

    /// Whether the decoder took the stream. If it did, libjpeg-turbo has no warning and the same pixels.
    fn agrees(bytes: &[u8], crop: bool, rng: &mut Rng) -> bool {
        let Ok(turbo) = Turbo::open(bytes, true) else { return false };
        let shrink = [1, 1, 8][rng.below(3)];
        let mut span = |len: usize| {
            let len = len.div_ceil(shrink);
            let start = rng.below(len);
            if crop { (start, 1 + rng.below(len - start)) } else { (0, len) }
        };
        let (x, width) = span(turbo.width);
        let (y, height) = span(turbo.height);
        let (mut ours, mut plain) = <(Canvas, Canvas)>::default();
        let Some(held) =
            decode(bytes, turbo.is_ycbcr() == Some(true), shrink, Rect { x, y, width, height }, &mut ours)
        else {
            return false;
        };
        turbo.decode(JpegDecoder::Library, shrink, None, &mut plain).unwrap();
        for (x, y) in (y..y + height).flat_map(|y| (x..x + width).map(move |x| (x, y))) {
            let ours = ours.pixels()[(y - held.y) * held.width + x - held.x];
            let plain = plain.pixels()[y * plain.width + x];
            assert_eq!(ours << 8, plain << 8, "at ({x}, {y}) of {held:?}, 1/{shrink}");
        }
        true
    }

    #[test]
    fn every_crop_equals_libjpeg_turbos_whole_decode() {
        let mut rng = Rng::new(1);
        for case in 0..600 {
            let mut image = photo(16 + rng.below(100), 1 + rng.below(100), case);
            match case % 4 {
                0 => image.fill_with(|| [0, 255][rng.below(2)]),
                1 => image = image::imageops::blur(&image, 3.0),
                _ => {}
            }
            let bytes = encode(&image, &mut rng);
            assert!((0..5).all(|i| agrees(&bytes, i > 0, &mut rng) == is_supported()), "case {case}");
        }
    }

    #[test]
    fn damaged_streams_are_declined_or_decoded_alike() {
        let mut rng = Rng::new(2);
        let mut declined = 0;
        for case in 0..3000 {
            let mut bytes = encode(&photo(40, 33, case % 9), &mut rng);
            let at = rng.below(bytes.len());
            bytes[at] ^= 1 << rng.below(8);
            declined += usize::from(!agrees(&bytes, false, &mut rng));
        }
        assert!(declined > 500, "{declined}");
    }
}
