//! Decoded pixels that are handed over one row at a time, with their channels apart.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;

use super::{Decoded, Pixel, Rect, rgb};
#[cfg(target_arch = "x86_64")]
use crate::pixels::simd::InstructionSet;

/// Sources write whole runs of so many samples.
pub(crate) const RUN: usize = 32;

/// An area of an image that need not exist as a canvas.
pub(crate) trait RowSource {
    fn area(&self) -> Rect;

    /// Writes the area's part of the image's row `y` as red, green and blue. Each of them has room for whole runs.
    fn read(&mut self, y: usize, channels: [&mut [u8]; 3]);

    /// The memory that reading a row will touch, if that is worth fetching ahead. A row past the area has none.
    fn memory(&self, _y: usize) -> &[u8] {
        &[]
    }
}

pub(crate) type TakeRows<'a> = &'a mut dyn FnMut(&mut dyn RowSource);

pub(crate) struct CanvasRows<'a> {
    source: Decoded<'a>,
    area: Rect,
}

impl<'a> CanvasRows<'a> {
    /// `source` must hold the area.
    pub(crate) fn new(source: Decoded<'a>, area: Rect) -> Self {
        Self { source, area }
    }

    /// All pixels from the area's first in the row `y` to the canvas's last.
    fn pixels_from(&self, y: usize) -> &[Pixel] {
        let Decoded { pixels, held, .. } = self.source;
        &pixels[(y - held.y) * held.width + self.area.x - held.x..]
    }
}

impl RowSource for CanvasRows<'_> {
    fn area(&self) -> Rect {
        self.area
    }

    fn read(&mut self, y: usize, channels: [&mut [u8]; 3]) {
        let pixels = self.pixels_from(y);
        #[cfg(target_arch = "x86_64")]
        if InstructionSet::current() != InstructionSet::Plain {
            // SAFETY: every other set includes AVX2.
            return unsafe { avx2::split_row(pixels, self.area.width, channels) };
        }
        let [red, green, blue] = channels;
        for (x, &pixel) in pixels[..self.area.width].iter().enumerate() {
            [red[x], green[x], blue[x]] = rgb(pixel);
        }
    }

    fn memory(&self, y: usize) -> &[u8] {
        if y >= self.area.y + self.area.height {
            return &[];
        }
        bytemuck::cast_slice(&self.pixels_from(y)[..self.area.width])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pixels::canvas::{Canvas, pixel};
    use crate::pixels::simd::for_each_instruction_set;

    #[test]
    fn a_canvas_gives_its_area_by_channel_up_to_its_last_pixel() {
        let mut canvas = Canvas::default();
        canvas.reshape(40, 2).iter_mut().zip(0..).for_each(|(to, i)| *to = pixel([i, i + 80, i + 160]));
        let source = Decoded {
            pixels: canvas.pixels(),
            held: Rect { x: 100, y: 10, width: 40, height: 2 },
            shrink: 1,
        };
        let mut rows = CanvasRows::new(source, Rect { x: 103, y: 10, width: 37, height: 2 });
        for_each_instruction_set(|set| {
            for (y, first) in [(10, 3), (11, 43)] {
                let mut channels = [[0; 2 * RUN]; 3];
                rows.read(y, channels.each_mut().map(|channel| &mut channel[..]));
                for (channel, first) in channels.iter().zip([first, first + 80, first + 160]) {
                    assert_eq!(channel[..37], Vec::from_iter(first..first + 37), "{set:?}");
                }
            }
        });
    }
}
