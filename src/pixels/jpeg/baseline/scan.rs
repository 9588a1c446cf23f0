//! The scan data of a baseline stream, without the byte stuffing.

use super::bits::{BitReader, PADDING};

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
                self.data.extend([0; PADDING]);
                return Some(());
            } else if code != 0 {
                let next_restart = 0xD0 + (self.borders.len() - 1) % 8;
                if usize::from(code) != next_restart {
                    return None;
                }
                self.borders.push(self.data.len());
            }
        }
        None
    }

    pub(super) fn intervals(&self) -> usize {
        self.borders.len() - 1
    }

    /// Reads an interval from one of its bits on.
    #[inline(always)]
    pub(super) fn reader(&self, interval: usize, bit: usize) -> Option<BitReader<'_>> {
        let &[start, end, ..] = self.borders.get(interval..)? else { return None };
        BitReader::new(&self.data[start..], end - start, bit)
    }
}
