//! What is kept of a classifier's answers, to samples or to the queries of episodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::outcome::{Mergeable, joined};
use super::prediction_table::{NO_PREDICTIONS, PredictionTable};
use crate::error::{Result, require};
use crate::table::as_text;

/// One sample's result.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The sample's id. In episodes it is that of the query image.
    pub id: i64,
    /// The true class, or -1 if there is none.
    pub label: i64,
    /// The class with the highest logit.
    pub prediction: i64,
    /// The softmax probability of that class, or 0 if the logits hold NaN.
    pub probability: f32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    /// The queries of each sample.
    pub queries: u64,
    pub labels: Vec<u64>,
    pub correct: Vec<u64>,
    pub predicted: Vec<u64>,
    /// How often the true class had the highest logit, the second highest, and so on.
    pub ranks: Vec<u64>,
    /// The cells that are not 0, by `label * classes + prediction`.
    pub confusion: Option<BTreeMap<usize, u64>>,
    /// The sum of the losses, as bits because JSON has no NaN.
    pub loss_bits: u64,
    pub squares: u64,

    /// The id, label, class and probability.
    pub predictions: Option<Vec<(i64, i64, i64, f32)>>,
    /// Of every class, by id.
    pub probabilities: Option<BTreeMap<i64, Vec<f32>>>,
    /// By id, where predictions of patches are kept.
    pub patch_hashes: BTreeMap<i64, u32>,
}

impl Counts {
    pub(super) fn labelled(&self) -> f64 {
        self.labels.iter().sum::<u64>() as f64
    }

    pub(super) fn top_k(&self, k: usize) -> f64 {
        self.ranks.iter().take(k).sum::<u64>() as f64 / self.labelled()
    }

    pub(super) fn loss(&self) -> f64 {
        f64::from_bits(self.loss_bits) / self.labelled()
    }

    pub(super) fn sort_predictions(&mut self) {
        if let Some(predictions) = &mut self.predictions {
            predictions.sort_unstable_by_key(|&(id, label, class, probability)| {
                (id, label, class, probability.to_bits())
            });
        }
    }

    pub(super) fn predictions(&self) -> impl Iterator<Item = Prediction> + '_ {
        let kept = self.predictions.iter().flatten();
        kept.map(|&(id, label, prediction, probability)| Prediction { id, label, prediction, probability })
    }

    /// With `details`, which are the names of the classes if they have any, it has those and every class's probability.
    pub(super) fn table<'a>(&'a self, details: Option<&'a [String]>) -> Result<PredictionTable<'a>> {
        // Where there was no sample, there is nothing that could have been kept.
        require!(self.predictions.is_some() || self.labels.is_empty(), NO_PREDICTIONS);
        let names = details.filter(|names| !names.is_empty());
        let probabilities = details.and(self.probabilities.as_ref());
        let has_patches = !self.patch_hashes.is_empty();
        let mut header = ["id", "label", "prediction", "probability"].map(String::from).to_vec();
        if names.is_some() {
            header.extend(["label_name", "prediction_name"].map(String::from));
        }
        if probabilities.is_some() {
            header.extend((0..self.labels.len()).map(|class| format!("probability_{class}")));
        }
        header.extend(has_patches.then(|| "patch_hash".into()));
        let row = move |Prediction { id, label, prediction, probability }| {
            let shown_label = if label < 0 { String::new() } else { label.to_string() };
            let mut cells =
                vec![id.to_string(), shown_label, prediction.to_string(), format!("{probability:.6}")];
            if let Some(names) = names {
                let name = |class| names.get(class as usize).map_or(String::new(), |name| as_text(name));
                cells.extend([name(label), name(prediction)]);
            }
            if let Some(of_each_class) = probabilities.and_then(|kept| kept.get(&id)) {
                cells.extend(of_each_class.iter().map(|each| format!("{each:.6}")));
            }
            if has_patches {
                cells.push(self.patch_hashes.get(&id).map_or(String::new(), u32::to_string));
            }
            (id, cells)
        };
        Ok(PredictionTable { header, rows: Box::new(self.predictions().map(row)) })
    }
}

impl Mergeable for Counts {
    fn merge(mut self, part: Self) -> Result<Self> {
        let shapes = [&self, &part].map(|counts| (counts.labels.len(), counts.queries));
        require!(
            shapes[0] == shapes[1],
            "reports with these (classes, queries) cannot be merged: {shapes:?}"
        );
        let lists = [&mut self.labels, &mut self.correct, &mut self.predicted, &mut self.ranks];
        for (total, added) in lists.into_iter().zip([part.labels, part.correct, part.predicted, part.ranks]) {
            total.iter_mut().zip(added).for_each(|(total, added)| *total += added);
        }
        if let Some(cells) = &mut self.confusion {
            for (cell, count) in part.confusion.into_iter().flatten() {
                *cells.entry(cell).or_default() += count;
            }
        }
        self.predictions = joined(self.predictions, part.predictions);
        self.sort_predictions();
        self.probabilities = joined(self.probabilities, part.probabilities);
        self.patch_hashes.extend(part.patch_hashes);
        self.loss_bits = (f64::from_bits(self.loss_bits) + f64::from_bits(part.loss_bits)).to_bits();
        self.squares += part.squares;
        Ok(self)
    }
}
