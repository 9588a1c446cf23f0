//! Runs an encoder over slides, and writes one feature file for each.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use tch::{Kind, Tensor};

use super::features::Coords;
use super::resolve::Resolved;
use super::writer::{self, FeatureRows, Pending};
use super::{PatchBatch, SlideReader};
use crate::device::Downloads;
use crate::error::{Error, Result, require};
use crate::loader::{Loader, LoaderBuilder};
use crate::logging::warning;
use crate::order::{Fingerprint, Phase, Shard};
use crate::{progress, storage};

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
        encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Extracted> {
        require!(
            self.reader.phase == Phase::Eval,
            "extraction takes every patch in order, so it needs SlideReader::eval"
        );
        let mut outcome = Extracted::default();
        let (mut pending, ids) = self.survey(&mut outcome)?;
        let mut reader = self.reader;
        reader.set = reader.set.select(&ids);
        let loader = match ids.is_empty() {
            true => None,
            false => Some(configure(reader.clone().loader()).shuffle(false).shard(Shard::WHOLE).build()?),
        };
        let threads = loader.as_ref().map_or(1, |loader| loader.settings().workers.count());
        describe_patches(&reader, threads, &mut pending)?;
        outcome.written = writer::write_behind(pending, |rows| match &loader {
            Some(loader) => encode_all(loader, self.progress, encode, rows),
            None => Ok(()),
        })?;
        outcome.skipped = loader.map_or(0, |loader| loader.stats().skipped);
        Ok(outcome)
    }

    /// This rank's missing files, and the ids of their patches, slide by slide.
    fn survey(&self, outcome: &mut Extracted) -> Result<(Vec<Pending>, Vec<usize>)> {
        let set = &self.reader.set;
        let mut settings = Fingerprint::default();
        self.reader.describe(&self.reader.packing()?, &mut settings);
        fs::create_dir_all(&self.folder).map_err(|e| Error::io(&self.folder, e))?;
        let present: Vec<_> = fs::read_dir(&self.folder)
            .map_err(|e| Error::io(&self.folder, e))?
            .flatten()
            .map(|entry| entry.path())
            .collect();
        let mut patches = vec![Vec::new(); set.slides.len()];
        set.patches().enumerate().for_each(|(id, patch)| patches[patch.slide].push(id));

        let mut owners = HashMap::new();
        let mut pending = Vec::new();
        let mut ids = Vec::new();
        for (slide, own) in patches.into_iter().enumerate() {
            let mut name = set.slides[slide].file_stem().unwrap_or_default().to_owned();
            name.push(".h5");
            let path = self.folder.join(name);
            if let Some(other) = owners.insert(path.clone(), &set.slides[slide]) {
                let first = other.display();
                let second = set.slides[slide].display();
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
                    .filter(|file| storage::is_partial_of(file, &path))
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
                    warning!(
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
fn describe_patches(reader: &SlideReader, threads: usize, pending: &mut [Pending]) -> Result<()> {
    let resolved = Resolved::new(reader, threads)?;
    let mut shapes = HashMap::new();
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

/// Runs the encoder on each batch while the features of those before it come down.
fn encode_all(
    loader: &Loader<PatchBatch>,
    show_progress: bool,
    mut encode: impl FnMut(&Tensor) -> anyhow::Result<Tensor>,
    deliver: &mut dyn FnMut(FeatureRows) -> Result<()>,
) -> Result<()> {
    let _no_grad = tch::no_grad_guard();
    let bar = progress::bar(show_progress, loader.steps(), "batches");
    let mut downloads = Downloads::new(loader.device())?;
    let mut width = None;
    let encoded = loader.epoch(0).try_for_each(|batch| {
        let batch = batch?;
        let output = encode(&batch.images).map_err(Error::callback)?;
        let features = features(&output, batch.slides.size1()?, &mut width)?;
        downloads.start(vec![batch.slides, batch.coords, features])?;
        while let Some(tensors) = downloads.poll()? {
            deliver(rows(&tensors)?)?;
        }
        bar.inc(1);
        Ok(())
    });
    // After a failure too, since these may finish a slide.
    let mut drain = || {
        while let Some(tensors) = downloads.wait()? {
            deliver(rows(&tensors)?)?;
        }
        Ok(())
    };
    encoded.and(drain())
}

/// An encoder's output as `[patches, d]`. It is a copy, since an encoder may reuse its output's memory.
fn features(output: &Tensor, patches: i64, width: &mut Option<i64>) -> Result<Tensor> {
    let size = output.size();
    let fits = match size[..] {
        [rows, found @ (1..), ref rest @ ..] => {
            rows == patches && found == *width.get_or_insert(found) && rest.iter().all(|&len| len == 1)
        }
        _ => false,
    };
    if !fits {
        return Err(Error::model(format!(
            "the encoder's output has the shape {size:?}, but should have [{patches}, d] with one d throughout"
        )));
    }
    Ok(output.f_reshape([patches, -1])?.f_to_dtype(Kind::Float, false, true)?)
}

fn rows(downloaded: &[Tensor]) -> Result<FeatureRows> {
    Ok(FeatureRows {
        slides: Vec::try_from(&downloaded[0])?,
        corners: Vec::try_from(downloaded[1].f_reshape([-1])?)?,
        features: Vec::try_from(downloaded[2].f_reshape([-1])?)?,
    })
}
