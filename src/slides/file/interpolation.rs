//! OpenSlide's pixels for a region whose corner falls between those of its level.
//!
//! OpenSlide has cairo paint each tile by itself, last first: bilinearly, in 32-bit floats, with the
//! operator SATURATE onto 8-bit pixels. The same steps in the same order give the same bytes.

use std::array;

use crate::pixels::canvas::wide::{level, vectorised};
use crate::pixels::canvas::{Canvas, Pixel, Rect, pixel};

const UNIT: f32 = 1.0 / 255.0;

/// The shares of the pixels at the top left, top right, bottom left and bottom right.
#[derive(Clone, Copy)]
pub(super) struct Weights([f32; 4]);

impl Weights {
    /// For a corner that lies this far right of and below a pixel's.
    pub(super) fn new(fractions: [f64; 2]) -> Self {
        // Cairo places things to a 256th of a pixel, and samples to a 65,536th.
        let is_whole = fractions.iter().all(|fraction| (fraction * 256.0).round_ties_even() % 256.0 == 0.0);
        let steps = if is_whole { 1.0 } else { 65536.0 };
        let [x, y] = fractions.map(|fraction| ((fraction * steps).round_ties_even() / steps) as f32);
        Self([(1.0 - x) * (1.0 - y), x * (1.0 - y), (1.0 - x) * y, x * y])
    }

    #[inline(always)]
    fn blend(self, [a, b, c, d]: [f32; 4]) -> f32 {
        a * self.0[0] + b * self.0[1] + c * self.0[2] + d * self.0[3]
    }

    /// Interpolates `source` into `out`. `tiles` are the areas of `source` that each tile gave, from the last tile to
    /// the first, and whatever lies in none of them is background.
    pub(super) fn paint(self, source: &Canvas, tiles: &[Rect], background: [u8; 3], out: &mut Canvas) {
        out.pixels_mut().fill(pixel(background));
        for tile in tiles {
            let columns = tile.x.saturating_sub(1)..out.width.min(tile.x + tile.width);
            let rows = tile.y.saturating_sub(1)..out.height.min(tile.y + tile.height);
            let neighbours: Vec<Rect> = tiles.iter().copied().filter(|other| touch(*tile, *other)).collect();
            let inside = Rect { width: tile.width - 1, height: tile.height - 1, ..*tile };
            self.paint_inside(source, inside, out);
            for y in rows {
                let is_inner_row = (inside.y..inside.y + inside.height).contains(&y);
                let painted = inside.x..inside.x + if is_inner_row { inside.width } else { 0 };
                for x in (columns.start..painted.start).chain(painted.end..columns.end) {
                    let at = y * out.width + x;
                    out.pixels_mut()[at] = over(background, self.plain_pixel(source, &neighbours, x, y));
                }
            }
        }
    }

    /// The slow way that is right for any pixel, also where tiles meet. It gives premultiplied RGBA.
    fn plain_pixel(self, source: &Canvas, tiles: &[Rect], x: usize, y: usize) -> [u8; 4] {
        let mut painted = [0; 4];
        for tile in tiles {
            let corners = [(x, y), (x + 1, y), (x, y + 1), (x + 1, y + 1)].map(|(x, y)| {
                let is_of_tile =
                    (tile.x..tile.x + tile.width).contains(&x) && (tile.y..tile.y + tile.height).contains(&y);
                if is_of_tile { source.pixels()[y * source.width + x] | 0xFF00_0000 } else { 0 }
            });
            if corners == [0; 4] {
                continue;
            }
            let colour: [f32; 4] = array::from_fn(|c| {
                self.blend(corners.map(|corner| f32::from(corner.to_le_bytes()[c]) * UNIT))
            });
            let below = painted.map(|value| f32::from(value) * UNIT);
            let share = share_that_fits(colour[3], below[3]);
            painted = array::from_fn(|c| level((colour[c] * share + below[c]) * 256.0) as u8);
        }
        painted
    }

    /// The fast way, for the pixels whose four sources all lie in one tile.
    fn paint_inside(self, source: &Canvas, area: Rect, out: &mut Canvas) {
        let share = share_that_fits(self.blend([255.0 * UNIT; 4]), 0.0);
        let source_row = |y: usize| &source.pixels()[y * source.width + area.x..][..area.width + 1];
        for (y, row) in (area.y..).zip(out.rows_mut(area)) {
            let top = source_row(y);
            let bottom = source_row(y + 1);
            vectorised(
                #[inline(always)]
                || {
                    let sources = top.iter().zip(&top[1..]).zip(bottom.iter().zip(&bottom[1..]));
                    for (to, ((&a, &b), (&c, &d))) in row.iter_mut().zip(sources) {
                        let corners = [a, b, c, d];
                        *to = self.channel(corners, 0, share)
                            | self.channel(corners, 8, share)
                            | self.channel(corners, 16, share);
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn channel(self, [a, b, c, d]: [Pixel; 4], shift: u32, share: f32) -> Pixel {
        let values = [value(a, shift), value(b, shift), value(c, shift), value(d, shift)];
        level(self.blend(values) * share * 256.0) << shift
    }
}

#[inline(always)]
fn value(pixel: Pixel, shift: u32) -> f32 {
    (pixel >> shift & 255) as i32 as f32 * UNIT
}

/// How much of a source SATURATE adds to what is below.
fn share_that_fits(alpha: f32, alpha_below: f32) -> f32 {
    if alpha == 0.0 { 1.0 } else { ((1.0 - alpha_below) / alpha).clamp(0.0, 1.0) }
}

fn touch(a: Rect, b: Rect) -> bool {
    a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height
}

/// Lays a pixel whose colours are premultiplied over the background.
pub(super) fn over(background: [u8; 3], [colour @ .., alpha]: [u8; 4]) -> Pixel {
    let showing = |c: usize| ((u32::from(background[c]) * u32::from(255 - alpha) + 127) / 255) as u8;
    pixel(array::from_fn(|c| colour[c].saturating_add(showing(c))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    #[test]
    fn the_fast_inside_equals_the_plain_pixel() {
        let mut rng = Rng::new(1);
        let mut source = Canvas::default();
        let mut out = Canvas::default();
        let tiles = [Rect { x: 30, y: 0, width: 11, height: 5 }, Rect::sized(30, 3)];
        for _ in 0..200 {
            source.reshape(41, 6).fill_with(|| rng.bits() as u32);
            out.reshape(40, 5);
            let weights = Weights::new([rng.uniform(0.0, 1.0), rng.uniform(0.0, 1.0)]);
            weights.paint(&source, &tiles, [9, 200, 255], &mut out);
            for (at, &found) in out.pixels().iter().enumerate() {
                assert_eq!(
                    found,
                    over([9, 200, 255], weights.plain_pixel(&source, &tiles, at % 40, at / 40))
                );
            }
        }
    }
}
