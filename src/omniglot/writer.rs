//! Writes drawings into a batch as floats. That is bound by memory, since it makes four bytes of each one.

use crate::pixels::canvas::wide::vectorised;

pub(super) const PER_LEVEL: f32 = 1.0 / 255.0;

/// A drawing's pixels from `back` on, and then those before. Half a turn more is the same pixels in reverse.
pub(super) struct Rolled<'a> {
    pub ink: &'a [u8],
    pub back: usize,
    pub is_reversed: bool,
}

/// What it has written may be read once it is dropped.
pub(super) struct DrawingWriter {
    levels: Vec<u8>,
    /// Whether floats go around the processor's caches. An ordinary store first reads from memory what it overwrites.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    streams: bool,
}

impl DrawingWriter {
    pub(super) fn for_batch_of(floats: usize) -> Self {
        /// A smaller batch may well stay in the caches until it is used.
        const LEAST_STREAMED: usize = 1 << 20;
        Self { levels: Vec::new(), streams: floats >= LEAST_STREAMED }
    }

    pub(super) fn write(&mut self, drawing: Rolled, out: &mut [f32]) {
        vectorised(
            #[inline(always)]
            || {
                self.roll(drawing);
                self.convert(out);
            },
        );
    }

    #[inline(always)]
    fn roll(&mut self, Rolled { ink, back, is_reversed }: Rolled) {
        self.levels.clear();
        self.levels.reserve(ink.len());
        if is_reversed {
            let (before, after) = ink.split_at(ink.len() - back);
            self.levels.extend(before.iter().rev());
            self.levels.extend(after.iter().rev());
        } else {
            let (before, after) = ink.split_at(back);
            self.levels.extend(after);
            self.levels.extend(before);
        }
    }

    #[inline(always)]
    fn convert(&self, out: &mut [f32]) {
        #[cfg(target_arch = "x86_64")]
        if self.streams
            && let Ok(vectors) = bytemuck::try_cast_slice_mut::<_, std::arch::x86_64::__m128>(out)
        {
            for (vector, levels) in vectors.iter_mut().zip(self.levels.as_chunks::<4>().0) {
                // SAFETY: the vector is aligned and ours, and the fence follows when the writer is dropped.
                unsafe { stream(levels, vector) };
            }
            return;
        }
        for (to, &level) in out.iter_mut().zip(&self.levels) {
            *to = f32::from(level) * PER_LEVEL;
        }
    }
}

/// It needs only SSE2, which every x86-64 processor has.
///
/// # Safety
///
/// `_mm_sfence` must follow before anything else touches `to`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn stream(levels: &[u8; 4], to: &mut std::arch::x86_64::__m128) {
    use std::arch::x86_64::*;
    // SAFETY: the caller sees to the fence.
    unsafe {
        let bytes = _mm_cvtsi32_si128(i32::from_le_bytes(*levels));
        let numbers = _mm_unpacklo_epi16(_mm_unpacklo_epi8(bytes, _mm_setzero_si128()), _mm_setzero_si128());
        _mm_stream_ps(
            std::ptr::from_mut(to).cast(),
            _mm_mul_ps(_mm_cvtepi32_ps(numbers), _mm_set1_ps(PER_LEVEL)),
        );
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for DrawingWriter {
    fn drop(&mut self) {
        // SAFETY: every x86-64 processor has it.
        unsafe { std::arch::x86_64::_mm_sfence() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streamed_and_ordinary_stores_give_the_rolled_levels() {
        let mut rng = crate::Rng::new(8);
        for case in 0..200 {
            let ink: Vec<u8> = (0..[49, 784][case % 2]).map(|_| rng.bits() as u8).collect();
            let (back, is_reversed) = (rng.below(ink.len()), rng.chance(0.5));
            let mut expected: Vec<f32> = ink.iter().map(|&level| f32::from(level) * PER_LEVEL).collect();
            if is_reversed {
                expected.reverse();
            }
            expected.rotate_left(back);
            for floats in [0, usize::MAX] {
                let mut out = vec![-1.0; ink.len()];
                DrawingWriter::for_batch_of(floats).write(Rolled { ink: &ink, back, is_reversed }, &mut out);
                assert_eq!(out, expected);
            }
        }
    }
}
