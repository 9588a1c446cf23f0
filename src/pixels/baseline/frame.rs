//! The header of a baseline stream, and its scan data without the byte stuffing.

use super::huffman::{Tables, ZIGZAG};
use crate::pixels::jpeg::{self, Segment};

pub(super) struct Component {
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
    pub components: Vec<Component>,
    pub restart_interval: usize,
    /// Where the scan data begins.
    pub scan: usize,
}

impl Frame {
    /// Takes 8-bit grey, 4:4:4, 4:2:2 and 4:2:0 in one scan.
    pub(super) fn parse(bytes: &[u8], tables: &mut Tables) -> Option<Self> {
        let (mut quantisation, mut defined, mut frame, mut restart_interval) =
            ([None; 4], [[false; 2]; 2], None, 0);
        for segment in jpeg::segments(bytes) {
            let Segment { marker, span } = segment.ok()?;
            let mut body = bytes.get(span.start + 4..span.end)?;
            match marker {
                0xC0 | 0xC1 if frame.is_none() => frame = Some(body),
                0xC4 => {
                    while let [kind, rest @ ..] = body {
                        let (class, id) = (usize::from(kind >> 4), usize::from(kind & 15));
                        *defined.get_mut(class)?.get_mut(id)? = true;
                        let len = 16 + rest.get(..16)?.iter().map(|&count| usize::from(count)).sum::<usize>();
                        tables.define(class, id, rest.get(..len)?)?;
                        body = &rest[len..];
                    }
                }
                0xDB => {
                    while let [id, rest @ ..] = body {
                        let table = quantisation.get_mut(usize::from(*id))?.insert([0; 64]);
                        rest.get(..64)?
                            .iter()
                            .zip(ZIGZAG)
                            .for_each(|(&step, place)| table[usize::from(place)] = step.into());
                        body = &rest[64..];
                    }
                }
                0xDD => restart_interval = u16::from_be_bytes(body.try_into().ok()?).into(),
                0xE0..=0xEF | 0xFE => {}
                0xDA => {
                    let [8, h1, h0, w1, w0, count @ (1 | 3), declared @ ..] = frame? else { return None };
                    let [scanned_count, scanned @ .., 0, 63, 0] = body else { return None };
                    let (declared, scanned) = (declared.as_chunks::<3>().0, scanned.as_chunks::<2>().0);
                    let component = |(i, (&[id, sampling, steps], &[scanned_id, huffman])): (
                        usize,
                        (&[u8; 3], &[u8; 2]),
                    )| {
                        let (dc, ac) = (usize::from(huffman >> 4), usize::from(huffman & 15));
                        let usual =
                            sampling == 0x11 || (i == 0 && *count == 3 && matches!(sampling, 0x21 | 0x22));
                        let unique = declared[..i].iter().all(|other| other[0] != id);
                        (usual
                            && unique
                            && id == scanned_id
                            && *defined[0].get(dc)?
                            && *defined[1].get(ac)?)
                        .then_some(())?;
                        let sampling = (usize::from(sampling >> 4), usize::from(sampling & 15));
                        Some(Component {
                            sampling,
                            tables: (dc, ac),
                            quantisation: (*quantisation.get(usize::from(steps))?)?,
                        })
                    };
                    let components: Vec<_> =
                        declared.iter().zip(scanned).enumerate().map(component).collect::<Option<_>>()?;
                    let [width, height] =
                        [[*w1, *w0], [*h1, *h0]].map(|side| usize::from(u16::from_be_bytes(side)));
                    // libjpeg upsamples a very narrow image in another way.
                    (count == scanned_count && components.len() == usize::from(*count) && width >= 16)
                        .then_some(())?;
                    return Some(Self {
                        width,
                        height,
                        sampling: components[0].sampling,
                        components,
                        restart_interval,
                        scan: span.end,
                    });
                }
                _ => return None,
            }
        }
        None
    }
}

#[derive(Default)]
pub(super) struct Scan {
    data: Vec<u8>,
    /// Where each restart interval begins, and then where the last ends.
    borders: Vec<usize>,
}

impl Scan {
    /// Takes the data up to EOI, which must be the only marker apart from restarts in their order.
    pub(super) fn load(&mut self, bytes: &[u8]) -> Option<()> {
        self.data.clear();
        self.borders.clear();
        self.borders.push(0);
        let mut from = 0;
        for at in memchr::memchr_iter(0xFF, bytes) {
            let code = *bytes.get(at + 1)?;
            self.data.extend_from_slice(bytes.get(from..at + usize::from(code == 0))?);
            from = at + 2;
            if code == 0xD9 {
                self.borders.push(self.data.len());
                // The reader loads eight bytes at a time, up to eight bytes ahead.
                self.data.extend([0; 16]);
                return Some(());
            } else if code != 0 {
                (usize::from(code) == 0xD0 + (self.borders.len() - 1) % 8).then_some(())?;
                self.borders.push(self.data.len());
            }
        }
        None
    }

    /// Each interval's bytes with whatever follows them, and its own length, if there are `count`.
    pub(super) fn intervals(&self, count: usize) -> Option<impl Iterator<Item = (&[u8], usize)>> {
        (self.borders.len() == count + 1)
            .then(|| self.borders.windows(2).map(|pair| (&self.data[pair[0]..], pair[1] - pair[0])))
    }
}
