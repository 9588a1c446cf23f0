//! Whole numbers that are summed on the device, for the tasks other than classification.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tch::{Device, Tensor};

use super::checks::FirstOutput;
use super::collector::Collector;
use super::details::Row;
use super::origin::{NOT_MERGED, Origin, gather};
use super::outputs;
use super::ranking::Scores;
use super::scored::Scored;
use super::validation::{Lend, Pass, Validation};
use crate::cure::{Setting, message};
use crate::distributed::Group;
use crate::error::{Error, Result, require};
use crate::loader::Loader;
use crate::storage;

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
    pub samples: u64,
    pub skipped: u64,
    pub random: bool,
    /// The model's classes or values.
    pub width: usize,
    pub sums: Vec<u64>,
    pub scores: Option<Scores>,
    /// Each sample's id, and the bits of its outputs and then its labels.
    rows: Option<Vec<(i64, Vec<u32>)>>,
    #[serde(skip)]
    origin: Option<Origin>,
}

struct Running {
    are_sigmoids: bool,
    sums: Option<Tensor>,
    collector: Collector,
    totals: Totals,
}

impl Validation {
    pub(super) fn total<B>(
        &self,
        loader: &Loader<B>,
        task: Task,
        score: impl FnMut(&B, Lend) -> Result<Scored>,
    ) -> Result<Totals> {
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
            let totals = Totals {
                width,
                scores: ranks.then(|| Scores::new(width)),
                rows: self.keeps_predictions().then(Vec::new),
                ..Totals::default()
            };
            Ok(Running {
                are_sigmoids,
                sums: None,
                collector: Collector::new(first.labels.device())?,
                totals,
            })
        };
        let add = |running: &mut Running, Scored { logits, labels, ids }: &Scored| {
            let logits =
                if running.are_sigmoids { outputs::undo_sigmoid(logits)? } else { logits.shallow_clone() };
            let scored = Scored { logits, labels: labels.shallow_clone(), ids: ids.shallow_clone() };
            running.add(&scored, (task.sums)(&scored)?)
        };
        let Pass { tally, skipped, random } = self.pass(loader, score, start, add)?;
        let totals = tally.map(Running::finish).transpose()?.unwrap_or_default();
        Ok(Totals { skipped, random, origin: Some(Origin::of(loader, self.model)), ..totals })
    }
}

impl Running {
    fn add(&mut self, scored: &Scored, sums: Tensor) -> Result<()> {
        let Self { collector, totals, .. } = self;
        let size = scored.logits.size();
        if size[1] as usize != totals.width {
            return Err(Error::model(format!(
                "the model scored {} classes in one batch and {} in another",
                totals.width, size[1]
            )));
        }
        totals.samples += size[0] as u64;
        self.sums = Some(match self.sums.take() {
            Some(so_far) => so_far.f_add(&sums)?,
            None => sums,
        });
        if totals.scores.is_none() && totals.rows.is_none() {
            return Ok(());
        }
        let ids = scored.ids.f_to_device(scored.labels.device())?.f_reshape([-1, 1])?;
        collector.push(ids, Tensor::f_cat(&[&scored.logits, &scored.labels], 1)?, &mut |id, row| {
            totals.keep(id[0], row)
        })
    }

    fn finish(self) -> Result<Totals> {
        let Self { sums, collector, mut totals, .. } = self;
        collector.finish(&mut |id, row| totals.keep(id[0], row))?;
        if let Some(sums) = sums {
            totals.sums =
                bytemuck::cast_vec(Vec::<i64>::try_from(sums.f_to_device(Device::Cpu)?.f_reshape([-1])?)?);
        }
        Ok(totals)
    }
}

impl Totals {
    fn keep(&mut self, id: i64, row: &[f32]) {
        if let Some(scores) = &mut self.scores {
            let (outputs, labels) = row.split_at(self.width);
            outputs.iter().zip(labels).for_each(|(&output, &label)| scores.push(output, label >= 0.5));
        }
        if let Some(rows) = &mut self.rows {
            rows.push((id, bytemuck::cast_slice(row).to_vec()));
        }
    }

    pub(super) fn merge(self, other: Self) -> Result<Self> {
        let (mut sum, part) = if self.samples == 0 { (other, self) } else { (self, other) };
        sum.skipped += part.skipped;
        sum.origin = None;
        if part.samples == 0 {
            return Ok(sum);
        }
        require!(
            sum.width == part.width && sum.sums.len() == part.sums.len(),
            "reports of {} and of {} outputs cannot be merged",
            sum.width,
            part.width
        );
        sum.sums.iter_mut().zip(part.sums).for_each(|(total, added)| *total += added);
        sum.samples += part.samples;
        sum.random |= part.random;
        sum.scores = Scores::merge(sum.scores, part.scores);
        sum.rows = sum.rows.zip(part.rows).map(|(first, second)| first.into_iter().chain(second).collect());
        Ok(sum)
    }

    pub(super) fn merge_across(mut self, group: &mut Group) -> Result<Self> {
        let origin = self.origin.take();
        let merge = |parts: Vec<Self>| parts.into_iter().try_fold(Self::default(), Self::merge);
        gather(self, origin, group).and_then(merge).map_err(|e| e.context(NOT_MERGED))
    }

    /// Writes each sample's id, its labels, and what `shown` makes of its outputs in columns called `name`.
    pub(super) fn save_rows(&self, path: &Path, name: &str, shown: fn(f32) -> f32) -> Result<()> {
        let (header, mut rows) = self.table(name, shown)?;
        storage::write(path, |out| {
            writeln!(out, "{}", header.join(","))?;
            rows.try_for_each(|(_, cells)| writeln!(out, "{}", cells.join(",")))
        })
    }

    /// The header, and each sample's id and cells.
    pub(super) fn table(
        &self,
        name: &str,
        shown: fn(f32) -> f32,
    ) -> Result<(Vec<String>, impl Iterator<Item = Row>)> {
        require!(
            self.rows.is_some() || self.samples == 0,
            "no predictions were kept; set Validation::predictions(true)"
        );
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
        Ok((header, rows.into_iter().map(cells)))
    }
}

/// The methods that every report around [`Totals`] has. A trait would have to be imported.
macro_rules! report_methods {
    ($report:ident) => {
        impl $report {
            /// The samples scored.
            pub fn samples(&self) -> u64 {
                self.0.samples
            }

            /// The samples that the loader skipped.
            pub fn skipped(&self) -> u64 {
                self.0.skipped
            }

            /// Whether the model gave two different outputs for the same batch.
            pub fn is_random(&self) -> bool {
                self.0.random
            }

            /// As [`Report::merge`](crate::eval::Report::merge).
            pub fn merge(self, other: Self) -> $crate::Result<Self> {
                self.0.merge(other.0).map(Self)
            }

            /// As [`Report::merge_across`](crate::eval::Report::merge_across).
            pub fn merge_across(self, group: &mut $crate::distributed::Group) -> $crate::Result<Self> {
                self.0.merge_across(group).map(Self)
            }
        }

        impl std::fmt::Debug for $report {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({})", stringify!($report), self.to_json())
            }
        }
    };
}
pub(super) use report_methods;
