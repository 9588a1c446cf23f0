//! From planes to pixels: libjpeg's chroma upsampling and colour conversion, with the same rounding.

use std::arch::x86_64::*;

use super::Plane;
use crate::pixels::canvas::Pixel;

/// Spare bytes after each row of a plane, so that the last pixels can be read 16 at a time.
pub(super) const SLACK: usize = 16;

/// Scratch memory for one row.
#[derive(Default)]
pub(super) struct ChromaRows {
    chroma: [Vec<u8>; 2],
    sums: Vec<u16>,
}

pub(super) struct Components<'a> {
    pub planes: &'a [Plane],
    pub ycbcr: bool,
    /// The pixels across and down that a chroma sample covers.
    pub upsampling: (usize, usize),
    pub smooth: bool,
    /// The width in the planes that is image and not padding, and the image's height from their top.
    pub size: (usize, usize),
}

impl Plane {
    fn row(&self, y: usize) -> &[u8] {
        &self.samples[y * self.stride..][..self.stride]
    }
}

impl Components<'_> {
    #[target_feature(enable = "avx2")]
    pub(super) fn convert(&self, y: usize, rows: &mut ChromaRows, out: &mut [Pixel]) {
        let first = self.planes[0].row(y);
        let (second, third) = match self.planes {
            [_, second, third] if self.upsampling == (1, 1) => (second.row(y), third.row(y)),
            [_, second, third] => {
                self.upsample(second, y, &mut rows.sums, &mut rows.chroma[0]);
                self.upsample(third, y, &mut rows.sums, &mut rows.chroma[1]);
                (&rows.chroma[0][..], &rows.chroma[1][..])
            }
            _ => (first, first),
        };
        let (whole, rest) = out.as_chunks_mut::<16>();
        let mut samples = first.as_chunks().0.iter().zip(second.as_chunks().0).zip(third.as_chunks().0);
        for (out, ((a, b), c)) in whole.iter_mut().zip(&mut samples) {
            *out = sixteen(a, b, c, self.ycbcr);
        }
        if let Some(((a, b), c)) = samples.next() {
            rest.copy_from_slice(&sixteen(a, b, c, self.ycbcr)[..rest.len()]);
        }
    }

    /// Each pixel takes three parts of the nearer sample and one of the further, in each direction.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn upsample(&self, plane: &Plane, y: usize, sums: &mut Vec<u16>, out: &mut Vec<u8>) {
        let len = self.size.0.div_ceil(2);
        let tall = self.upsampling.1 == 2;
        let (near, far) = match (tall, y % 2) {
            (false, _) => (y, y),
            (true, 0) => (y / 2, (y / 2).saturating_sub(1)),
            (true, _) => (y / 2, (y / 2 + 1).min(self.size.1.div_ceil(2) - 1)),
        };
        sums.resize(len + 2, 0);
        out.resize(2 * len + SLACK, 0);
        for ((sum, &near), &far) in sums[1..=len].iter_mut().zip(plane.row(near)).zip(plane.row(far)) {
            *sum = 3 * u16::from(near) + u16::from(far);
        }
        sums[0] = sums[1];
        sums[len + 1] = sums[len];
        let pairs = out.as_chunks_mut::<2>().0.iter_mut();
        let [even, odd] = if tall { [8, 7] } else { [4, 8] };
        for (((pair, &before), &own), &after) in pairs.zip(&sums[..len]).zip(&sums[1..]).zip(&sums[2..]) {
            let (before, after) = if self.smooth { (before, after) } else { (own, own) };
            *pair = ((3 * own + before + even) >> 4 | (3 * own + after + odd) >> 4 << 8).to_le_bytes();
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn sixteen(first: &[u8; 16], second: &[u8; 16], third: &[u8; 16], ycbcr: bool) -> [Pixel; 16] {
    let widen = |samples: &[u8; 16]| _mm256_cvtepu8_epi16(bytemuck::cast(*samples));
    let mut r = widen(first);
    let mut g = widen(second);
    let mut b = widen(third);
    if ycbcr {
        let y = r;
        let cb = _mm256_sub_epi16(g, _mm256_set1_epi16(128));
        let cr = _mm256_sub_epi16(b, _mm256_set1_epi16(128));
        // The factors are in 16 fraction bits. Their whole parts are added apart, so that they fit.
        let times = |value, factor| {
            let doubled = _mm256_mulhi_epi16(_mm256_add_epi16(value, value), _mm256_set1_epi16(factor));
            _mm256_srai_epi16::<1>(_mm256_add_epi16(doubled, _mm256_set1_epi16(1)))
        };
        let green = |pairs| {
            let sum = _mm256_madd_epi16(pairs, _mm256_set1_epi32(bytemuck::cast([-22554i16, 18734])));
            _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 15)))
        };
        r = _mm256_add_epi16(_mm256_add_epi16(y, cr), times(cr, 26345));
        g = _mm256_add_epi16(
            _mm256_sub_epi16(y, cr),
            _mm256_packs_epi32(green(_mm256_unpacklo_epi16(cb, cr)), green(_mm256_unpackhi_epi16(cb, cr))),
        );
        b = _mm256_add_epi16(_mm256_add_epi16(y, _mm256_add_epi16(cb, cb)), times(cb, -14942));
    }
    let rb = _mm256_packus_epi16(r, b);
    let gx = _mm256_packus_epi16(g, _mm256_setzero_si256());
    let rg = _mm256_unpacklo_epi8(rb, gx);
    let bx = _mm256_unpackhi_epi8(rb, gx);
    let low = _mm256_unpacklo_epi16(rg, bx);
    let high = _mm256_unpackhi_epi16(rg, bx);
    bytemuck::cast([
        _mm256_permute2x128_si256::<0x20>(low, high),
        _mm256_permute2x128_si256::<0x31>(low, high),
    ])
}
