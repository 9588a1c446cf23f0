//! Reads one file ahead on the workers. No worker ever waits: one that has no room ends its task.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::chunk::{Builder, Chunk, Opener, Parsed, Pieces};
use super::column::Spec;
use crate::error::{Error, catch_panic};
use crate::loader::{Cancel, OnError, Settings};
use crate::sync::lock;

pub(super) struct Lane(Arc<Shared>);

struct Shared {
    path: PathBuf,
    open: Opener,
    specs: Arc<[Spec]>,
    skip: bool,
    depth: usize,
    cancel: Cancel,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The open file, when no task has it.
    file: Option<Box<dyn Pieces>>,
    reading: bool,
    ended: bool,
    /// The chunks from number `taken` on. `None` is still being made.
    chunks: VecDeque<Option<Parsed>>,
    taken: usize,
}

fn failed(error: Error) -> Parsed {
    Parsed { chunk: Chunk::default(), failure: Some(error) }
}

impl Shared {
    /// The task that reads the next chunk, if one can start now.
    fn task(self: &Arc<Self>, state: &mut State) -> Option<impl FnOnce() + Send + use<>> {
        if state.reading || state.ended || state.chunks.len() >= self.depth || self.cancel.is_set() {
            return None;
        }
        state.reading = true;
        state.chunks.push_back(None);
        let (shared, file, number) = (self.clone(), state.file.take(), state.taken + state.chunks.len() - 1);
        Some(move || shared.read(file, number))
    }

    fn read(self: Arc<Self>, file: Option<Box<dyn Pieces>>, number: usize) {
        let read = catch_panic(|| {
            let mut file = file.map_or_else(|| (self.open)(&self.path), Ok)?;
            let (piece, more) = file.next(Builder::new(self.specs.clone(), self.skip), &self.cancel);
            Ok((piece, more.then_some(file)))
        });
        let (piece, file) = read.map_or_else(|error| (Err(error), None), |(piece, file)| (Ok(piece), file));
        {
            let mut state = lock(&self.state);
            (state.reading, state.ended, state.file) = (false, state.ended || file.is_none(), file);
            self.task(&mut state).into_iter().for_each(rayon::spawn_fifo);
        }
        let parsed = catch_panic(|| Ok(piece?())).unwrap_or_else(failed);
        let mut state = lock(&self.state);
        let place = number - state.taken;
        state.chunks[place] = Some(parsed);
        self.changed.notify_all();
    }

    fn wait_while(&self, busy: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(lock(&self.state), busy).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lane {
    /// Starts reading, up to `depth` chunks ahead.
    pub(super) fn start(
        path: PathBuf,
        open: Opener,
        specs: Arc<[Spec]>,
        depth: usize,
        settings: &Settings,
        cancel: Cancel,
    ) -> Self {
        let (skip, state, changed) = (settings.on_error == OnError::Skip, Mutex::default(), Condvar::new());
        let lane = Self(Arc::new(Shared { path, open, specs, skip, depth, cancel, state, changed }));
        lane.refill(&mut lock(&lane.0.state), settings);
        lane
    }

    fn refill(&self, state: &mut State, settings: &Settings) {
        if let Some(task) = self.0.task(state) {
            settings.workers.pool().spawn_fifo(task);
        }
    }

    /// Waits for the next chunk. `None` is the end of the file.
    pub(super) fn next(&self, settings: &Settings) -> Option<Parsed> {
        let mut state = self.0.wait_while(|state| matches!(state.chunks.front(), Some(None)));
        let Some(parsed) = state.chunks.pop_front() else {
            // A cancelled file must not look complete, or the pass would be cached.
            return (!state.ended).then(|| failed(Error::data("the pass was cancelled")));
        };
        state.taken += 1;
        self.refill(&mut state, settings);
        parsed
    }
}

impl Drop for Lane {
    /// Returns once the generator is no longer running, and closes its file.
    fn drop(&mut self) {
        lock(&self.0.state).ended = true;
        let file = self.0.wait_while(|state| state.chunks.iter().any(Option::is_none)).file.take();
        drop(file);
    }
}
