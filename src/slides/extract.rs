//! Runs an encoder over slides, and writes one feature file for each.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use tch::{Device, Kind, Tensor};

use super::features::Coords;
use super::resolve::Resolved;
use super::{PatchBatch, SlideReader};
use crate::error::{Error, Result, require};
use crate::loader::{LoaderBuilder, Workers};
use crate::order::{Fingerprint, Phase, Shard};
use crate::{files, progress};

/// Writes `<slide's stem>.h5` for each slide, with `features` (n, d) and `coords` (n, 2) as CLAM has
/// them. Each file appears whole or not at all, and a second run does only the missing ones.
///
/// ```no_run
/// use tch_feed::slides::{Extraction, Grid, PatchSet, Slide, SlideReader};
/// use tch_feed::{Device, eval::Model};
///
/// let (device, slides) = (Device::cuda_if_available(), Slide::open_all("slides")?);
/// let reader = SlideReader::eval(PatchSet::grid(&slides, &Grid::new(256).mpp(0.5))?, 256);
/// let mut encoder = Model::load("encoder.pt", device)?;
/// Extraction::new(reader, "features").run(|loader| loader.device(device), |images| Ok(encoder.forward(&[images])?))?;
/// # anyhow::Ok(())
/// ```
#[must_use]
pub struct Extraction {
    reader: SlideReader,
    folder: PathBuf,
    shard: Shard,
    progress: bool,
}

/// What an [`Extraction`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extracted {
    /// The files that it wrote.
    pub written: Vec<PathBuf>,
    /// The files that an earlier run had finished.
    pub kept: Vec<PathBuf>,
    /// The patches that the loader skipped.
    pub skipped: u64,
}

/// One slide's file, while its features come in.
struct Pending {
    slide: usize,
    path: PathBuf,
    coords: Coords,
    features: Vec<f32>,
}

impl Extraction {
    /// Extracts the patches of an evaluation reader into `folder`.
    pub fn new(reader: SlideReader, folder: impl AsRef<Path>) -> Self {
        Self { reader, folder: folder.as_ref().into(), shard: Shard::WHOLE, progress: true }
    }

