//! What is kept of a classifier's answers, to samples or to the queries of episodes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::outcome::{Mergeable, NO_PREDICTIONS, add_names, joined};
use crate::error::{Result, require};
use crate::loader::Reader;
use crate::table::{NewTable, as_text};

/// What is kept as a query's id is this times its episode's number, plus the id of its image.
pub(super) const IDS_IN_AN_EPISODE: i64 = 1 << 32;

/// One sample's result.
///
/// See the [example of `Report`](crate::eval::Report).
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
    /// For a query, the number of its episode.
    pub episode: Option<i64>,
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
    pub has_episodes: bool,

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

    pub(super) fn predictions(&self) -> impl Iterator<Item = Prediction> + Clone {
        let kept = self.predictions.iter().flatten();
        kept.map(|&(id, label, prediction, probability)| {
            let episode = self.has_episodes.then_some(id / IDS_IN_AN_EPISODE);
            let id = if self.has_episodes { id % IDS_IN_AN_EPISODE } else { id };
            Prediction { id, label, prediction, probability, episode }
        })
    }

    /// Writes the predictions. With a `reader` they have the details, which take in any `names` of the classes.
    pub(super) fn save(&self, path: &Path, reader: Option<&dyn Reader>, names: &[String]) -> Result<()> {
        // Where there was no sample, there is nothing that could have been kept.
        require!(self.predictions.is_some() || self.labels.is_empty(), NO_PREDICTIONS);
        let name = |class: i64| names.get(class as usize).map_or(String::new(), |name| as_text(name));
        let mut table = NewTable::new(self.predictions());
        table.add("id", |row| row.id);
        table.add("label", |row| if row.label < 0 { String::new() } else { row.label.to_string() });
        table.add("prediction", |row| row.prediction);
        table.add("probability", |row| format!("{:.6}", row.probability));
        add_names(&mut table, reader, |row| row.id);
        if !names.is_empty() {
            table.add("label_name", |row| name(row.label));
            table.add("prediction_name", |row| name(row.prediction));
        }
        if let Some(kept) = reader.and(self.probabilities.as_ref()) {
            let probability = |id: i64, class: usize| format!("{:.6}", kept[&id][class]);
            for class in 0..self.labels.len() {
                table.add(format!("probability_{class}"), move |row| probability(row.id, class));
            }
        }
        table.add_optional("episode", |row| row.episode);
        table.add_optional("patch_hash", |row| self.patch_hashes.get(&row.id));
        table.save(path)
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
