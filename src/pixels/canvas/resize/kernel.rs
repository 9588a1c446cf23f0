//! The weights of one direction, and the plain passes that apply them.

use std::f64::consts::PI;

use super::{Axis, Filter};
use crate::pixels::canvas::Pixel;

/// For each output pixel, the first source pixel and a run of fixed-point weights.
#[derive(Default)]
pub(super) struct Kernel {
    /// What it was last prepared for. Images of one size share their weights.
    made_for: Option<(Axis, Filter, usize)>,
    pub starts: Vec<u32>,
    /// How many weights of each run count. The rest are zero.
    pub counts: Vec<u32>,
    pub weights: Vec<i16>,
    /// The length of a run, which is even.
    pub taps: usize,
    /// The weights' number of fraction bits.
    pub bits: u32,
    exact: Vec<f32>,
}

fn weight(filter: Filter, distance: f64) -> f64 {
    let x = distance.abs();
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    match filter {
        Filter::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        Filter::Bicubic if x < 2.0 => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
        Filter::Lanczos if x < 3.0 => sinc(x) * sinc(x / 3.0),
        Filter::Bilinear => (1.0 - x).max(0.0),
        _ => 0.0,
    }
}

impl Kernel {
    /// `first` is the source pixel at which the passes' input begins.
    pub(super) fn prepare(&mut self, axis: &Axis, filter: Filter, first: usize) {
        let key = Some((axis.clone(), filter, first));
        if self.made_for == key {
            return;
        }
        self.made_for = key;
        self.starts.clear();
        self.counts.clear();
        self.exact.clear();
        match filter {
            Filter::Nearest | Filter::TfNearest => self.nearest(axis, filter, first),
            _ => self.smooth(axis, filter, first),
        }
        self.quantise();
    }

    /// Weighs the neighbours of each of `len` pixels by `bell`, with mirrors at both ends.
    pub(super) fn prepare_blur(&mut self, len: usize, bell: &[f32]) {
        let radius = bell.len() / 2;
        let period = (2 * len as isize - 2).max(1);
        self.made_for = None;
        self.taps = bell.len() + 1;
        self.starts.clear();
        self.counts.clear();
        self.exact.clear();
        self.exact.resize(len * self.taps, 0.0);
        for (pixel, run) in self.exact.chunks_exact_mut(self.taps).enumerate() {
            let window = pixel.saturating_sub(radius)..len.min(pixel + radius + 1);
            self.starts.push(window.start as u32);
            self.counts.push(window.len() as u32);
            if window.len() == bell.len() {
                run[..bell.len()].copy_from_slice(bell);
                continue;
            }
            for (source, weight) in (pixel as isize - radius as isize..).zip(bell) {
                let phase = source.rem_euclid(period);
                run[phase.min(period - phase) as usize - window.start] += weight;
            }
        }
        self.quantise();
    }

    fn quantise(&mut self) {
        // As many bits as the largest weight leaves room for.
        let largest = self.exact.iter().fold(0.0f32, |largest, w| largest.max(w.abs()));
        self.bits = (0..=22).rfind(|&bits| largest * (1u32 << bits) as f32 <= 32_767.0).unwrap_or(0);
        let unit = (1u32 << self.bits) as f32;
        self.weights.clear();
        self.weights.extend(self.exact.iter().map(|w| (w * unit + 0.5f32.copysign(*w)) as i16));
    }

    fn smooth(&mut self, axis: &Axis, filter: Filter, first: usize) {
        let windows = axis.kept.clone().map(|pixel| axis.window(filter, pixel));
        self.taps = windows.clone().map(|(_, window)| window.len()).max().unwrap_or(0).next_multiple_of(2);
        self.exact.resize(axis.kept.len() * self.taps, 0.0);
        let narrowing = 1.0 / axis.step.max(1.0);
        for ((centre, window), run) in windows.zip(self.exact.chunks_exact_mut(self.taps)) {
            self.starts.push((axis.bounds.start + window.start - first) as u32);
            self.counts.push(window.len() as u32);
            let mut sum = 0.0;
            for (source, to) in window.zip(run.iter_mut()) {
                *to = weight(filter, (source as u32 as f64 - centre + 0.5) * narrowing) as f32;
                sum += *to;
            }
            let scale = if sum == 0.0 { 0.0 } else { 1.0 / sum };
            run.iter_mut().for_each(|w| *w *= scale);
        }
    }

    fn nearest(&mut self, axis: &Axis, filter: Filter, first: usize) {
        self.taps = 2;
        for source in axis.nearest(filter) {
            self.starts.push((source - first) as u32);
            self.counts.push(1);
            self.exact.extend([1.0, 0.0]);
        }
    }

    /// The first source pixel of an output pixel, and the weights that count.
    pub(super) fn run(&self, output: usize) -> (usize, &[i16]) {
        (self.starts[output] as usize, &self.weights[output * self.taps..][..self.counts[output] as usize])
    }

    pub(super) fn half(&self) -> i32 {
        1 << self.bits >> 1
    }

    /// The weighted sum of every `stride`-th pixel.
    #[inline]
    pub(super) fn blend(&self, weights: &[i16], source: &[Pixel], stride: usize) -> Pixel {
        let mut sums = [self.half(); 4];
        for (i, &weight) in weights.iter().enumerate() {
            for (sum, value) in sums.iter_mut().zip(source[i * stride].to_le_bytes()) {
                *sum += i32::from(weight) * i32::from(value);
            }
        }
        Pixel::from_le_bytes(sums.map(|sum| (sum >> self.bits).clamp(0, 255) as u8))
    }
}

pub(super) fn across(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    for (from, to) in source.chunks_exact(width).zip(out.chunks_exact_mut(kernel.starts.len())) {
        for (x, to) in to.iter_mut().enumerate() {
            let (start, weights) = kernel.run(x);
            *to = kernel.blend(weights, &from[start..], 1);
        }
    }
}

pub(super) fn down(kernel: &Kernel, source: &[Pixel], width: usize, out: &mut [Pixel]) {
    for (y, to) in out.chunks_exact_mut(width).enumerate() {
        let (start, weights) = kernel.run(y);
        for (x, to) in to.iter_mut().enumerate() {
            *to = kernel.blend(weights, &source[start * width + x..], width);
        }
    }
}
