//! Whole numbers that are summed on the device, for the tasks other than classification.

use serde::{Deserialize, Serialize};
use tch::{Device, Tensor};

use super::checks::FirstOutput;
use super::collector::Collector;
use super::outcome::{Mergeable, Outcome, joined};
use super::outputs;
use super::prediction_table::{NO_PREDICTIONS, PredictionTable};
use super::ranking::Scores;
use super::scored::Scored;
use super::validation::{Lend, Validation};
use crate::cure::{Setting, message};

use crate::error::{Error, Result, require};
use crate::loader::Loader;

/// What tells one task from another.
pub(super) struct Task<'a> {
    /// From a batch to its i64 sums, of any shape.
    pub sums: &'a dyn Fn(&Scored) -> Result<Tensor>,
    /// Whether each output stands for a yes or a no, and so may have been through a sigmoid.
    pub are_yes_or_no: fn(&FirstOutput) -> bool,
    /// Whether it ranks samples by `[n, classes]` outputs, against labels of 0 and 1.
    pub ranks: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    /// The model's classes or values.
    pub width: usize,
    pub sums: Vec<u64>,

    /// Each sample's id, and the bits of its outputs and then its labels.
    rows: Option<Vec<(i64, Vec<u32>)>>,
}

struct Running {
    are_sigmoids: bool,
    sums: Option<Tensor>,
    collector: Collector,
    outcome: Outcome<Totals>,
}

impl Validation {
    pub(super) fn total<B>(
        &self,
        loader: &Loader<B>,
        task: Task,
        score: impl FnMut(&B, Lend) -> Result<Scored>,
    ) -> Result<Outcome<Totals>> {
        let start = |first: &Scored, output: &FirstOutput| {
            let are_sigmoids = (task.are_yes_or_no)(output) && outputs::are_sigmoids(output, self.outputs)?;
            let width = first.logits.size()[1] as usize;
            let ranks = task.ranks && self.has_room_for_scores(loader, first);
            require!(
                ranks || !task.ranks || self.max_scores == 0,
                message!(
                    "average precision ranks all scores, which would be {}, over the limit of {}; raise {}",
                    Self::scores_in(loader, first),
                    self.max_scores,
                    Setting::MaxScores
                )
            );
            let counts = Totals { width, sums: Vec::new(), rows: self.keeps_predictions().then(Vec::new) };
            let outcome = Outcome { counts, scores: ranks.then(|| Scores::new(width)), ..Outcome::default() };
            Ok(Running {
                are_sigmoids,
                sums: None,
                collector: Collector::new(first.labels.device())?,
                outcome,
            })
        };
        let add = |running: &mut Running, mut scored: Scored| {
            if running.are_sigmoids {
                scored.logits = outputs::undo_sigmoid(&scored.logits)?;
            }
            running.add(&scored, (task.sums)(&scored)?)
        };
        self.run_epoch(loader, score, start, add, Running::finish)
    }
}

impl Running {
    fn add(&mut self, scored: &Scored, sums: Tensor) -> Result<()> {
        let Self { collector, outcome, .. } = self;
        let before = outcome.counts.width;
        let width = scored.logits.size()[1] as usize;
        if width != before {
            return Err(Error::model(format!(
                "the model scored {before} classes in one batch and {width} in another"
            )));
        }
        self.sums = Some(match self.sums.take() {
            Some(so_far) => so_far.f_add(&sums)?,
            None => sums,
        });
        if outcome.scores.is_none() && outcome.counts.rows.is_none() {
            return Ok(());
        }
        let ids = scored.ids.f_to_device(scored.labels.device())?.f_reshape([-1, 1])?;
        collector.push(ids, Tensor::f_cat(&[&scored.logits, &scored.labels], 1)?, &mut |id, row| {
            outcome.keep(id[0], row)
        })
    }

    fn finish(self) -> Result<Outcome<Totals>> {
        let Self { sums, collector, mut outcome, .. } = self;
        collector.finish(&mut |id, row| outcome.keep(id[0], row))?;
        if let Some(sums) = sums {
            outcome.counts.sums =
                bytemuck::cast_vec(Vec::<i64>::try_from(sums.f_to_device(Device::Cpu)?.f_reshape([-1])?)?);
        }
        Ok(outcome)
    }
}

impl Outcome<Totals> {
    fn keep(&mut self, id: i64, row: &[f32]) {
        if let Some(scores) = &mut self.scores {
            let (outputs, labels) = row.split_at(self.counts.width);
            outputs.iter().zip(labels).for_each(|(&output, &label)| scores.push(output, label >= 0.5));
        }
        if let Some(rows) = &mut self.counts.rows {
            rows.push((id, bytemuck::cast_slice(row).to_vec()));
        }
    }
}

impl Mergeable for Totals {
    fn merge(mut self, part: Self) -> Result<Self> {
        let is_alike = self.width == part.width && self.sums.len() == part.sums.len();
        require!(is_alike, "reports of {} and of {} outputs cannot be merged", self.width, part.width);
        self.sums.iter_mut().zip(part.sums).for_each(|(total, added)| *total += added);
        self.rows = joined(self.rows, part.rows);
        Ok(self)
    }
}

impl Totals {
    /// Each sample's id, its labels, and what `shown` makes of its outputs in columns called `name`.
    pub(super) fn table(&self, name: &str, shown: fn(f32) -> f32) -> Result<PredictionTable<'_>> {
        // Where there was no sample, there is nothing that could have been kept.
        require!(self.rows.is_some() || self.sums.is_empty(), NO_PREDICTIONS);
        let mut header = vec!["id".to_owned()];
        for name in ["label", name] {
            header.extend((0..self.width).map(|column| format!("{name}_{column}")));
        }
        let mut rows: Vec<_> = self.rows.iter().flatten().collect();
        rows.sort();
        let cells = move |(id, bits): &(i64, Vec<u32>)| {
            let (outputs, labels) = bytemuck::cast_slice::<_, f32>(bits).split_at(self.width);
            let values = labels.iter().copied().chain(outputs.iter().copied().map(shown));
            (*id, [id.to_string()].into_iter().chain(values.map(|value| value.to_string())).collect())
        };
        Ok(PredictionTable { header, rows: Box::new(rows.into_iter().map(cells)) })
    }
}
