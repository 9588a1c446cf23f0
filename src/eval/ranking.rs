//! The metrics that rank samples by their scores, and so need every one of them.

use serde::{Deserialize, Serialize};

/// A score for each sample and class, with whether the sample is of that class.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Scores {
    classes: usize,
    /// As bits, because JSON has no infinity.
    values: Vec<u32>,
    is_positive: Vec<u8>,
}

impl Scores {
    pub(super) fn new(classes: usize) -> Self {
        Self { classes, values: Vec::new(), is_positive: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    /// Adds the next class's score. NaN counts as wrong.
    pub(super) fn push(&mut self, score: f32, is_positive: bool) {
        let wrong = if is_positive { f32::NEG_INFINITY } else { f32::INFINITY };
        self.values.push(if score.is_nan() { wrong } else { score }.to_bits());
        self.is_positive.push(is_positive.into());
    }

    pub(super) fn merge(own: Option<Self>, other: Option<Self>) -> Option<Self> {
        let (mut own, other) = own.zip(other)?;
        own.values.extend(other.values);
        own.is_positive.extend(other.is_positive);
        Some(own)
    }

    /// The positives and the negatives at each different score, from the highest down.
    fn steps(&self, class: usize) -> Vec<[f64; 2]> {
        let cells = (class..self.len()).step_by(self.classes);
        let mut ranked: Vec<_> =
            cells.map(|cell| (f32::from_bits(self.values[cell]), self.is_positive[cell])).collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let count = |tied: &[(f32, u8)]| {
            let positives: f64 = tied.iter().map(|sample| f64::from(sample.1)).sum();
            [positives, tied.len() as f64 - positives]
        };
        ranked.chunk_by(|a, b| a.0 == b.0).map(count).collect()
    }

    /// For each class. It is NaN for one with no positive or no negative.
    pub(super) fn aurocs(&self) -> Vec<f64> {
        let area = |class| {
            let [mut positives, mut negatives, mut pairs_in_order] = [0.0; 3];
            for [new_positives, new_negatives] in self.steps(class) {
                pairs_in_order += new_negatives * (positives + new_positives / 2.0);
                positives += new_positives;
                negatives += new_negatives;
            }
            pairs_in_order / (positives * negatives)
        };
        (0..self.classes).map(area).collect()
    }

    /// For each class. It is NaN for one with no positive.
    pub(super) fn average_precisions(&self) -> Vec<f64> {
        let average = |class| {
            let [mut positives, mut samples, mut precisions] = [0.0; 3];
            for [new_positives, new_negatives] in self.steps(class) {
                positives += new_positives;
                samples += new_positives + new_negatives;
                precisions += new_positives * positives / samples;
            }
            precisions / positives
        };
        (0..self.classes).map(average).collect()
    }
}

/// The mean over the classes for which a metric is not NaN.
pub(super) fn macro_average(values: impl IntoIterator<Item = f64>) -> f64 {
    let defined: Vec<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
    defined.iter().sum::<f64>() / defined.len() as f64
}
