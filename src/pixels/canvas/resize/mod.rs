//! Resampling as Pillow does it: antialiased, one direction at a time, rounded to 8 bits between.

use super::{Canvas, Pixel, Rect};

#[cfg(target_arch = "x86_64")]
mod avx2;
mod axis;
mod filter;
mod kernel;
#[cfg(target_arch = "aarch64")]
mod neon;

pub(crate) use axis::Axis;
pub use filter::Filter;
use kernel::Kernel;

/// A resampling of part of an image.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resampling {
    pub across: Axis,
    pub down: Axis,
    pub filter: Filter,
}

impl Resampling {
    pub(crate) fn whole(from: (usize, usize), to: (usize, usize), filter: Filter) -> Self {
        Self { across: Axis::new(0..from.0, to.0), down: Axis::new(0..from.1, to.1), filter }
    }

    /// Pillow 13's rule. The order shows in the pixels, because they are clipped between the passes.
    fn goes_down_first(&self) -> bool {
        let lost = |axis: &Axis| (axis.bounds.len() as f64 * (1.0 - 1.0 / axis.step)).round();
        lost(&self.down) > (2.0 * lost(&self.across)).max(0.0)
    }

    /// The area that has to be decoded.
    pub(crate) fn needs(&self) -> Rect {
        let x = self.across.needs(self.filter);
        let y = self.down.needs(self.filter);
        Rect { x: x.start, y: y.start, width: x.len(), height: y.len() }
    }
}

/// Owns the weights and the image between the two passes.
#[derive(Default)]
pub(crate) struct Resizer {
    across: Kernel,
    down: Kernel,
    between: Canvas,
}

impl Resizer {
    /// `source` holds the area `held` of the image, which must cover what `how` needs.
    pub(crate) fn resize(&mut self, how: &Resampling, source: &Canvas, held: Rect, out: &mut Canvas) {
        let [across, down] = fastest_passes();
        self.passes(how, source, held, out, across, down);
    }

    /// torchvision's Gaussian blur, over at most `kernel` pixels each way.
    pub(crate) fn blur(&mut self, image: &mut Canvas, kernel: usize, sigma: f64) {
        // What lies further out adds up to a fiftieth of a level.
        let radius = (kernel / 2).min((4.0 * sigma) as usize + 1) as i32;
        let heights = (-radius..=radius).map(|distance| (-0.5 * (f64::from(distance) / sigma).powi(2)).exp());
        let sum: f64 = heights.clone().sum();
        let bell: Vec<f32> = heights.map(|height| (height / sum) as f32).collect();
        let &mut Canvas { width, height, .. } = image;
        self.across.prepare_blur(width, &bell);
        self.down.prepare_blur(height, &bell);
        let [across, down] = fastest_passes();
        across(&self.across, image.pixels(), width, self.between.reshape(width, height));
        down(&self.down, self.between.pixels(), width, image.pixels_mut());
    }

    /// Resizes all of `source`.
    pub(crate) fn stretch(&mut self, source: &Canvas, to: (usize, usize), filter: Filter, out: &mut Canvas) {
        let from = (source.width, source.height);
        self.resize(&Resampling::whole(from, to, filter), source, Rect::sized(from.0, from.1), out);
    }

    fn passes(
        &mut self,
        how: &Resampling,
        source: &Canvas,
        held: Rect,
        out: &mut Canvas,
        across: AxisPass,
        down: AxisPass,
    ) {
        let needs = how.needs();
        self.across.prepare(&how.across, how.filter, held.x);
        self.down.prepare(&how.down, how.filter, needs.y);
        let width = how.across.kept.len();
        let height = how.down.kept.len();
        let rows = &source.pixels()[(needs.y - held.y) * source.width..][..needs.height * source.width];
        if how.goes_down_first() {
            down(&self.down, rows, source.width, self.between.reshape(source.width, height));
            across(&self.across, self.between.pixels(), source.width, out.reshape(width, height));
        } else {
            across(&self.across, rows, source.width, self.between.reshape(width, needs.height));
            down(&self.down, self.between.pixels(), width, out.reshape(width, height));
        }
    }
}

/// Takes the weights, the source's pixels and width, and the output.
type AxisPass = fn(&Kernel, &[Pixel], usize, &mut [Pixel]);

/// The one across, and the one down.
fn fastest_passes() -> [AxisPass; 2] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { [|k, s, w, o| avx2::across(k, s, w, o), |k, s, w, o| avx2::down(k, s, w, o)] };
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has NEON.
        return unsafe { [|k, s, w, o| neon::across(k, s, w, o), |k, s, w, o| neon::down(k, s, w, o)] };
    }
    [kernel::across, kernel::down]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn simd_equals_the_plain_passes_on_any_crop() {
        let mut rng = Rng::new(5);
        let (mut source, mut part, mut fast, mut plain) = <(Canvas, Canvas, Canvas, Canvas)>::default();
        let mut fast_resizer = Resizer::default();
        let mut plain_resizer = Resizer::default();
        for case in 0..1500 {
            let most = [4, 40, 150][case % 3];
            let width = 1 + rng.below(most);
            let height = 1 + rng.below(most);
            source.reshape(width, height).fill_with(|| rng.bits() as u32);
            let mut axis = |len: usize| {
                let start = rng.below(len);
                let resized = 1 + rng.below(50);
                let first = rng.below(resized);
                Axis {
                    kept: first..first + 1 + rng.below(resized - first),
                    ..Axis::new(start..start + 1 + rng.below(len - start), resized)
                }
            };
            let how =
                Resampling { across: axis(width), down: axis(height), filter: filter::NAMES[case % 5].0 };
            let needs = how.needs();
            part.reshape(needs.width, needs.height);
            part.paste(0, 0, &source, needs);
            fast_resizer.resize(&how, &part, needs, &mut fast);
            plain_resizer.passes(
                &how,
                &source,
                Rect::sized(width, height),
                &mut plain,
                kernel::across,
                kernel::down,
            );
            assert!(fast.pixels() == plain.pixels(), "{how:?}");
        }
    }

    #[test]
    fn tf_nearest_rounds_in_single_precision() {
        let (mut source, mut out) = <(Canvas, Canvas)>::default();
        source.reshape(93, 1).iter_mut().zip(0..).for_each(|(pixel, x)| *pixel = x);
        Resizer::default().stretch(&source, (84, 1), Filter::TfNearest, &mut out);
        // In exact arithmetic 28 * 93 / 84 is 31.
        assert_eq!([0, 27, 28, 29, 83].map(|x| out.pixels()[x]), [0, 29, 30, 32, 91]);
    }
}
