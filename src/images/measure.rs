//! A data set's mean and std.

use std::array;

use rayon::prelude::*;

use super::ImageSet;
use crate::error::{Result, catch_panic};
use crate::pixels::canvas::rgb;
use crate::pixels::decode::{Decoding, LARGEST_FILE};
use crate::pixels::scratch::Scratch;
use crate::storage;

/// How often each value occurs in each channel.
type Histogram = [[u64; 256]; 3];

impl ImageSet {
    /// The mean and population std of red, green and blue over every pixel of every image, on a
    /// scale of 0 to 1. It decodes the whole set on all cores, so use a subset of a large one.
    pub fn measure_mean_std(&self) -> Result<([f64; 3], [f64; 3])> {
        let count = |counts: Result<Histogram>, id| {
            let (mut counts, path) = (counts?, self.path(id));
            let read = |scratch: &mut Scratch| {
                scratch.file = storage::read(&path, LARGEST_FILE)?;
                Decoding::default().open(&scratch.file, |image| image.decode_whole(&mut scratch.decoded))?;
                for &pixel in scratch.decoded.pixels() {
                    counts
                        .iter_mut()
                        .zip(rgb(pixel))
                        .for_each(|(channel, value)| channel[usize::from(value)] += 1);
                }
                Ok(())
            };
            catch_panic(|| Scratch::with(read)).map_err(|e| e.at(&path).of_sample(id))?;
            Ok(counts)
        };
        let parts = (0..self.len()).into_par_iter().fold(|| Ok([[0; 256]; 3]), count);
        let parts: Vec<Histogram> = parts.collect::<Result<_>>()?;
        let moment = |channel: usize, power: u32| {
            let sum = |power| {
                parts
                    .iter()
                    .flat_map(|part| (0u128..).zip(part[channel]))
                    .map(|(v, n)| v.pow(power) * u128::from(n))
                    .sum::<u128>()
            };
            sum(power) as f64 / sum(0) as f64 / 255f64.powi(power as i32)
        };
        Ok((
            array::from_fn(|c| moment(c, 1)),
            array::from_fn(|c| (moment(c, 2) - moment(c, 1).powi(2)).max(0.0).sqrt()),
        ))
    }
}
