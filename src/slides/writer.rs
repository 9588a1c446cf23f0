//! Gathers features into one file for each slide, on a thread of its own, so that the encoder is
//! not held up by the disk.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::features::Coords;
use crate::error::{Error, ErrorKind, Result, catch_panic};

/// How many batches may wait while a file is written.
const BACKLOG: usize = 256;

/// One slide's file, while its features come in.
pub(super) struct Pending {
    pub slide: usize,
    pub path: PathBuf,
    pub coords: Coords,
    pub features: Vec<f32>,
}

/// One batch's results, patch after patch.
pub(super) struct FeatureRows {
    pub slides: Vec<i64>,
    /// x and y.
    pub corners: Vec<i64>,
    pub features: Vec<f32>,
}

enum Instruction {
    FeatureRows(FeatureRows),
    /// Every patch has come. Without this, the slide in progress is not written.
    End,
}

/// Writes the files from the rows that `produce` delivers, which come slide by slide in the files'
/// order. Gives the paths written.
pub(super) fn write_behind(
    files: Vec<Pending>,
    produce: impl FnOnce(&mut dyn FnMut(FeatureRows) -> Result<()>) -> Result<()>,
) -> Result<Vec<PathBuf>> {
    let stopped = || Error::new(ErrorKind::Panic, "the thread that writes the features has stopped");
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(BACKLOG);
        let writer = Writer { files: files.into(), width: 0, written: Vec::new() };
        let writing = thread::Builder::new()
            .name("tch-feed-writer".into())
            .spawn_scoped(scope, || catch_panic(|| writer.run(receiver)))
            .map_err(|e| Error::settings(format!("the writer's thread could not be started: {e}")))?;
        let send = |message| sender.send(message).map_err(|_| stopped());
        let produced =
            produce(&mut |rows| send(Instruction::FeatureRows(rows))).and_then(|()| send(Instruction::End));
        drop(sender);
        // The writer's error comes first, because it is why sending failed.
        let written = writing.join().map_err(|_| stopped())??;
        produced.map(|()| written)
    })
}

struct Writer {
    files: VecDeque<Pending>,
    /// The features of a patch, or 0 before any has come.
    width: usize,
    written: Vec<PathBuf>,
}

impl Writer {
    fn run(mut self, messages: Receiver<Instruction>) -> Result<Vec<PathBuf>> {
        for message in messages {
            match message {
                Instruction::FeatureRows(rows) => self.add(&rows)?,
                Instruction::End => self.write_until(None)?,
            }
        }
        Ok(self.written)
    }

    fn add(&mut self, rows: &FeatureRows) -> Result<()> {
        self.width = rows.features.len() / rows.slides.len();
        let patches = rows.corners.as_chunks::<2>().0.iter().zip(rows.features.chunks(self.width));
        for (&slide, (corner, features)) in rows.slides.iter().zip(patches) {
            self.write_until(Some(slide as usize))?;
            let file = self.files.front_mut().expect("patches come slide by slide");
            file.coords.corners.push(corner.map(|value| value as usize));
            file.features.extend(features);
        }
        Ok(())
    }

    /// Writes the files before that of `slide`, or all.
    fn write_until(&mut self, slide: Option<usize>) -> Result<()> {
        while self.files.front().is_some_and(|file| Some(file.slide) != slide) {
            let Some(file) = self.files.pop_front() else { break };
            file.coords.write(&file.path, &file.features, self.width)?;
            self.written.push(file.path);
        }
        Ok(())
    }
}
