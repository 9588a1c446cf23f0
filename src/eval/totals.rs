//! Whole numbers that are summed on the device, for the tasks other than classification.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::batches::{Lend, Scored};
use super::collector::Tally;
use super::outcome::{Mergeable, NO_PREDICTIONS, Outcome, add_names, joined};
use super::outputs::{self, FirstOutput};
use super::ranking::Scores;
use super::validation::Validation;
use crate::cure::{Setting, message};
use crate::error::{Result, require};
use crate::loader::{Loader, Reader};
use crate::packer::on_host;
use crate::table::NewTable;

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

struct Running<'a> {
    task: Task<'a>,
    are_sigmoids: bool,
    sums: Option<Tensor>,
    counts: Totals,
    scores: Option<Scores>,
}

impl Validation {
    pub(super) fn total<B>(
        &self,
        loader: &Loader<B>,
        task: Task,
        score: impl FnMut(&B, Lend) -> anyhow::Result<Scored>,
    ) -> Result<Outcome<Totals>> {
        let start = |first: &Scored, output: &FirstOutput| {
            let are_sigmoids = (task.are_yes_or_no)(output) && outputs::are_sigmoids(output, self.outputs)?;
            let width = first.logits.size()[1] as usize;
            let all_scores = Self::scores_in(loader, first);
            let ranks = task.ranks && all_scores <= self.max_scores;
            require!(
                ranks || !task.ranks || self.max_scores == 0,
                message!(
                    "average precision ranks all scores, which would be {all_scores}, over the limit of {}; raise {}",
                    self.max_scores,
                    Setting::MaxScores
                )
            );
            let counts = Totals { width, sums: Vec::new(), rows: self.keeps_predictions().then(Vec::new) };
            Ok(Running { task, are_sigmoids, sums: None, counts, scores: ranks.then(|| Scores::new(width)) })
        };
        self.run_epoch(loader, score, start)
    }
}

impl Tally for Running<'_> {
    type Counts = Totals;

    fn reduce(&mut self, mut scored: Scored) -> Result<Option<(Tensor, Tensor)>> {
        if self.are_sigmoids {
            scored.logits = outputs::undo_sigmoid(&scored.logits)?;
        }
        let sums = (self.task.sums)(&scored)?;
        self.sums = Some(match self.sums.take() {
            Some(so_far) => so_far.f_add(&sums)?,
            None => sums,
        });
        if self.scores.is_none() && self.counts.rows.is_none() {
            return Ok(None);
        }
        let ids = scored.ids.f_to_device(scored.labels.device())?.f_reshape([-1, 1])?;
        Ok(Some((ids, Tensor::f_cat(&[&scored.logits, &scored.labels], 1)?)))
    }

    fn count(&mut self, id: &[i64], row: &[f32]) {
        if let Some(scores) = &mut self.scores {
            let (outputs, labels) = row.split_at(self.counts.width);
            outputs.iter().zip(labels).for_each(|(&output, &label)| scores.push(output, label >= 0.5));
        }
        if let Some(rows) = &mut self.counts.rows {
            rows.push((id[0], bytemuck::cast_slice(row).to_vec()));
        }
    }

    fn finish(mut self) -> Result<Outcome<Totals>> {
        if let Some(sums) = &self.sums {
            self.counts.sums = bytemuck::cast_vec(on_host::<i64>(sums)?);
        }
        Ok(Outcome { counts: self.counts, scores: self.scores, ..Outcome::default() })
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
    /// Writes each sample's id, its labels, and what `shown` makes of its outputs in columns called `name`. With a
    /// `reader`, the sample's name follows its id.
    pub(super) fn save(
        &self,
        path: &Path,
        reader: Option<&dyn Reader>,
        name: &str,
        shown: fn(f32) -> f32,
    ) -> Result<()> {
        // Where there was no sample, there is nothing that could have been kept.
        require!(self.rows.is_some() || self.sums.is_empty(), NO_PREDICTIONS);
        let mut rows: Vec<_> = self.rows.iter().flatten().collect();
        rows.sort();
        let mut table = NewTable::new(rows.iter());
        table.add("id", |(id, _)| id);
        add_names(&mut table, reader, |(id, _)| *id);
        for column in 0..self.width {
            table.add(format!("label_{column}"), move |(_, bits)| f32::from_bits(bits[self.width + column]));
        }
        for column in 0..self.width {
            table.add(format!("{name}_{column}"), move |(_, bits)| shown(f32::from_bits(bits[column])));
        }
        table.save(path)
    }
}
