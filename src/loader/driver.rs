//! The loader's tensor thread. It plans batches as far ahead as allowed, and finishes them in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::filling::Filling;
use super::source::{Cancel, Pass, Settings, Size, Source, batch_bytes};
use super::stats::{Clock, Skip};
use crate::device::{Buffers, Staged, Uploader};
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::order::Cursor;

/// All of a loader that does not depend on its batch type.
pub(super) struct Engine {
    pub source: Arc<dyn Source>,
    pub settings: Settings,
    pub buffers: Buffers,
    pub uploader: Uploader,
    pub clock: Arc<Clock>,
    pub prefetch: Option<usize>,
    pub prefetch_bytes: usize,
}

pub(super) enum Event {
    /// A batch is filled, or the run is cancelled.
    Wake,
    /// The consumer took a message, which makes room for another.
    Taken,
}

pub(super) enum Message {
    Batch(Ready),
    /// One batch failed. Later ones still come.
    Failed(Error),
    /// The pass failed, and nothing more comes.
    Stopped(Error),
    EpochEnded,
}

pub(super) struct Ready {
    /// `None` when every sample was skipped.
    pub staged: Option<Staged>,
    pub size: Size,
    pub skips: Vec<Skip>,
    pub key: [u64; 2],
    pub after: Cursor,
}

/// A thread that outlives its runs, because libtorch starts an OpenMP team for each new thread.
pub(super) struct Driver {
    tasks: Option<Sender<Task>>,
    thread: Option<JoinHandle<()>>,
}

/// The consumer's end of a stream of batches.
pub(super) struct Run {
    messages: Receiver<Message>,
    events: Sender<Event>,
    cancel: Cancel,
}

