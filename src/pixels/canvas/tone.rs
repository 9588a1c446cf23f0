//! Changes that take each value to another. Any run of them is one pass through one table.

use std::array;

use super::colour::plain_blend;
use super::{Pixel, pixel, rgb};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tone {
    Blend {
        grey: u8,
        factor: f32,
    },
    Posterize {
        bits: u8,
    },
    Solarize {
        threshold: f64,
    },
    /// Adds to the darker half of the values.
    SolarizeAdd(u8),
    Invert,
    Autocontrast,
    Equalize,
}

type LookupTable = [u8; 256];
type Histogram = [u32; 256];

fn table(level: impl Fn(u8) -> u8) -> LookupTable {
    array::from_fn(|value| level(value as u8))
}

impl Tone {
    /// Its table for one channel, as Pillow makes it.
    fn table(self, histogram: impl FnOnce() -> Histogram) -> LookupTable {
        match self {
            Self::Blend { grey, factor } => table(|value| plain_blend(grey, value, factor)),
            Self::Posterize { bits } => table(|value| value & (0xFF00u16 >> bits) as u8),
            Self::Solarize { threshold } => {
                table(|value| if f64::from(value) < threshold { value } else { !value })
            }
            Self::SolarizeAdd(added) => {
                table(|value| if value < 128 { value.saturating_add(added) } else { value })
            }
            Self::Invert => table(|value| !value),
            Self::Autocontrast => stretching(&histogram()),
            Self::Equalize => equalizing(&histogram()),
        }
    }
}

fn stretching(histogram: &Histogram) -> LookupTable {
    let darkest = histogram.iter().position(|&count| count > 0).unwrap_or(0);
    let brightest = histogram.iter().rposition(|&count| count > 0).unwrap_or(0);
    if darkest == brightest {
        return table(|value| value);
    }
    let scale = 255.0 / (brightest - darkest) as f64;
    table(|value| (f64::from(value) * scale - darkest as f64 * scale) as u8)
}

fn equalizing(histogram: &Histogram) -> LookupTable {
    let at_brightest = histogram.iter().rfind(|&&count| count > 0).unwrap_or(&0);
    let step = (histogram.iter().sum::<u32>() - at_brightest) / 255;
    if step == 0 {
        return table(|value| value);
    }
    let mut darker = step / 2;
    histogram.map(|count| {
        let level = (darker / step).min(255) as u8;
        darker += count;
        level
    })
}

/// The tones that an image is still owed, as a table for each channel.
#[derive(Default)]
pub(crate) struct Curves(Option<[LookupTable; 3]>);

impl Curves {
    pub(crate) fn add(&mut self, tone: Tone, pixels: &[Pixel]) {
        let mut counted = None;
        let tables = self.0.get_or_insert_with(|| [table(|value| value); 3]);
        for (channel, so_far) in tables.iter_mut().enumerate() {
            let next = tone.table(|| {
                let before = counted.get_or_insert_with(|| histograms(pixels))[channel];
                let mut after = [0; 256];
                so_far.iter().zip(before).for_each(|(&level, count)| after[usize::from(level)] += count);
                after
            });
            *so_far = so_far.map(|level| next[usize::from(level)]);
        }
    }

    pub(crate) fn apply(&mut self, pixels: &mut [Pixel]) {
        let Some([red, green, blue]) = self.0.take() else { return };
        for each in pixels {
            let [r, g, b] = rgb(*each).map(usize::from);
            *each = pixel([red[r], green[g], blue[b]]);
        }
    }
}

fn histograms(pixels: &[Pixel]) -> [Histogram; 3] {
    let mut histograms = [[0; 256]; 3];
    for &each in pixels {
        for (histogram, value) in histograms.iter_mut().zip(rgb(each)) {
            histogram[usize::from(value)] += 1;
        }
    }
    histograms
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn a_run_in_one_table_equals_each_by_itself() {
        let mut rng = Rng::new(1);
        for _ in 0..200 {
            let mut fused: Vec<Pixel> =
                (0..900).map(|_| pixel([200, 90, 30].map(|most| rng.below(most) as u8))).collect();
            let mut plain = fused.clone();
            let mut curves = Curves::default();
            for _ in 0..4 {
                let tones = [
                    Tone::Blend { grey: rng.bits() as u8, factor: rng.uniform(0.0, 2.0) as f32 },
                    Tone::Posterize { bits: rng.below(9) as u8 },
                    Tone::Solarize { threshold: rng.uniform(0.0, 256.0) },
                    Tone::SolarizeAdd(rng.below(129) as u8),
                    Tone::Invert,
                    Tone::Autocontrast,
                    Tone::Equalize,
                ];
                let tone = tones[rng.below(tones.len())];
                curves.add(tone, &fused);
                let tables = histograms(&plain).map(|histogram| tone.table(|| histogram));
                for each in &mut plain {
                    *each =
                        pixel(array::from_fn(|channel| tables[channel][usize::from(rgb(*each)[channel])]));
                }
            }
            curves.apply(&mut fused);
            assert!(fused == plain);
        }
    }
}
