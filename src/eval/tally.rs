//! The running sums of a classification.
//!
//! The device boils each batch down to five numbers an answer, in about a dozen kernels. The host counts them.

use std::collections::BTreeMap;

use tch::{Kind, Tensor};

use super::batches::Scored;
use super::collector::Tally;
use super::counts::Counts;
use super::outcome::Outcome;
use super::outputs::OutputReading;
use super::ranking::Scores;
use super::validation::Validation;
use crate::error::{Error, Result, require};
use crate::logging::warning;
use crate::table::count_from_one;

/// Above this many classes the confusion matrix is not kept: it would take more than 128 MiB.
const LARGEST_CONFUSION: usize = 4096;
const MOST_PROBABILITIES: usize = 1 << 28;
/// Each loss is rounded to a multiple of 2^-20. Sums of those are exact, so they do not depend on
/// how the samples were cut into batches and ranks.
const LOSS_UNITS: f64 = (1 << 20) as f64;

/// All that the metrics need of one query.
struct Answer<'a> {
    id: i64,
    label: i64,
    predicted: usize,
    /// How many classes came before the true one.
    place: usize,
    /// NaN if any logit is.
    top_logit: f32,
    log_probability_of_label: f32,
    log_probability_of_predicted: f32,
    /// Of every class, if the scores are kept.
    log_probabilities: &'a [f32],
}

#[derive(Default)]
pub(super) struct ClassTally {
    /// `[classes]`: 0, 1, 2 and so on.
    class_numbers: Tensor,
    reading: OutputReading,
    counts: Counts,
    /// They are kept until they are more than `most_scores`.
    scores: Option<Scores>,
    most_scores: usize,
    answers: u64,
    correct_in_sample: u64,
    /// In [`LOSS_UNITS`].
    loss: f64,
    not_a_number: u64,
    largest_label: i64,
}

impl Tally for ClassTally {
    type Counts = Counts;

    fn reduce(&mut self, scored: Scored) -> Result<Option<(Tensor, Tensor)>> {
        let classes = self.class_numbers.size1()?;
        let kept = self.counts.probabilities.as_ref().map_or(0, BTreeMap::len) * classes as usize;
        require!(
            kept <= MOST_PROBABILITIES,
            "the details are over the limit of {MOST_PROBABILITIES} probabilities"
        );
        let device = self.class_numbers.device();
        let logits = self.reading.logits(&scored.logits.f_to_device(device)?)?;
        let labels = scored.labels.f_reshape([-1, 1])?;
        let ids = scored.ids.f_to_device(device)?.f_reshape([-1, 1])?;
        // An index out of range would poison the CUDA context, so the host reports such a label.
        let truth = labels.f_clamp(0, classes - 1)?;
        let (top_logit, predicted) = logits.f_max_dim(1, true)?;

        // A tie goes to the lower class, as in `max`.
        let own = logits.f_gather(1, &truth, false)?;
        let is_lower = self.class_numbers.f_lt_tensor(&truth)?;
        let is_ahead = logits.f_ge_tensor(&own)?.f_where_self(&is_lower, &logits.f_gt_tensor(&own)?)?;
        let place = is_ahead.f_sum_dim_intlist(1, true, Kind::Int64)?;

        let log_probabilities = logits.f_log_softmax(1, Kind::Float)?;
        let of_label = log_probabilities.f_gather(1, &truth, false)?;
        let of_predicted = log_probabilities.f_gather(1, &predicted, false)?;
        let whole_numbers = Tensor::f_cat(&[ids, labels, predicted, place], 1)?;
        let mut floats = vec![top_logit, of_label, of_predicted];
        let keeps_scores = self.most_scores > 0 || self.counts.probabilities.is_some();
        floats.extend(keeps_scores.then_some(log_probabilities));
        Ok(Some((whole_numbers, Tensor::f_cat(&floats, 1)?)))
    }

