//! One class's counts, and the shares that follow from them.

/// One class's results. In segmentation it counts pixels.
///
/// See the [example of `Report`](crate::eval::Report).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassCount {
    /// The samples with this label.
    pub samples: u64,
    /// Those of them that were predicted correctly.
    pub correct: u64,
    /// The samples of any label that were predicted to be of this class.
    pub predicted: u64,
}

impl ClassCount {
    /// `sums` has every class's samples, then those of each that were found, and then each one's predictions.
    pub(super) fn of_each(sums: &[u64]) -> Vec<Self> {
        let len = sums.len() / 3;
        (0..len)
            .map(|c| Self { samples: sums[c], correct: sums[len + c], predicted: sums[2 * len + c] })
            .collect()
    }

    /// The share of its samples that were found. It is NaN if it has none.
    pub fn recall(&self) -> f64 {
        self.correct as f64 / self.samples as f64
    }

    /// F1, which for pixels is Dice's coefficient. It is NaN if the class neither occurs nor was predicted.
    pub fn f1(&self) -> f64 {
        2.0 * self.correct as f64 / (self.samples + self.predicted) as f64
    }

    /// Intersection over union. It is NaN where [`f1`](Self::f1) is.
    pub fn iou(&self) -> f64 {
        self.correct as f64 / (self.samples + self.predicted - self.correct) as f64
    }
}
