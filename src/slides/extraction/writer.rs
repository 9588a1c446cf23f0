//! Gathers features into one file for each slide, on a thread of its own, so that the encoder is
//! not held up by the disk.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use super::preparation::Preparation;
use super::provenance::Provenance;
use crate::error::{Error, ErrorKind, Result, bad_data, catch_panic};
use crate::features::encoder::Encoded;
use crate::features::writing::NewFile;
use crate::logging::warning;
use crate::slides::patches::PatchSet;
use crate::stats::Skip;

/// How many batches may wait while a file is written.
const BACKLOG: usize = 256;

/// One slide's file, before its features come in.
#[derive(Default)]
pub(super) struct PendingFile {
    /// The slide's position in the set.
    pub slide: usize,
    pub path: PathBuf,
    /// The ids that the loader gives to the slide's patches.
    pub ids: Range<usize>,
    pub provenance: Provenance,
    pub preparation: Preparation,
}

pub(super) struct Writer<'a> {
    /// In the order in which their features come.
    pub files: VecDeque<PendingFile>,
    /// What has come so far for the first of them.
    pub gathered: Encoded,
    pub set: &'a PatchSet,
    pub encoder_name: Option<String>,
    pub skips_bad_slides: bool,
    pub written: &'a mut Vec<PathBuf>,
    pub failed: &'a mut Vec<Skip>,
}

impl Writer<'_> {
    /// Writes the files from the batches that `produce` delivers. If that fails, the slide in progress gets no file.
    pub(super) fn write_behind(
        mut self,
        produce: impl FnOnce(&dyn Fn(Encoded) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let stopped = || Error::new(ErrorKind::Panic, "the thread that writes the features has stopped");
        thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(BACKLOG);
            let write_all = || batches.into_iter().try_for_each(|batch| self.add(batch));
            let writing = thread::Builder::new()
                .name("tch-feed-writer".into())
                .spawn_scoped(scope, || catch_panic(write_all))
                .map_err(|e| Error::settings(format!("the writer's thread could not be started: {e}")))?;
            let produced = produce(&|batch| sender.send(batch).map_err(|_| stopped()));
            drop(sender);
            // The writer's error comes first, because it is why sending failed.
            writing.join().map_err(|_| stopped())?.and(produced)
        })?;
        catch_panic(|| self.finish_before(usize::MAX))
    }

    fn add(&mut self, batch: Encoded) -> Result<()> {
        self.gathered.width = batch.width;
        for (&id, features) in batch.ids.iter().zip(batch.features.chunks(batch.width)) {
            self.finish_before(id as usize)?;
            self.gathered.ids.push(id);
            self.gathered.features.extend(features);
        }
        Ok(())
    }

    /// Finishes each file whose patches all come before this one.
    fn finish_before(&mut self, id: usize) -> Result<()> {
        while self.files.front().is_some_and(|file| file.ids.end <= id) {
            let Some(mut file) = self.files.pop_front() else { break };
            file.provenance.skipped = file.ids.len() - self.gathered.ids.len();
            match self.check(&file).map_err(|e| e.at(&self.set.slides[file.slide])) {
                Ok(()) => {
                    NewFile::write(&file.path, |new| self.fill(new, &file))?;
                    self.written.push(file.path);
                }
                Err(fault) if self.skips_bad_slides => {
                    warning!("skipped the slide {fault}");
                    self.failed.push(Skip::new(&fault));
                }
                Err(fault) => return Err(fault),
            }
            self.gathered.ids.clear();
            self.gathered.features.clear();
        }
        Ok(())
    }

    fn corner(&self, id: i64) -> [i64; 2] {
        let patch = self.set.entries[id as usize].patch();
        [patch.x as i64, patch.y as i64]
    }

    fn check(&self, file: &PendingFile) -> Result<()> {
        if self.gathered.ids.is_empty() && !file.ids.is_empty() {
            bad_data!("none of its {} patches can be read", file.ids.len());
        }
        self.gathered.require_finite(|id| {
            let [x, y] = self.corner(id);
            format!("the patch at ({x}, {y})")
        })
    }

    fn fill(&self, new: &NewFile, file: &PendingFile) -> Result<()> {
        let Encoded { ids, features, width } = &self.gathered;
        let name = self.set.slide_name(file.slide).to_string_lossy();
        let features = new.add("features", &[ids.len(), *width], features)?;
        features.set_text("name", Some(&name))?;
        features.set_text("encoder", self.encoder_name.as_ref())?;

        let corners: Vec<i64> = ids.iter().flat_map(|&id| self.corner(id)).collect();
        let coords = new.add("coords", &[ids.len(), 2], &corners)?;
        coords.set_text("name", Some(&name))?;
        file.preparation.write(&coords)?;
        file.provenance.write(&coords)?;

        let labels = &self.set.columns.labels;
        let rows = ids.iter().map(|&id| id as usize);
        if let Some(shape) = labels.value_shape() {
            let values: Vec<f32> = rows.flat_map(|id| labels.values(id)).copied().collect();
            new.add("labels", &[&[ids.len()], shape].concat(), &values)?;
        } else if labels.are_classes() {
            let classes: Vec<i64> = rows.map(|id| labels.class(id)).collect();
            new.add("labels", &[ids.len()], &classes)?
                .set_text("classes", Some(serde_json::json!(labels.names())))?;
        }
        Ok(())
    }
}
