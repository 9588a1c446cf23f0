//! The running sums of a validation, kept on the device.

use tch::{Kind, Tensor};

use super::report::{Counts, Report};
use crate::error::{Error, Result};

/// Above this many classes the confusion matrix is not kept: it would take more than 128 MiB.
const LARGEST_CONFUSION: i64 = 4096;
/// Each loss is rounded to a multiple of 2^-20. Sums of those are exact, so they do not depend on
/// how the samples were cut into batches and ranks.
const LOSS_UNITS: f64 = (1 << 20) as f64;

/// A model's answers to one batch.
pub(super) struct Scored {
    /// `[samples * queries, classes]`.
    pub logits: Tensor,
    /// `[samples, queries]`. Outside episodes a sample is one query.
    pub labels: Tensor,
    /// `[samples * queries]`.
    pub ids: Tensor,
}

pub(super) struct Tally {
    classes: i64,
    samples: u64,
    queries: u64,
    /// For each class or rank: labels, correct answers, predictions, and labels that came at that rank.
    counts: [Tensor; 4],
    confusion: Option<Tensor>,
    loss: Tensor,
    /// The sum over samples of the square of their correct answers.
    squares: Tensor,
    not_a_number: Tensor,
    largest_label: Tensor,
    /// The ids, labels, predictions and probabilities of each batch.
    predictions: Option<Vec<[Tensor; 4]>>,
}

impl Tally {
    pub(super) fn new(first: &Scored, known_classes: Option<usize>, predictions: bool) -> Result<Self> {
        let (classes, device) = (first.logits.size2()?.1, first.labels.device());
        if let Some(known) = known_classes.filter(|&known| known as i64 > classes) {
            return Err(Error::model(format!(
                "the model scores {classes} classes, but the data has {known}"
            )));
        }
        let zeros = |shape: &[i64]| Tensor::f_zeros(shape, (Kind::Int64, device));
        Ok(Self {
            classes,
            samples: 0,
            queries: first.labels.size2()?.1 as u64,
            counts: [zeros(&[classes])?, zeros(&[classes])?, zeros(&[classes])?, zeros(&[classes])?],
            confusion: (classes <= LARGEST_CONFUSION).then(|| zeros(&[classes * classes])).transpose()?,
            loss: zeros(&[])?.f_to_kind(Kind::Double)?,
            squares: zeros(&[])?,
            not_a_number: zeros(&[])?,
            largest_label: zeros(&[])?,
            predictions: predictions.then(Vec::new),
        })
    }

