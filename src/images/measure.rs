//! A data set's mean and std.

use std::array;

use crate::error::{Result, catch_panic};
use crate::parallel;
use crate::pixels::canvas::rgb;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::decode::Decoding;
use crate::render::value_range::RangeJudge;
use crate::set::ImageSet;

/// The sums over an image's pixels.
#[derive(Default)]
struct PixelSums {
    pixels: u64,
    values: [u64; 3],
    squares: [u64; 3],
}

impl ImageSet {
    /// The mean and population std of red, green and blue over every pixel of every image, on a
    /// scale of 0 to 1. It decodes the whole set on all cores, so use a subset of a large one.
    pub fn measure_mean_std(&self) -> Result<([f64; 3], [f64; 3])> {
        let judge = RangeJudge::default();
        let measure =
            |id| catch_panic(|| self.sums(id, &judge)).map_err(|e| e.at(&self.path(id)).of_sample(id));
        let images = parallel::try_map(parallel::cores(), 0..self.len(), measure)?;
        let total = |part: &dyn Fn(&PixelSums) -> u64| {
            images.iter().map(|sums| u128::from(part(sums))).sum::<u128>() as f64
        };
        let pixels = total(&|sums| sums.pixels);
        let mean: [f64; 3] = array::from_fn(|c| total(&|sums| sums.values[c]) / pixels / 255.0);
        let mean_square = |c: usize| total(&|sums| sums.squares[c]) / pixels / (255.0 * 255.0);
        let std = array::from_fn(|c| (mean_square(c) - mean[c].powi(2)).max(0.0).sqrt());
        Ok((mean, std))
    }

    fn sums(&self, id: usize, judge: &RangeJudge) -> Result<PixelSums> {
        let decoding = self.decoding(Decoding::default())?;
        let choose_range = |flat| judge.choose(flat, self, id, decoding);
        let data = self.read(id)?;
        Scratch::with(|Scratch { decoded, .. }| {
            decoding.open(&data)?.choosing_range(&choose_range).decode_whole(decoded)?;
            let mut sums = PixelSums { pixels: decoded.pixels().len() as u64, ..PixelSums::default() };
            for &pixel in decoded.pixels() {
                for (channel, value) in rgb(pixel).map(u64::from).into_iter().enumerate() {
                    sums.values[channel] += value;
                    sums.squares[channel] += value * value;
                }
            }
            Ok(sums)
        })
    }
}
