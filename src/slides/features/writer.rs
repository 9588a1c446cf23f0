//! Gathers features into one file for each slide, on a thread of its own, so that the encoder is
//! not held up by the disk.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::record::Record;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::logging::warning;
use crate::slides::labels::Labels;
use crate::stats::Skip;

/// How many batches may wait while a file is written.
const BACKLOG: usize = 256;

/// One slide's file, before its features come in.
pub(super) struct Pending {
    pub slide: PathBuf,
    pub path: PathBuf,
    /// Those of its patches, among the loader's.
    pub ids: Range<usize>,
    pub record: Record,
}

/// One batch's results, patch after patch.
pub(crate) struct FeatureRows {
    pub ids: Vec<i64>,
    /// x and y.
    pub corners: Vec<i64>,
    pub features: Vec<f32>,
}

enum Instruction {
    FeatureRows(FeatureRows),
    /// Every patch has come. Without this, the slide in progress is not written.
    End,
}

pub(super) struct Writer<'a> {
    /// In the order in which their rows come.
    pub files: VecDeque<Pending>,
    pub labels: &'a Labels,
    /// The features of a patch, or 0 before that is known.
    pub width: usize,
    pub skips_bad_slides: bool,
    pub written: &'a mut Vec<PathBuf>,
    pub failed: &'a mut Vec<Skip>,
}

impl Writer<'_> {
    /// Writes the files from the rows that `produce` delivers.
    pub(super) fn write_behind(
        self,
        produce: impl FnOnce(&mut dyn FnMut(FeatureRows) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let stopped = || Error::new(ErrorKind::Panic, "the thread that writes the features has stopped");
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(BACKLOG);
            let writing = thread::Builder::new()
                .name("tch-feed-writer".into())
                .spawn_scoped(scope, || catch_panic(|| self.run(receiver)))
                .map_err(|e| Error::settings(format!("the writer's thread could not be started: {e}")))?;
            let send = |message| sender.send(message).map_err(|_| stopped());
            let produced = produce(&mut |rows| send(Instruction::FeatureRows(rows)))
                .and_then(|()| send(Instruction::End));
            drop(sender);
            // The writer's error comes first, because it is why sending failed.
            writing.join().map_err(|_| stopped())?.and(produced)
        })
    }

    fn run(mut self, messages: Receiver<Instruction>) -> Result<()> {
        // Those of the first file's rows.
        let mut ids = Vec::new();
        for message in messages {
            match message {
                Instruction::FeatureRows(rows) => self.add(&rows, &mut ids)?,
                Instruction::End => self.finish_before(usize::MAX, &mut ids)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, rows: &FeatureRows, ids: &mut Vec<usize>) -> Result<()> {
        self.width = rows.features.len() / rows.ids.len();
        let patches = rows.corners.chunks(2).zip(rows.features.chunks(self.width));
        for (&id, (corner, features)) in rows.ids.iter().zip(patches) {
            self.finish_before(id as usize, ids)?;
            let record = &mut self.files.front_mut().expect("each patch is some file's").record;
            record.corners.extend(corner);
            record.features.extend(features);
            ids.push(id as usize);
        }
        Ok(())
    }

    fn finish_before(&mut self, id: usize, ids: &mut Vec<usize>) -> Result<()> {
        while self.files.front().is_some_and(|file| file.ids.end <= id) {
            let Some(mut file) = self.files.pop_front() else { break };
            file.record.labels = self.labels.select(ids);
            file.record.stamp.skipped = file.ids.len() - ids.len();
            ids.clear();
            match self.fault_of(&file) {
                None => {
                    file.record.write(&file.path, self.width)?;
                    self.written.push(file.path);
                }
                Some(fault) if self.skips_bad_slides => {
                    warning!("skipped the slide {fault}");
                    self.failed.push(Skip::new(&fault));
                }
                Some(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    fn fault_of(&self, file: &Pending) -> Option<Error> {
        let Record { corners, features, .. } = &file.record;
        if corners.is_empty() && !file.ids.is_empty() {
            return Some(
                Error::data(format!("none of its {} patches can be read", file.ids.len())).at(&file.slide),
            );
        }
        let at = features.iter().position(|value| !value.is_finite())?;
        let corner = &corners[2 * (at / self.width)..];
        let message = format!(
            "the encoder gave {} for the patch at ({}, {}), so no file is written",
            features[at], corner[0], corner[1]
        );
        Some(Error::model(message).at(&file.slide).hint("if it runs in half precision, try f32"))
    }
}