    pub(super) fn add(&mut self, scored: &Scored) -> Result<()> {
        let (classes, device) = (scored.logits.size2()?.1, self.loss.device());
        if classes != self.classes {
            return Err(Error::model(format!(
                "the model scored {} classes in one batch and {classes} in another",
                self.classes
            )));
        }
        let (logits, labels) =
            (scored.logits.f_to_device(device)?.f_to_kind(Kind::Float)?, scored.labels.f_reshape([-1])?);
        // An index out of range would poison the CUDA context, so it is reported at the end.
        self.largest_label = self.largest_label.f_maximum(&labels.f_max()?)?;
        let (truth, labelled) = (labels.f_clamp(0, classes - 1)?, labels.f_ge(0)?.f_to_kind(Kind::Int64)?);
        let invalid = logits.f_isnan()?.f_any_dim(1, false)?;
        let counted = labelled.f_masked_fill(&invalid, 0)?;
        let (predicted, column) = (logits.f_argmax(1, false)?, truth.f_unsqueeze(1)?);
        let correct = predicted.f_eq_tensor(&truth)?.f_mul(&counted)?;

        // A tie goes to the lower class, as in `argmax`.
        let own = logits.f_gather(1, &column, false)?;
        let earlier = Tensor::f_arange(classes, (Kind::Int64, device))?.f_lt_tensor(&column)?;
        let ahead =
            logits.f_gt_tensor(&own)?.f_logical_or(&logits.f_eq_tensor(&own)?.f_logical_and(&earlier)?)?;
        let rank = ahead.f_sum_dim_intlist(1, false, Kind::Int64)?;

        let additions = [
            (&truth, &labelled),
            (&truth, &correct),
            (&predicted, &predicted.f_ones_like()?),
            (&rank, &counted),
        ];
        for (counts, (index, amount)) in self.counts.iter_mut().zip(additions) {
            drop(counts.f_index_add_(0, index, amount)?);
        }
        if let Some(confusion) = &mut self.confusion {
            drop(confusion.f_index_add_(0, &truth.f_mul_scalar(classes)?.f_add(&predicted)?, &counted)?);
        }
        let log_probabilities = logits.f_log_softmax(1, Kind::Float)?;
        let loss = log_probabilities
            .f_gather(1, &column, false)?
            .f_view([-1])?
            .f_masked_fill(&labels.f_lt(0)?, 0)?;
        self.loss = self.loss.f_sub(
            &loss.f_to_kind(Kind::Double)?.f_mul_scalar(LOSS_UNITS)?.f_round()?.f_sum(Kind::Double)?,
        )?;
        let per_sample =
            correct.f_view([-1, self.queries as i64])?.f_sum_dim_intlist(1, false, Kind::Int64)?;
        self.squares = self.squares.f_add(&per_sample.f_square()?.f_sum(Kind::Int64)?)?;
        self.not_a_number = self.not_a_number.f_add(&invalid.f_sum(Kind::Int64)?)?;
        self.samples += scored.labels.size2()?.0 as u64;
        if let Some(predictions) = &mut self.predictions {
            predictions.push([
                scored.ids.shallow_clone(),
                labels,
                predicted,
                log_probabilities.f_amax(1, false)?.f_exp()?,
            ]);
        }
        Ok(())
    }

    pub(super) fn into_report(self) -> Result<Report> {
        let largest = self.largest_label.f_int64_value(&[])?;
        if largest >= self.classes {
            let label = if largest == i64::MAX {
                "that is negative or not whole".into()
            } else {
                largest.to_string()
            };
            return Err(Error::model(format!(
                "the model scores {} classes, but the data has a label {label}",
                self.classes
            )));
        }
        let not_a_number = self.not_a_number.f_int64_value(&[])?;
        if not_a_number > 0 {
            crate::error::warning!(
                "the model's output holds NaN for {not_a_number} samples, which count as wrong"
            );
        }
        let read = |counts: &Tensor| -> Result<Vec<u64>> {
            Ok(Vec::<i64>::try_from(counts)?.into_iter().map(|n| n as u64).collect())
        };
        let [labels, correct, predicted, ranks] = self.counts.each_ref().map(read);
        let cells = self.confusion.as_ref().map(read).transpose()?;
        Ok(Report(Counts {
            samples: self.samples,
            queries: self.queries,
            labels: labels?,
            correct: correct?,
            predicted: predicted?,
            ranks: ranks?,
            confusion: cells.map(|cells| cells.into_iter().enumerate().filter(|cell| cell.1 > 0).collect()),
            loss_bits: (self.loss.f_double_value(&[])? / LOSS_UNITS).to_bits(),
            squares: self.squares.f_int64_value(&[])? as u64,
            predictions: self.predictions.as_deref().map(read_predictions).transpose()?,
            ..Counts::default()
        })
        .sorted())
    }
}

fn read_predictions(batches: &[[Tensor; 4]]) -> Result<Vec<(i64, i64, i64, f32)>> {
    let joined =
        |column: usize| Tensor::f_cat(&batches.iter().map(|batch| &batch[column]).collect::<Vec<_>>(), 0);
    let [ids, labels, classes] = [0, 1, 2].map(|column| Vec::<i64>::try_from(joined(column)?));
    let rows = ids?
        .into_iter()
        .zip(labels?)
        .zip(classes?)
        .zip(Vec::<f32>::try_from(joined(3)?.f_nan_to_num(0.0, 0.0, 0.0)?)?);
    Ok(rows.map(|(((id, label), class), probability)| (id, label, class, probability)).collect())
}