    fn count(&mut self, whole_numbers: &[i64], floats: &[f32]) {
        let answer = Answer {
            id: whole_numbers[0],
            label: whole_numbers[1],
            predicted: whole_numbers[2] as usize,
            place: whole_numbers[3] as usize,
            top_logit: floats[0],
            log_probability_of_label: floats[1],
            log_probability_of_predicted: floats[2],
            log_probabilities: &floats[3..],
        };
        self.largest_label = self.largest_label.max(answer.label);
        self.reading.observe(answer.top_logit, answer.log_probability_of_predicted);
        self.not_a_number += u64::from(answer.top_logit.is_nan());
        self.counts.predicted[answer.predicted] += 1;
        if (0..self.counts.labels.len() as i64).contains(&answer.label) {
            self.add_labelled(&answer);
            self.add_scores(&answer);
        }
        let probability = |logarithm: &f32| if logarithm.is_nan() { 0.0 } else { logarithm.exp() };
        if let Some(predictions) = &mut self.counts.predictions {
            let own = probability(&answer.log_probability_of_predicted);
            predictions.push((answer.id, answer.label, answer.predicted as i64, own));
        }
        if let Some(probabilities) = &mut self.counts.probabilities {
            probabilities.insert(answer.id, answer.log_probabilities.iter().map(probability).collect());
        }
        self.answers += 1;
        if self.answers.is_multiple_of(self.counts.queries) {
            self.counts.squares += std::mem::take(&mut self.correct_in_sample).pow(2);
        }
    }

    fn finish(mut self) -> Result<Outcome<Counts>> {
        self.reading.confirm()?;
        let classes = self.counts.labels.len();
        if self.largest_label >= classes as i64 {
            let label = match self.largest_label {
                i64::MAX => "that is negative or not whole".into(),
                label => label.to_string(),
            };
            let error =
                Error::model(format!("the model scores {classes} classes, but the data has a label {label}"));
            let may_count_from_one = self.largest_label == classes as i64 && self.counts.labels[0] == 0;
            return Err(if may_count_from_one { error.hint(count_from_one()) } else { error });
        }
        if self.not_a_number > 0 {
            warning!("the model's output holds NaN for {} samples, which count as wrong", self.not_a_number);
        }
        self.counts.loss_bits = (self.loss / LOSS_UNITS).to_bits();
        self.counts.sort_predictions();
        Ok(Outcome { counts: self.counts, scores: self.scores, ..Outcome::default() })
    }
}

impl ClassTally {
    pub(super) fn new(
        first: &Scored,
        reading: OutputReading,
        validation: &Validation,
        most_scores: usize,
    ) -> Result<Self> {
        let classes = reading.classes(first.logits.size2()?.1) as usize;
        let counts = Counts {
            queries: first.labels.size2()?.1 as u64,
            labels: vec![0; classes],
            correct: vec![0; classes],
            predicted: vec![0; classes],
            ranks: vec![0; classes],
            confusion: (classes <= LARGEST_CONFUSION).then(BTreeMap::new),
            predictions: validation.keeps_predictions().then(Vec::new),
            probabilities: validation.details.then(BTreeMap::new),
            ..Counts::default()
        };
        Ok(Self {
            class_numbers: Tensor::f_arange(classes as i64, (Kind::Int64, first.labels.device()))?,
            reading,
            counts,
            scores: (most_scores > 0).then(|| Scores::new(classes)),
            most_scores,
            ..Self::default()
        })
    }

    fn add_labelled(&mut self, answer: &Answer) {
        let label = answer.label as usize;
        let counts = &mut self.counts;
        counts.labels[label] += 1;
        self.loss -= (f64::from(answer.log_probability_of_label) * LOSS_UNITS).round_ties_even();
        if answer.top_logit.is_nan() {
            return;
        }
        counts.ranks[answer.place] += 1;
        if let Some(cells) = &mut counts.confusion {
            *cells.entry(label * counts.labels.len() + answer.predicted).or_default() += 1;
        }
        if answer.predicted == label {
            counts.correct[label] += 1;
            self.correct_in_sample += 1;
        }
    }

    fn add_scores(&mut self, answer: &Answer) {
        self.scores.take_if(|scores| scores.len() + answer.log_probabilities.len() > self.most_scores);
        let Some(scores) = &mut self.scores else { return };
        for (class, &own) in answer.log_probabilities.iter().enumerate() {
            // The odds of one of two classes rank as its probability does, and never round to a tie at 1.
            let score = if answer.log_probabilities.len() == 2 {
                own - answer.log_probabilities[1 - class]
            } else {
                own
            };
            scores.push(score, class as i64 == answer.label);
        }
    }
}