    /// Takes one rank's share of the slides.
    pub fn shard(mut self, shard: Shard) -> Self {
        self.shard = shard;
        self
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress(mut self, show: bool) -> Self {
        self.progress = show;
        self
    }

    /// `configure` sets the loader's device, batch size and so on, but not its order or shard.
    /// `encode` maps `n` patches to `[n, d]`, and runs without gradients.
    ///
    /// A file that was made from other patches or settings is an error. A change of encoder cannot be
    /// seen, so give each encoder its own folder.
    pub fn run(
        self,
        configure: impl FnOnce(LoaderBuilder<PatchBatch>) -> LoaderBuilder<PatchBatch>,
        mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Extracted> {
        require!(
            self.reader.phase == Phase::Eval,
            "extraction takes every patch in order, so it needs SlideReader::eval"
        );
        let mut outcome = Extracted::default();
        let (mut pending, ids) = self.survey(&mut outcome)?;
        let mut reader = self.reader;
        reader.set = reader.set.select(&ids);
        describe_patches(&reader, &mut pending)?;
        pending.reverse();
        let mut width = 0;
        let mut finish = |done: Pending, width| {
            done.coords.write(&done.path, &done.features, width).map(|()| outcome.written.push(done.path))
        };
        if !ids.is_empty() {
            let _no_grad = tch::no_grad_guard();
            let loader = configure(reader.loader()).shuffle(false).shard(Shard::WHOLE).build()?;
            let bar = progress::bar(self.progress, loader.steps());
            for batch in loader.epoch(0) {
                let batch = batch?;
                let (slides, coords) =
                    (Vec::<i64>::try_from(&batch.slides)?, Vec::<Vec<i64>>::try_from(&batch.coords)?);
                let features =
                    features(&encode(&batch.images).map_err(Error::callback)?, slides.len(), &mut width)?;
                for ((slide, corner), row) in slides.into_iter().zip(coords).zip(features.chunks(width)) {
                    while let Some(done) = pending.pop_if(|file| file.slide != slide as usize) {
                        finish(done, width)?;
                    }
                    let file = pending.last_mut().expect("patches come slide by slide");
                    file.coords.corners.push([corner[0] as usize, corner[1] as usize]);
                    file.features.extend(row);
                }
                bar.inc(1);
            }
            outcome.skipped = loader.stats().skipped;
        }
        pending.into_iter().rev().try_for_each(|done| finish(done, width))?;
        Ok(outcome)
    }

    /// This rank's missing files, and the ids of their patches, slide by slide.
    fn survey(&self, outcome: &mut Extracted) -> Result<(Vec<Pending>, Vec<usize>)> {
        let (set, mut settings) = (&self.reader.set, Fingerprint::default());
        self.reader.describe(&self.reader.packing()?, &mut settings);
        fs::create_dir_all(&self.folder).map_err(|e| Error::io(&self.folder, e))?;
        let present: Vec<_> = fs::read_dir(&self.folder)
            .map_err(|e| Error::io(&self.folder, e))?
            .flatten()
            .map(|entry| entry.path())
            .collect();
        let mut patches = vec![Vec::new(); set.slides.len()];
        set.patches().enumerate().for_each(|(id, patch)| patches[patch.slide].push(id));

        let (mut owners, mut pending, mut ids) = (HashMap::new(), Vec::new(), Vec::new());
        for (slide, own) in patches.into_iter().enumerate() {
            let mut name = set.slides[slide].file_stem().unwrap_or_default().to_owned();
            name.push(".h5");
            let path = self.folder.join(name);
            if let Some(other) = owners.insert(path.clone(), &set.slides[slide]) {
                let (first, second) = (other.display(), set.slides[slide].display());
                return Err(
                    Error::settings(format!("both {first} and {second} would be written here")).at(&path)
                );
            } else if slide % self.shard.world() != self.shard.rank() || (own.is_empty() && set.is_subset) {
                continue;
            }
            // 52 bits, so that it is exact in whatever reads it as a float.
            let source = Some(
                own.iter().fold(settings.digest(), |digest, &id| self.reader.digest(digest, id)).value()
                    as usize
                    >> 12,
            );
            if !path.exists() {
                present
                    .iter()
                    .filter(|file| files::is_partial_of(file, &path))
                    .try_for_each(|file| fs::remove_file(file).map_err(|e| Error::io(file, e)))?;
                pending.push(Pending {
                    slide,
                    path,
                    coords: Coords { source, ..Coords::default() },
                    features: Vec::new(),
                });
                ids.extend(own);
            } else if let Some(done) = Some(Coords::read(&path)?).filter(|done| done.source == source) {
                if done.corners.len() < own.len() {
                    let missing = own.len() - done.corners.len();
                    crate::logging::warning!(
                        "{}: {missing} patches were skipped in this file; remove it to try them again",
                        path.display()
                    );
                }
                outcome.kept.push(path);
            } else {
                let error = Error::settings("this file was made from other patches or settings").at(&path);
                return Err(error.hint("remove it, or extract into another folder"));
            }
        }
        Ok((pending, ids))
    }
}

/// Gives each file CLAM's attributes, where all its patches agree on them.
fn describe_patches(reader: &SlideReader, pending: &mut [Pending]) -> Result<()> {
    let (resolved, mut shapes) = (Resolved::new(reader, &Workers::new(None)?)?, HashMap::new());
    for (patch, region) in reader.set.patches().zip(&resolved.regions) {
        let shape =
            (region.width == region.height).then_some((usize::from(region.level), usize::from(region.width)));
        shapes
            .entry(patch.slide)
            .and_modify(|known: &mut Option<_>| *known = shape.filter(|_| *known == shape))
            .or_insert(shape);
    }
    for Pending { slide, coords, .. } in pending {
        (coords.level, coords.size) = shapes.get(slide).copied().flatten().unzip();
        coords.resize = coords.size.and_then(|size| Some(resolved.output.0).filter(|&output| output != size));
    }
    Ok(())
}

/// An encoder's output on the host. `width` is 0 until the first batch sets it.
fn features(output: &Tensor, patches: usize, width: &mut usize) -> Result<Vec<f32>> {
    let (size, found) = (output.size(), output.numel() / patches);
    let fits = size.len() >= 2
        && size[0] == patches as i64
        && size[1] == found as i64
        && found > 0
        && [0, found].contains(width);
    if !fits {
        return Err(Error::model(format!(
            "the encoder's output has the shape {size:?}, but should have [{patches}, d] with one d throughout"
        )));
    }
    *width = found;
    Ok(Vec::try_from(output.f_to_device(Device::Cpu)?.f_to_kind(Kind::Float)?.f_reshape([-1])?)?)
}
