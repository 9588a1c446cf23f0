//! A batch while the workers write it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tch::Tensor;

use super::driver::{Engine, Event};
use super::source::{Cancel, Job, Plan};
use super::stats::Skip;
use crate::device::Buffer;
use crate::error::{Error, Result, catch_panic};
use crate::sync::lock;

pub(super) struct Filling {
    pub plan: Plan,
    buffers: Vec<Buffer>,
    next_job: AtomicUsize,
    running: AtomicUsize,
    notes: Mutex<Vec<Note>>,
}

/// What a job has to say when it did not simply succeed.
struct Note {
    job: usize,
    error: Option<Error>,
    skips: Vec<Skip>,
    dropped: bool,
}

pub(super) struct Filled {
    pub tensors: Vec<Tensor>,
    pub dropped: usize,
    pub skips: Vec<Skip>,
}

impl Filling {
    /// Starts a few tasks that claim jobs one at a time. A task with none left to claim ends, and
    /// its worker goes on to the next batch, so one slow file holds up only one worker.
    pub(super) fn start(
        plan: Plan,
        engine: &Engine,
        cancel: &Cancel,
        events: &Sender<Event>,
    ) -> Result<Arc<Self>> {
        let take = |field: &super::Field| engine.buffers.take(&field.batch_shape(plan.rows), field.kind);
        let buffers = plan.fields.iter().map(take).collect::<Result<_>>()?;
        let tasks = engine.settings.workers.count().min(plan.rows * plan.parts);
        let filling = Arc::new(Self {
            plan,
            buffers,
            next_job: 0.into(),
            running: tasks.into(),
            notes: Mutex::default(),
        });
        for _ in 0..tasks {
            let (filling, cancel, events, clock) =
                (filling.clone(), cancel.clone(), events.clone(), engine.clock.clone());
            engine.settings.workers.pool().spawn_fifo(move || {
                let started = Instant::now();
                filling.work(&cancel);
                clock.fill.add_since(started);
                if filling.running.fetch_sub(1, Ordering::AcqRel) == 1 {
                    drop(filling);
                    // The driver may have seen the count already and left.
                    let _ = events.send(Event::Wake);
                }
            });
        }
        Ok(filling)
    }

    fn work(&self, cancel: &Cancel) {
        while !cancel.is_set() {
            let index = self.next_job.fetch_add(1, Ordering::Relaxed);
            if index >= self.plan.rows * self.plan.parts {
                return;
            }
            // SAFETY: the counter gives each index once, and the driver waits for `is_done`.
            let mut job = unsafe { Job::new(&self.plan, &self.buffers, index) };
            let error = catch_panic(|| (self.plan.fill)(&mut job)).err();
            if error.is_some() || !job.skips.is_empty() {
                lock(&self.notes).push(Note { job: index, error, skips: job.skips, dropped: job.dropped });
            }
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.running.load(Ordering::Acquire) == 0
    }

    /// The host tensors without their dropped rows, or the error of the first job that had one,
    /// which does not depend on timing.
    pub(super) fn collect(&self) -> Result<Filled> {
        assert!(self.is_done() && self.next_job.load(Ordering::Relaxed) >= self.plan.rows * self.plan.parts);
        let mut notes = std::mem::take(&mut *lock(&self.notes));
        notes.sort_by_key(|note| note.job);
        let (mut skips, mut dropped) = (self.plan.skips.clone(), Vec::new());
        for note in notes {
            if let Some(error) = note.error {
                return Err(error);
            }
            let row = note.job / self.plan.parts;
            if dropped.last() != Some(&row) {
                skips.extend(note.skips);
                dropped.extend(note.dropped.then_some(row));
            }
        }
        let tensors =
            (0..self.buffers.len()).map(|field| self.without(field, &dropped)).collect::<Result<_>>()?;
        Ok(Filled { tensors, dropped: dropped.len(), skips })
    }

    /// Closes the gaps in place, so that the memory stays pinned and contiguous.
    fn without(&self, field: usize, dropped: &[usize]) -> Result<Tensor> {
        let (buffer, field, rows) = (&self.buffers[field], &self.plan.fields[field], self.plan.rows);
        if dropped.is_empty() {
            return Ok(buffer.tensor());
        }
        let cells = field.steps.unwrap_or(1) * rows;
        let len = buffer.len() / cells;
        // SAFETY: every job has run, so all cells are prepared and no longer borrowed.
        let bytes = unsafe { buffer.slice(0, buffer.len()) };
        let kept = (0..cells).filter(|cell| dropped.binary_search(&(cell % rows)).is_err());
        for (to, from) in kept.enumerate() {
            bytes.copy_within(from * len..(from + 1) * len, to * len);
        }
        let shape = field.batch_shape(rows - dropped.len());
        Ok(buffer.tensor().f_view([-1])?.f_narrow(0, 0, shape.iter().product())?.f_view(&shape[..])?)
    }
}
