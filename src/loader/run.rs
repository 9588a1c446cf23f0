//! A run: one stream of batches. A planning thread starts them as far ahead as allowed, and the tensor
//! thread finishes them in order.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use super::cancel::Cancel;
use super::collect::Written;
use super::engine::Engine;
use super::field::{batch_bytes, check_batch_bytes};
use super::filling::Filling;
use super::named::{NamedTensors, Texts};
use super::schedule::{BatchSize, Planner};
use super::window::{Load, Window};
use crate::device::Staged;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::order::Cursor;
use crate::stats::Skip;

pub(super) enum Message {
    Batch(Finished),
    /// One batch failed. Later ones still come.
    Failed {
        error: Error,
        is_every_sample: bool,
    },
    /// The run failed, and nothing more comes.
    Stopped(Error),
    EpochEnded,
}

pub(super) struct Finished {
    /// `None` when every sample was skipped.
    pub staged: Option<Staged>,
    /// The names of the staged tensors.
    pub names: Vec<Arc<str>>,
    pub texts: Texts,
    pub size: BatchSize,
    pub skips: Vec<Skip>,
    pub key: [u64; 2],
    pub after: Cursor,
}

/// A thread that outlives its runs, because libtorch starts an OpenMP team for each new thread.
pub(super) struct TensorThread {
    producers: Option<Sender<Producer>>,
    thread: Option<JoinHandle<()>>,
}

fn no_thread(error: std::io::Error) -> Error {
    Error::settings(format!("the loader's thread could not be started: {error}"))
}

impl TensorThread {
    pub(super) fn start() -> Result<Self> {
        let (producers, queue) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("tch-feed-tensor".into())
            .spawn(move || queue.into_iter().for_each(Producer::run))
            .map_err(no_thread)?;
        Ok(Self { producers: Some(producers), thread: Some(thread) })
    }
}

impl Drop for TensorThread {
    fn drop(&mut self) {
        self.producers = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(super) struct Run {
    // First, so that the run has ended before its thread is joined.
    consumer: Consumer,
    thread: TensorThread,
}

impl Run {
    /// Starts at `from`, and goes on into later epochs if `is_endless`.
    pub(super) fn start(thread: TensorThread, engine: Arc<Engine>, from: Cursor, is_endless: bool) -> Self {
        let (out, messages) = mpsc::channel();
        let window = Arc::new(Window::new(engine.prefetch));
        let cancel = Cancel::default();
        let consumer = Consumer { messages, window: window.clone(), cancel: cancel.clone() };
        let producer = Producer { engine, from, is_endless, window, cancel, out };
        // If the thread is gone the producer is dropped, which `next` reports.
        let _ = thread.producers.as_ref().map(|producers| producers.send(producer));
        Self { consumer, thread }
    }

    pub(super) fn next(&self) -> Message {
        let gone = |_| Message::Stopped(Error::new(ErrorKind::Panic, "the loader's thread has stopped"));
        let message = self.consumer.messages.recv().unwrap_or_else(gone);
        self.consumer.window.pop();
        message
    }

    /// Gives back its thread, for another run.
    pub(super) fn stop(self) -> TensorThread {
        drop(self.consumer);
        self.thread
    }
}

/// The user's end of a run.
struct Consumer {
    messages: Receiver<Message>,
    window: Arc<Window>,
    cancel: Cancel,
}

impl Drop for Consumer {
    /// Returns once no worker is inside a job of this run.
    fn drop(&mut self) {
        self.cancel.set();
        self.window.pop();
        self.messages.iter().for_each(drop);
    }
}

/// The loader's end of a run.
struct Producer {
    engine: Arc<Engine>,
    from: Cursor,
    is_endless: bool,
    window: Arc<Window>,
    cancel: Cancel,
    out: Sender<Message>,
}

/// What the planning thread hands to the tensor thread.
enum Planned {
    Batch(Filling),
    Stopped(Error),
    EpochEnded,
}

impl Producer {
    fn run(self) {
        let _no_grad = tch::no_grad_guard();
        let outcome = self.produce();
        if let Err(error) = outcome.and(self.engine.uploader.drain()) {
            let _ = self.out.send(Message::Stopped(error));
        }
    }

    fn produce(&self) -> Result<()> {
        self.engine.uploader.bind_thread()?;
        let (planned, queue) = mpsc::channel();
        let plan = move || {
            if let Err(error) = catch_panic(|| self.plan_epochs(&planned)) {
                let _ = planned.send(Planned::Stopped(error));
            }
        };
        thread::scope(|scope| {
            thread::Builder::new()
                .name("tch-feed-plan".into())
                .spawn_scoped(scope, plan)
                .map_err(no_thread)?;
            for message in queue.into_iter().filter_map(|planned| self.message(planned)) {
                let _ = self.out.send(message);
            }
            Ok(())
        })
    }

    fn plan_epochs(&self, out: &Sender<Planned>) -> Result<()> {
        // It allocates pinned memory.
        self.engine.uploader.bind_thread()?;
        let planner_from = |cursor| self.engine.schedule.clone().planner(cursor, &self.cancel);
        let mut from = self.from;
        let mut planner = planner_from(from);
        while self.window.wait_for_room(&self.cancel) {
            if let Some(filling) = self.engine.clock.plan.time(|| self.start_batch(&mut *planner))? {
                let _ = out.send(Planned::Batch(filling));
                continue;
            }
            self.window.push(Load::default());
            let _ = out.send(Planned::EpochEnded);
            if !self.is_endless {
                break;
            }
            from = from.next_epoch();
            planner = planner_from(from);
        }
        Ok(())
    }

    fn start_batch(&self, planner: &mut dyn Planner) -> Result<Option<Filling>> {
        let Some(plan) = planner.plan()? else { return Ok(None) };
        let bytes = batch_bytes(&plan.fields, plan.rows);
        check_batch_bytes(bytes, self.engine.settings.max_batch_bytes)?;
        self.window.push(Load { bytes, jobs: plan.jobs() });
        Filling::start(plan, &self.engine, &self.cancel).map(Some)
    }

    /// Waits for the workers, even after the run is cancelled.
    fn message(&self, planned: Planned) -> Option<Message> {
        match planned {
            Planned::Batch(filling) => {
                let written = filling.wait().filter(|_| !self.cancel.is_set())?;
                let is_every_sample = written.has_failed_throughout();
                let finished = self.engine.clock.finish.time(|| catch_panic(|| self.finish(written)));
                Some(finished.map_or_else(|error| Message::Failed { error, is_every_sample }, Message::Batch))
            }
            Planned::Stopped(error) => Some(Message::Stopped(error)),
            Planned::EpochEnded => Some(Message::EpochEnded),
        }
    }

    fn finish(&self, mut written: Written) -> Result<Finished> {
        let collected = written.collect(&self.engine)?;
        let mut size = written.plan.size;
        size.samples -= collected.dropped_rows;
        let NamedTensors { mut names, tensors: host, texts } = collected.tensors;
        let on_device = |tensors| {
            let mut named = NamedTensors { names: std::mem::take(&mut names), tensors, texts: Texts::new() };
            self.engine.schedule.finish(&mut named)?;
            names = named.names;
            Ok(named.tensors)
        };
        let staged = if size.samples > 0 { Some(self.engine.uploader.stage(host, on_device)?) } else { None };
        Ok(Finished {
            staged,
            names,
            texts,
            size,
            skips: collected.skips,
            key: written.plan.key,
            after: written.plan.after,
        })
    }
}
