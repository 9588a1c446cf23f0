//! The header of a baseline stream.

use super::huffman::{Tables, ZIGZAG};
use crate::pixels::jpeg::{self, Segment};

const BASELINE_FRAME: u8 = 0xC0;
const EXTENDED_FRAME: u8 = 0xC1;
const HUFFMAN_TABLES: u8 = 0xC4;
const START_OF_SCAN: u8 = 0xDA;
const QUANTISATION_TABLES: u8 = 0xDB;
const RESTART_INTERVAL: u8 = 0xDD;
const FIRST_APPLICATION: u8 = 0xE0;
const LAST_APPLICATION: u8 = 0xEF;
const COMMENT: u8 = 0xFE;

pub(super) struct FrameComponent {
    /// Its blocks across and down an MCU.
    pub sampling: (usize, usize),
    /// Its DC and AC tables.
    pub tables: (usize, usize),
    pub quantisation: [i16; 64],
}

pub(super) struct Frame {
    pub width: usize,
    pub height: usize,
    /// The first component's. Any others have one block an MCU.
    pub sampling: (usize, usize),
    pub components: Vec<FrameComponent>,
    /// It is 0 without restart markers.
    pub restart_interval: usize,
    /// Where the scan data begins.
    pub scan: usize,
}

/// What the segments before the scan have said.
#[derive(Default)]
struct Declared<'a> {
    /// The body of the frame's own segment.
    frame: Option<&'a [u8]>,
    quantisation: [Option<[i16; 64]>; 4],
    /// Which DC tables and which AC tables this stream has defined.
    has_table: [[bool; 2]; 2],
    restart_interval: usize,
}

impl Frame {
    /// Takes 8-bit grey, 4:4:4, 4:2:2, 4:2:0, 4:4:0, 4:1:1 and 4:4:1 in one scan.
    pub(super) fn parse(bytes: &[u8], tables: &mut Tables) -> Option<Self> {
        let mut declared = Declared::default();
        for segment in jpeg::segments(bytes) {
            let Segment { marker, span } = segment.ok()?;
            let body = bytes.get(span.start + 4..span.end)?;
            match marker {
                BASELINE_FRAME | EXTENDED_FRAME if declared.frame.is_none() => declared.frame = Some(body),
                HUFFMAN_TABLES => declared.read_huffman_tables(body, tables)?,
                QUANTISATION_TABLES => declared.read_quantisation_tables(body)?,
                RESTART_INTERVAL => {
                    declared.restart_interval = u16::from_be_bytes(body.try_into().ok()?).into()
                }
                FIRST_APPLICATION..=LAST_APPLICATION | COMMENT => {}
                START_OF_SCAN => return declared.into_frame(body, span.end),
                _ => return None,
            }
        }
        None
    }

    /// The MCUs in a row, and the rows.
    pub(super) fn mcus(&self) -> (usize, usize) {
        (self.width.div_ceil(8 * self.sampling.0), self.height.div_ceil(8 * self.sampling.1))
    }

    pub(super) fn mcu_count(&self) -> usize {
        let (across, down) = self.mcus();
        across * down
    }

    /// The MCUs of a restart interval. A stream without restart markers is one interval.
    pub(super) fn interval(&self) -> usize {
        if self.restart_interval == 0 { self.mcu_count() } else { self.restart_interval }
    }

    pub(super) fn mcu_blocks(&self) -> usize {
        self.block_components().count()
    }

    /// The component of each block of an MCU.
    pub(super) fn block_components(&self) -> impl Iterator<Item = usize> {
        let luma = std::iter::repeat_n(0, self.sampling.0 * self.sampling.1);
        luma.chain(1..self.components.len())
    }
}

impl Declared<'_> {
    fn read_huffman_tables(&mut self, mut body: &[u8], tables: &mut Tables) -> Option<()> {
        while let [kind, rest @ ..] = body {
            let (class, id) = nibbles(*kind);
            *self.has_table.get_mut(class)?.get_mut(id)? = true;
            let symbols: usize = rest.get(..16)?.iter().map(|&count| usize::from(count)).sum();
            let (definition, later) = rest.split_at_checked(16 + symbols)?;
            tables.define(class, id, definition)?;
            body = later;
        }
        Some(())
    }

    fn read_quantisation_tables(&mut self, mut body: &[u8]) -> Option<()> {
        while let [id, rest @ ..] = body {
            let table = self.quantisation.get_mut(usize::from(*id))?.insert([0; 64]);
            let (steps, later) = rest.split_at_checked(64)?;
            for (&step, place) in steps.iter().zip(ZIGZAG) {
                table[usize::from(place)] = step.into();
            }
            body = later;
        }
        Some(())
    }

    fn into_frame(self, scan_header: &[u8], scan: usize) -> Option<Frame> {
        let &[8, h1, h0, w1, w0, count @ (1 | 3), ref in_frame @ ..] = self.frame? else { return None };
        let &[count_in_scan, ref in_scan @ .., 0, 63, 0] = scan_header else { return None };
        let width = usize::from(u16::from_be_bytes([w1, w0]));
        let height = usize::from(u16::from_be_bytes([h1, h0]));
        // libjpeg upsamples a very narrow image in another way.
        if count_in_scan != count || width < 16 || height == 0 {
            return None;
        }
        let in_frame = in_frame.as_chunks::<3>().0;
        let mut components = Vec::new();
        for (i, (&[id, sampling, steps], &[id_in_scan, tables])) in
            in_frame.iter().zip(in_scan.as_chunks::<2>().0).enumerate()
        {
            let (dc, ac) = nibbles(tables);
            let is_usual =
                sampling == 0x11 || (i == 0 && matches!(sampling, 0x21 | 0x22 | 0x12 | 0x41 | 0x14));
            // A single component is read block by block, whatever its factors say.
            let sampling = if count == 1 { 0x11 } else { sampling };
            let is_unique = in_frame[..i].iter().all(|other| other[0] != id);
            let has_tables = *self.has_table[0].get(dc)? && *self.has_table[1].get(ac)?;
            if !is_usual || !is_unique || !has_tables || id != id_in_scan {
                return None;
            }
            let quantisation = (*self.quantisation.get(usize::from(steps))?)?;
            components.push(FrameComponent { sampling: nibbles(sampling), tables: (dc, ac), quantisation });
        }
        if components.len() != usize::from(count) {
            return None;
        }
        let sampling = components[0].sampling;
        Some(Frame { width, height, sampling, components, restart_interval: self.restart_interval, scan })
    }
}

fn nibbles(byte: u8) -> (usize, usize) {
    (usize::from(byte >> 4), usize::from(byte & 15))
}
