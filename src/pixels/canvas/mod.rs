//! The workers' 8-bit image type. The modules beside this file are the operations on it.

pub(super) mod colour;
pub(crate) mod crop;
pub(crate) mod motion;
pub(crate) mod pack;
pub(crate) mod resize;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) mod rows;
pub(crate) mod scratch;
pub(super) mod sharpen;
pub(super) mod tone;
pub(super) mod warp;
pub(crate) mod wide;

/// Red, green, blue and one unused byte, as a little-endian word. SIMD code is fastest on these.
pub(crate) type Pixel = u32;

const _: () = assert!(cfg!(target_endian = "little"));

pub(crate) fn pixel([r, g, b]: [u8; 3]) -> Pixel {
    u32::from_le_bytes([r, g, b, 0])
}

pub(crate) fn rgb(pixel: Pixel) -> [u8; 3] {
    let [r, g, b, _] = pixel.to_le_bytes();
    [r, g, b]
}

/// The grey level, as Pillow computes it.
#[inline(always)]
pub(crate) fn luma(pixel: Pixel) -> u8 {
    (((pixel & 255) * 19595 + (pixel >> 8 & 255) * 38470 + (pixel >> 16 & 255) * 7471 + 0x8000) >> 16) as u8
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rect {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

impl Rect {
    pub(crate) fn sized(width: usize, height: usize) -> Self {
        Self { x: 0, y: 0, width, height }
    }

    /// The smallest that holds both.
    pub(crate) fn hull(self, other: Self) -> Self {
        let x = self.x.min(other.x);
        let y = self.y.min(other.y);
        let right = (self.x + self.width).max(other.x + other.width);
        let bottom = (self.y + self.height).max(other.y + other.height);
        Self { x, y, width: right - x, height: bottom - y }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Canvas {
    pub width: usize,
    pub height: usize,
    /// May be longer than the image, so that a smaller image costs no clearing.
    storage: Vec<Pixel>,
}

impl Canvas {
    /// Gives it a new size, and unspecified pixels.
    pub(crate) fn reshape(&mut self, width: usize, height: usize) -> &mut [Pixel] {
        if self.storage.len() < width * height {
            self.storage = Vec::new();
            self.storage = vec![0; width * height];
        }
        self.width = width;
        self.height = height;
        self.pixels_mut()
    }

    pub(crate) fn pixels(&self) -> &[Pixel] {
        &self.storage[..self.width * self.height]
    }

    pub(crate) fn pixels_mut(&mut self) -> &mut [Pixel] {
        &mut self.storage[..self.width * self.height]
    }

    pub(crate) fn bytes(&self) -> usize {
        self.storage.len() * size_of::<Pixel>()
    }

    pub(crate) fn rows_mut(&mut self, area: Rect) -> impl Iterator<Item = &mut [Pixel]> {
        let width = self.width;
        self.pixels_mut()
            .chunks_exact_mut(width)
            .skip(area.y)
            .take(area.height)
            .map(move |row| &mut row[area.x..][..area.width])
    }

    /// Copies an area of `source` to `(x, y)`.
    pub(crate) fn paste(&mut self, x: usize, y: usize, source: &Canvas, area: Rect) {
        let rows = source.pixels().chunks_exact(source.width).skip(area.y);
        for (to, from) in self.rows_mut(Rect { x, y, ..area }).zip(rows) {
            to.copy_from_slice(&from[area.x..][..area.width]);
        }
    }

    pub(crate) fn copy_from(&mut self, source: &Canvas) {
        self.reshape(source.width, source.height).copy_from_slice(source.pixels());
    }

    pub(crate) fn set_rgb(&mut self, width: usize, height: usize, bytes: &[u8]) {
        let triples = bytes.as_chunks::<3>().0;
        self.reshape(width, height).iter_mut().zip(triples).for_each(|(to, &from)| *to = pixel(from));
    }
}

/// The area `held` of an image at `1 / shrink` of its size.
#[derive(Clone, Copy)]
pub(crate) struct Decoded<'a> {
    pub pixels: &'a [Pixel],
    pub held: Rect,
    pub shrink: usize,
}

#[cfg(any(test, feature = "slides"))]
impl<'a> Decoded<'a> {
    pub(crate) fn whole(canvas: &'a Canvas, shrink: usize) -> Self {
        Self { pixels: canvas.pixels(), held: Rect::sized(canvas.width, canvas.height), shrink }
    }
}
