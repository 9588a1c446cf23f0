//! The consumer's side: hand-over, skip accounting and the position.

use std::time::Instant;

use super::handle::Loader;
use super::run::{Delivery, Finished, Run, start_tensor_thread};
use super::settings::OnError;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::order::Cursor;
use crate::random::{Purpose, Rng};
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Epoch,
    Endless,
    /// One epoch that leaves the loader's position alone.
    Aside,
}

/// An iterator over batches, from [`epoch`](crate::Loader::epoch) or [`endless`](crate::Loader::endless).
///
/// A batch with a bad sample comes as an error, and later batches follow it. An error that ends the
/// pass, such as a failed generator or too many skips, is the last item. Dropping the iterator
/// cancels its work, and waits only for the samples being read at that moment.
///
/// See the [example of `LoaderBuilder`](crate::LoaderBuilder).
#[must_use = "iterators are lazy"]
pub struct Batches<'a, B> {
    loader: &'a Loader<B>,
    run: Option<Run>,
    /// Where the current epoch was taken up.
    from: Cursor,
    mode: Mode,
    ended: bool,
    /// The batches that this epoch has given so far, good or not.
    given: usize,
    skipped: usize,
    clock: Instant,
}

impl<B> Loader<B> {
    /// The batches of one epoch. The same number gives the same batches, whatever came before,
    /// except that after [`resume`](Self::resume) the saved epoch starts where it was left, once.
    pub fn epoch(&self, epoch: u64) -> Batches<'_, B> {
        let restored = lock(&self.ledger).restored.take_if(|cursor| cursor.epoch == epoch);
        let mut batches = self.batches(restored.unwrap_or(Cursor::start(epoch)), Mode::Epoch);
        batches.ended = lock(&self.ledger).spent_epoch.take() == Some(epoch);
        batches
    }

    /// The batches from the current [`position`](Self::position) on, one epoch after another.
    pub fn endless(&self) -> Batches<'_, B> {
        let mut ledger = lock(&self.ledger);
        let restored = ledger.restored.take();
        self.batches(restored.unwrap_or(ledger.position.clone()), Mode::Endless)
    }

    /// All of epoch 0, whatever was resumed, and with no effect on the position.
    pub(crate) fn whole_epoch(&self) -> Batches<'_, B> {
        self.batches(Cursor::default(), Mode::Aside)
    }

    fn batches(&self, from: Cursor, mode: Mode) -> Batches<'_, B> {
        let clock = Instant::now();
        Batches { loader: self, run: None, from, mode, ended: false, given: 0, skipped: 0, clock }
    }
}

impl<B> Batches<'_, B> {
    /// The samples skipped in the current epoch.
    pub(crate) fn skipped(&self) -> usize {
        self.skipped
    }

    fn advance(&mut self) -> Result<Option<B>> {
        while !self.ended {
            let run = match self.run.take() {
                Some(run) => run,
                None => self.start_run().map_err(|error| self.stop(error))?,
            };
            match self.run.insert(run).next() {
                Delivery::Batch(finished) => {
                    if let Some(batch) = self.deliver(finished)? {
                        return Ok(Some(batch));
                    }
                }
                Delivery::Failed { error, is_every_sample } => {
                    self.given += 1;
                    return Err(self.with_cure(error, is_every_sample));
                }
                Delivery::Stopped(error) => return Err(self.stop(error)),
                Delivery::EpochEnded => self.end_epoch()?,
            }
        }
        Ok(None)
    }

    /// Takes over the parked run if it is at the right place, or starts a new one.
    fn start_run(&self) -> Result<Run> {
        let parked = lock(&self.loader.ledger).parked.take();
        let idle = match parked {
            Some((cursor, run)) if cursor == self.from => return Ok(run),
            Some((_, run)) => run.stop(),
            None => lock(&self.loader.ledger).idle.pop(),
        };
        let thread = idle.map_or_else(start_tensor_thread, Ok)?;
        let is_endless = self.mode == Mode::Endless || self.loader.settings().overlap_epochs;
        Ok(Run::start(thread, self.loader.engine.clone(), self.from.clone(), is_endless))
    }

    /// Skipping is advised only where nothing better is known, and some of the data is readable.
    fn with_cure(&self, error: Error, is_every_sample: bool) -> Error {
        if self.loader.settings().on_error != OnError::Fail || !error.is_skippable() || error.has_hint() {
            return error;
        }
        if is_every_sample && lock(&self.loader.ledger).stats.samples == 0 {
            return error.hint("no sample of its batch could be read");
        }
        error.hint(message!("{} to go on without it", Setting::SkipErrors.set()))
    }

    fn deliver(&mut self, finished: Finished) -> Result<Option<B>> {
        let engine = &self.loader.engine;
        for skip in finished.skips {
            self.skipped += 1;
            engine.settings.check_skips(self.skipped, &skip).map_err(|error| self.stop(error))?;
            lock(&self.loader.ledger).add_skip(skip);
        }
        let Some(staged) = finished.staged else { return Ok(None) };
        self.given += 1;
        let mut rng = Rng::keyed(Purpose::Batch, &[engine.settings.seed, finished.key[0], finished.key[1]]);
        let samples = finished.size.samples;
        let tensors = engine.uploader.hand_over(staged)?;
        let batch = (self.loader.assemble)(tensors, finished.size, &mut rng)?;
        self.move_to(finished.after);
        let mut ledger = lock(&self.loader.ledger);
        ledger.stats.batches += 1;
        ledger.stats.samples += samples as u64;
        Ok(Some(batch))
    }

    fn end_epoch(&mut self) -> Result<()> {
        if self.mode == Mode::Endless && self.given == 0 && self.from.delivered == 0 {
            return Err(self.stop(Error::data(
                "a whole epoch gave no batch, so endless iteration would never give one",
            )));
        }
        self.from = self.from.next_epoch();
        self.move_to(self.from.clone());
        if self.mode == Mode::Endless {
            self.given = 0;
            self.skipped = 0;
        } else if self.loader.settings().overlap_epochs {
            self.ended = true;
            let parked = self.run.take().map(|run| (self.from.clone(), run));
            let displaced = std::mem::replace(&mut lock(&self.loader.ledger).parked, parked);
            drop(displaced);
        } else {
            self.release();
        }
        Ok(())
    }

    fn move_to(&self, position: Cursor) {
        if self.mode != Mode::Aside {
            let mut ledger = lock(&self.loader.ledger);
            ledger.is_ending_epoch = self.mode == Mode::Epoch && position.epoch != self.from.epoch;
            ledger.position = position;
        }
    }

    fn stop(&mut self, error: Error) -> Error {
        self.release();
        error
    }

    fn release(&mut self) {
        self.ended = true;
        if let Some(thread) = self.run.take().and_then(Run::stop) {
            lock(&self.loader.ledger).idle.push(thread);
        }
    }
}

impl<B> Iterator for Batches<'_, B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        if self.ended {
            return None;
        }
        let asked = Instant::now();
        let item = self.advance().transpose();
        let now = Instant::now();
        let stats = &mut lock(&self.loader.ledger).stats;
        stats.waited += now - asked;
        stats.elapsed += now - std::mem::replace(&mut self.clock, now);
        item
    }
}

impl<B> std::iter::FusedIterator for Batches<'_, B> {}

impl<B> Drop for Batches<'_, B> {
    fn drop(&mut self) {
        if self.mode == Mode::Epoch {
            lock(&self.loader.ledger).is_ending_epoch = false;
        }
        self.release();
    }
}