impl Driver {
    pub(super) fn new() -> Result<Self> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let thread = thread::Builder::new()
            .name("tch-feed-driver".into())
            .spawn(move || queue.into_iter().for_each(Task::run))
            .map_err(|e| Error::settings(format!("the loader's thread could not be started: {e}")))?;
        Ok(Self { tasks: Some(tasks), thread: Some(thread) })
    }

    /// Starts at `from`, and goes on into later epochs if `follow` is set.
    pub(super) fn start(&self, engine: Arc<Engine>, from: Cursor, follow: bool) -> Run {
        let ((events, inbox), (out, messages), cancel) =
            (mpsc::channel(), mpsc::channel(), Cancel::default());
        let task = Task { engine, from, follow, cancel: cancel.clone(), events: events.clone(), inbox, out };
        // If the thread is gone the task is dropped, which `Run::next` reports.
        let _ = self.tasks.as_ref().map(|tasks| tasks.send(task));
        Run { messages, events, cancel }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.tasks = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Run {
    pub(super) fn next(&self) -> Message {
        let gone = |_| Message::Stopped(Error::new(ErrorKind::Panic, "the loader's thread has stopped"));
        let message = self.messages.recv().unwrap_or_else(gone);
        let _ = self.events.send(Event::Taken);
        message
    }
}

impl Drop for Run {
    /// Returns once no worker is inside a job of this run.
    fn drop(&mut self) {
        self.cancel.set();
        let _ = self.events.send(Event::Wake);
        self.messages.iter().for_each(drop);
    }
}

struct Task {
    engine: Arc<Engine>,
    from: Cursor,
    follow: bool,
    cancel: Cancel,
    events: Sender<Event>,
    inbox: Receiver<Event>,
    out: Sender<Message>,
}

enum Slot {
    Filling(Arc<Filling>),
    Ready(Message),
}

impl Slot {
    fn is_done(&self) -> bool {
        !matches!(self, Self::Filling(filling) if !filling.is_done())
    }
}

/// What a message that is not yet taken counts for against the prefetch limits.
#[derive(Clone, Copy, Default)]
struct Load {
    bytes: usize,
    jobs: usize,
}

impl Task {
    fn run(mut self) {
        let _no_grad = tch::no_grad_guard();
        let mut queue = VecDeque::new();
        let outcome = catch_panic(|| self.drive(&mut queue));
        self.cancel.set();
        while !queue.iter().all(Slot::is_done) {
            let _ = self.inbox.recv();
        }
        if let Err(error) = outcome.and(self.engine.uploader.drain()) {
            let _ = self.out.send(Message::Stopped(error));
        }
    }

    fn drive(&mut self, queue: &mut VecDeque<Slot>) -> Result<()> {
        self.engine.uploader.bind_thread()?;
        let mut pass = Some(self.engine.source.clone().pass(self.from, &self.cancel));
        let mut ahead = VecDeque::new();
        while pass.is_some() || !queue.is_empty() {
            let taken = self.inbox.try_iter().filter(|event| matches!(event, Event::Taken)).count();
            ahead.drain(..taken);
            // Read before the flag: a batch that cancellation cut short also looks done.
            let head_is_done = queue.front().is_some_and(Slot::is_done);
            if self.cancel.is_set() {
                break;
            } else if let Some(slot) = head_is_done.then(|| queue.pop_front()).flatten() {
                let _ = self.out.send(match slot {
                    Slot::Ready(message) => message,
                    Slot::Filling(filling) => {
                        self.finish(&filling).map_or_else(Message::Failed, Message::Batch)
                    }
                });
            } else if pass.is_some() && self.has_room(&ahead) {
                let (slot, load) = self.plan(&mut pass);
                queue.push_back(slot);
                ahead.push_back(load);
            } else if let Ok(Event::Taken) = self.inbox.recv() {
                ahead.pop_front();
            }
        }
        Ok(())
    }

    fn has_room(&self, ahead: &VecDeque<Load>) -> bool {
        if ahead.is_empty() {
            return true;
        }
        let (bytes, jobs) =
            ahead.iter().fold((0, 0), |(bytes, jobs), load| (bytes + load.bytes, jobs + load.jobs));
        let wanted = match self.engine.prefetch {
            Some(batches) => ahead.len() < batches,
            None => {
                ahead.len() < 3 || (jobs < 4 * self.engine.settings.workers.count() && ahead.len() < 4096)
            }
        };
        // The next batch is taken to be of average size.
        wanted && bytes + bytes / ahead.len() <= self.engine.prefetch_bytes
    }

    fn plan(&mut self, pass: &mut Option<Box<dyn Pass>>) -> (Slot, Load) {
        let (engine, started) = (&*self.engine, Instant::now());
        let planned = catch_panic(|| {
            let Some(plan) = pass.as_mut().map_or(Ok(None), |pass| pass.plan())? else { return Ok(None) };
            let bytes = batch_bytes(&plan.fields, plan.rows, engine.settings.max_batch_bytes)?;
            let load = Load { bytes, jobs: plan.rows * plan.parts };
            Ok(Some((Slot::Filling(Filling::start(plan, engine, &self.cancel, &self.events)?), load)))
        });
        engine.clock.plan.add_since(started);
        let message = match planned {
            Ok(Some(started)) => return started,
            Ok(None) => Message::EpochEnded,
            Err(error) => Message::Stopped(error),
        };
        *pass = None;
        if self.follow && matches!(message, Message::EpochEnded) {
            self.from = self.from.next_epoch();
            *pass = Some(engine.source.clone().pass(self.from, &self.cancel));
        }
        (Slot::Ready(message), Load::default())
    }

    fn finish(&self, filling: &Filling) -> Result<Ready> {
        let (engine, plan, started) = (&*self.engine, &filling.plan, Instant::now());
        let filled = filling.collect()?;
        let size = Size { samples: plan.size.samples - filled.dropped, ..plan.size.clone() };
        let stage = || engine.uploader.stage(filled.tensors, |tensors| engine.source.finish(tensors));
        let staged = (size.samples > 0).then(stage).transpose()?;
        engine.clock.finish.add_since(started);
        Ok(Ready { staged, size, skips: filled.skips, key: plan.key, after: plan.after })
    }
}
