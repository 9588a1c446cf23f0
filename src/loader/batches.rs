//! The consumer's side: hand-over, skip accounting and the position.

use std::time::Instant;

use super::driver::{Message, Ready};
use super::{Lane, Loader, OnError};
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::order::Cursor;
use crate::random::{Purpose, Rng};
use crate::sync::lock;

const MOST_LISTED: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Epoch,
    Endless,
    /// One epoch that leaves the loader's position alone.
    Aside,
}

/// An iterator over batches, from [`Loader::epoch`] or [`Loader::endless`].
///
/// A batch with a bad sample comes as an error, and later batches follow it. An error that ends the
/// pass, such as a failed generator or too many skips, is the last item. Dropping the iterator
/// cancels its work, and waits only for the samples being read at that moment.
#[must_use = "iterators are lazy"]
pub struct Batches<'a, B> {
    loader: &'a Loader<B>,
    lane: Option<Lane>,
    /// Where the current epoch was taken up.
    from: Cursor,
    mode: Mode,
    ended: bool,
    /// The batches that this epoch has given so far, good or not.
    given: usize,
    skipped: usize,
    clock: Instant,
}

impl<'a, B> Batches<'a, B> {
    pub(super) fn new(loader: &'a Loader<B>, from: Cursor, mode: Mode) -> Self {
        Self { loader, lane: None, from, mode, ended: false, given: 0, skipped: 0, clock: Instant::now() }
    }

    /// The samples skipped in the current epoch.
    pub(crate) fn skipped(&self) -> usize {
        self.skipped
    }

    fn advance(&mut self) -> Result<Option<B>> {
        while !self.ended {
            let lane = match &mut self.lane {
                Some(lane) => lane,
                none => none.insert(
                    self.loader
                        .lane(self.from, self.mode == Mode::Endless)
                        .inspect_err(|_| self.ended = true)?,
                ),
            };
            match lane.run.next() {
                Message::Batch(ready) => {
                    if let Some(batch) = self.deliver(ready)? {
                        return Ok(Some(batch));
                    }
                }
                Message::Failed(error) => {
                    self.given += 1;
                    return Err(self.with_cure(error));
                }
                Message::Stopped(error) => return Err(self.stop(error)),
                Message::EpochEnded => self.end_epoch()?,
            }
        }
        Ok(None)
    }

    fn with_cure(&self, error: Error) -> Error {
        if self.loader.engine.settings.on_error == OnError::Fail && error.is_skippable() {
            return error.hint("set on_error(Skip) to go on without it");
        }
        error
    }

    fn deliver(&mut self, ready: Ready) -> Result<Option<B>> {
        let engine = &self.loader.engine;
        for skip in ready.skips {
            self.skipped += 1;
            engine.settings.check_skips(self.skipped, &skip).map_err(|error| self.stop(error))?;
            let mut state = lock(&self.loader.state);
            state.stats.skipped += 1;
            if !state.listed.contains(&skip) {
                warning!("skipped {}", skip.message);
                if state.listed.len() < MOST_LISTED {
                    state.listed.insert(skip.clone());
                    state.stats.skips.push(skip);
                }
            }
        }
        let Some(staged) = ready.staged else { return Ok(None) };
        self.given += 1;
        let mut rng = Rng::keyed(Purpose::Batch, &[engine.settings.seed, ready.key[0], ready.key[1]]);
        let samples = ready.size.samples;
        let batch = (self.loader.assemble)(engine.uploader.hand_over(staged)?, ready.size, &mut rng)?;
        self.move_to(ready.after);
        let mut state = lock(&self.loader.state);
        state.stats.batches += 1;
        state.stats.samples += samples as u64;
        Ok(Some(batch))
    }

    fn end_epoch(&mut self) -> Result<()> {
        if self.mode == Mode::Endless && self.given == 0 && self.from.delivered == 0 {
            return Err(self.stop(Error::data(
                "a whole epoch gave no batch, so endless iteration would never give one",
            )));
        }
        self.from = self.from.next_epoch();
        self.move_to(self.from);
        if self.mode == Mode::Endless {
            (self.given, self.skipped) = (0, 0);
        } else if self.loader.overlap_epochs {
            self.ended = true;
            let parked = self.lane.take().map(|lane| (self.from, lane));
            let displaced = std::mem::replace(&mut lock(&self.loader.state).parked, parked);
            drop(displaced);
        } else {
            self.release();
        }
        Ok(())
    }

    fn move_to(&self, position: Cursor) {
        if self.mode != Mode::Aside {
            lock(&self.loader.state).position = position;
        }
    }

    fn stop(&mut self, error: Error) -> Error {
        self.release();
        error
    }

    fn release(&mut self) {
        self.ended = true;
        if let Some(driver) = self.lane.take().map(Lane::stop) {
            lock(&self.loader.state).idle.push(driver);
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
        let (now, stats) = (Instant::now(), &mut lock(&self.loader.state).stats);
        stats.waited += now - asked;
        stats.elapsed += now - std::mem::replace(&mut self.clock, now);
        item
    }
}

impl<B> std::iter::FusedIterator for Batches<'_, B> {}

impl<B> Drop for Batches<'_, B> {
    fn drop(&mut self) {
        self.release();
    }
}
