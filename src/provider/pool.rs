//! From a stream of samples to batches: the pool, costs, and batching by length.

use std::collections::VecDeque;

use super::pass::{Pass, Sample};
use super::repack::repack;
use super::setup::Rules;
use crate::error::Result;
use crate::random::Rng;

impl Rules {
    /// Takes one batch. `next` moves its choice to the front of `samples`.
    fn cut(
        &self,
        samples: &mut VecDeque<Sample>,
        mut next: impl FnMut(&mut VecDeque<Sample>),
    ) -> (Vec<Sample>, bool) {
        let mut batch = Vec::new();
        let mut cost = 0usize;
        while cost < self.batch_size && !samples.is_empty() {
            next(samples);
            cost = cost.saturating_add(samples[0].weight.cost);
            if cost > self.batch_size && !self.overshoot && !batch.is_empty() {
                return (batch, true);
            }
            batch.extend(samples.pop_front());
        }
        (batch, false)
    }
}

pub(super) struct Pool {
    pub pass: Pass,
    rules: Rules,
    rng: Rng,
    samples: VecDeque<Sample>,
    cost: u128,
    drawn_since_repacking: usize,
    /// Whether the first sample did not fit in the last batch, and so opens the next.
    held_over: bool,
    /// The batches of a sorted window that are still to come, last first.
    sorted: Vec<Vec<Sample>>,
    /// A window's short last batch, which joins the next window.
    remainder: Vec<Sample>,
}

impl Pool {
    pub(super) fn new(pass: Pass, rules: Rules, rng: Rng) -> Self {
        Self {
            pass,
            rules,
            rng,
            samples: VecDeque::new(),
            cost: 0,
            drawn_since_repacking: 0,
            held_over: false,
            sorted: Vec::new(),
            remainder: Vec::new(),
        }
    }

    /// The next batch, which is empty at the end of the pass.
    pub(super) fn next(&mut self) -> Result<Vec<Sample>> {
        let Some(window) = self.rules.window else { return self.draw() };
        while self.sorted.is_empty() {
            let mut samples = std::mem::take(&mut self.remainder);
            let mut ended = false;
            for _ in 0..window {
                let batch = self.draw()?;
                ended = batch.is_empty();
                samples.extend(batch);
                if ended {
                    break;
                }
            }
            samples.sort_by_key(|sample| sample.weight.length);
            let mut samples = VecDeque::from(samples);
            while !samples.is_empty() {
                self.sorted.push(self.rules.cut(&mut samples, |_| ()).0);
            }
            if ended && self.sorted.is_empty() {
                break;
            } else if !ended {
                self.remainder =
                    self.sorted.pop_if(|last| cost(last) < self.rules.batch_size).unwrap_or_default();
            }
            if self.rules.shuffle { self.rng.shuffle(&mut self.sorted) } else { self.sorted.reverse() }
        }
        Ok(self.sorted.pop().unwrap_or_default())
    }

    fn draw(&mut self) -> Result<Vec<Sample>> {
        while self.cost < self.rules.threshold as u128
            && let Some(sample) = self.pass.next()?
        {
            self.cost += sample.weight.cost as u128;
            self.samples.push_back(sample);
        }
        let (batch, held_over) = self.rules.cut(&mut self.samples, |samples| {
            if self.rules.shuffle && !std::mem::take(&mut self.held_over) {
                samples.swap(0, self.rng.below(samples.len()));
            }
        });
        self.held_over = held_over;
        self.cost -= batch.iter().map(|sample| sample.weight.cost as u128).sum::<u128>();
        self.drawn_since_repacking += batch.len();
        if self.rules.shuffle
            && self.drawn_since_repacking > self.samples.len() / 4
            && self.pass.frees_its_chunks()
        {
            self.drawn_since_repacking = 0;
            repack(&mut self.samples);
        }
        Ok(batch)
    }
}

pub(super) fn cost(batch: &[Sample]) -> usize {
    batch.iter().fold(0, |sum, sample| sum.saturating_add(sample.weight.cost))
}
