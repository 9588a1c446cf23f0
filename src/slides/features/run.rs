//! An extraction under way: which files are finished, and the making of the others.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest as _, Sha256};
use tch::Tensor;

use super::encode::Encoder;
use super::folder::{ANOTHER_FOLDER, Finished, Folder};
use super::pooling::Pooling;
use super::preparation::{PixelSettings, Preparation};
use super::record::{Record, Shape, Stamp};
use super::writer::{Pending, Writer};
use crate::error::{Error, Result, bad_data, require};
use crate::loader::LoaderBuilder;
use crate::logging::warning;
use crate::order::{Digest, Fingerprint, Phase, Shard};
use crate::slides::batch::PatchBatch;
use crate::slides::files::content_ids;
use crate::slides::reader::SlideReader;
use crate::slides::resolve::Resolved;
use crate::stats::Skip;
use crate::{parallel, storage};

/// What an [`Extraction`](super::Extraction) did. Printing it gives a summary.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extracted {
    /// The files that it wrote.
    pub written: Vec<PathBuf>,
    /// The files that an earlier run had finished.
    pub kept: Vec<PathBuf>,
    /// The patches that the loader skipped.
    pub skipped: u64,
    /// The slides that were skipped, and have no file.
    pub failed: Vec<Skip>,
    /// The table of `slide,cause` that lists those, if there are any.
    pub failures_file: Option<PathBuf>,
}

impl fmt::Display for Extracted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} files written, {} already finished, {} patches skipped",
            self.written.len(),
            self.kept.len(),
            self.skipped
        )?;
        self.failures_file
            .iter()
            .try_for_each(|path| write!(f, ", {} slides failed (see {})", self.failed.len(), path.display()))
    }
}

pub(super) struct Options {
    pub folder: PathBuf,
    pub shard: Shard,
    pub shows_progress: bool,
    pub encoder_file: Option<PathBuf>,
    pub encoder_name: Option<String>,
    pub pooling: Option<Pooling>,
}

impl Options {
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            shard: Shard::WHOLE,
            shows_progress: true,
            encoder_file: None,
            encoder_name: None,
            pooling: None,
        }
    }

    pub(super) fn owns(&self, slide: usize) -> bool {
        slide % self.shard.world() == self.shard.rank()
    }

    /// Feature files hold this text.
    fn encoder(&self) -> Result<Option<String>> {
        let hash = self.encoder_file.as_deref().map(sha256).transpose()?;
        let pooling = self.pooling.map(|pooling| format!("pooled as {}", pooling.describe()));
        let parts: Vec<String> = [hash, self.encoder_name.clone(), pooling].into_iter().flatten().collect();
        Ok((!parts.is_empty()).then(|| parts.join(", ")))
    }
}

fn sha256(path: &Path) -> Result<String> {
    let (mut file, _) = storage::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 20];
    while let len @ 1.. = file.read(&mut buffer).map_err(|e| Error::io(path, e))? {
        hasher.update(&buffer[..len]);
    }
    Ok(hasher.finalize().iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}")))
}

/// A hash of what decides the pixels, apart from where the patches are.
pub(super) fn settings_of(reader: &SlideReader) -> Result<Digest> {
    require!(
        reader.phase == Phase::Eval && reader.per_slide.is_none(),
        "extraction takes every patch in order, so it needs SlideReader::eval, and no random positions"
    );
    require!(reader.scales.is_empty(), "a patch has one row of features, so it cannot have several scales");
    let mut settings = Fingerprint::default();
    reader.describe(&reader.packing()?, &mut settings);
    Ok(settings.digest())
}

/// What all files of a folder must have in common. `grid_mpp` is that of the grid which laid the patches.
pub(super) fn pixel_settings(reader: &SlideReader, grid_mpp: Option<f64>) -> Result<PixelSettings> {
    let mut entries = Fingerprint::default();
    reader.describe(&reader.packing()?, &mut entries);
    // These decide the size and the scale, which are compared as they come out for each slide.
    entries.remove("geometry");
    entries.remove("mpp tolerance");
    entries.set("filter", reader.filter);
    Ok(PixelSettings { asked_mpp: reader.mpp.or(grid_mpp), is_scale_meant: false, entries })
}

pub(super) struct Run<'a> {
    pub folder: Folder,
    pub outcome: Extracted,
    encoder: Encoder<'a>,
    encoder_name: Option<String>,
    pixel_settings: PixelSettings,
    /// The first file of this run that has an mpp, which those of its later loaders are held against.
    first: Option<(PathBuf, Preparation)>,
    shard: Shard,
}

impl<'a> Run<'a> {
    pub(super) fn start(
        options: &Options,
        pixel_settings: PixelSettings,
        closure: &'a mut dyn FnMut(&Tensor) -> anyhow::Result<Tensor>,
    ) -> Result<Self> {
        let encoder_name = options.encoder()?;
        let folder = Folder::open(&options.folder)?;
        folder.check_encoder(encoder_name.as_deref())?;
        storage::remove_leftovers([folder.failures_file(options.shard)?]);
        let encoder = Encoder {
            closure,
            pooling: options.pooling,
            width: folder.width(),
            shows_progress: options.shows_progress,
        };
        Ok(Self {
            folder,
            outcome: Extracted::default(),
            encoder,
            encoder_name,
            pixel_settings,
            first: None,
            shard: options.shard,
        })
    }

    pub(super) fn keep(&mut self, path: PathBuf, skipped: usize) {
        if skipped > 0 {
            warning!(
                "{}: {skipped} patches were skipped in this file; remove it to try them again",
                path.display()
            );
        }
        self.outcome.kept.push(path);
    }

    /// Makes the missing files of those of the reader's slides that come here, each with its recipe's hash.
    pub(super) fn extract(
        &mut self,
        mut reader: SlideReader,
        slides: impl Iterator<Item = (usize, Option<usize>)>,
        configure: impl FnOnce(LoaderBuilder<PatchBatch>) -> LoaderBuilder<PatchBatch>,
    ) -> Result<()> {
        let (mut files, ids) = self.survey(&reader, slides)?;
        reader.set = reader.set.select(&ids).opened();
        let builder =
            (!ids.is_empty()).then(|| configure(reader.clone().loader()).shuffle(false).shard(Shard::WHOLE));
        let skips_bad_slides = builder.as_ref().is_some_and(LoaderBuilder::skips_errors);
        let resolved = Resolved::new(&reader, parallel::cores(), skips_bad_slides)?;
        files.retain(|file| {
            !resolved.failures.iter().any(|failure| failure.path.as_ref() == Some(&file.slide))
        });
        let standard = self.folder.standard(self.first.as_ref());
        let slide_ids = content_ids(files.iter().map(|file| file.slide.as_path()))?;
        for (file, slide_id) in files.iter_mut().zip(slide_ids) {
            file.record.stamp.slide = slide_id;
            file.record.shape = common_shape(&reader, &resolved, file);
            standard.check(
                &file.record.preparation(),
                format_args!("those of {} would be", file.slide.display()),
            )?;
        }
        if self.first.is_none() {
            let mut prepared = files.iter().map(|file| (file.path.clone(), file.record.preparation()));
            self.first = prepared.find(|(_, preparation)| preparation.mpp.is_some());
        }
        let loader = builder.filter(|_| !resolved.slides.is_empty()).map(LoaderBuilder::build).transpose()?;
        if loader.is_none() {
            resolved.failures.iter().for_each(|failure| warning!("skipped the slide {}", failure.message));
        }
        self.outcome.failed.extend(resolved.failures);

        let parts = |batch: PatchBatch| (batch.images, batch.ids, Some(batch.coords));
        if !files.is_empty() {
            self.folder.check_classes(reader.set.classes())?;
        }
        let writer = Writer {
            files,
            labels: &reader.set.labels,
            width: self.encoder.width.unwrap_or(0),
            skips_bad_slides,
            written: &mut self.outcome.written,
            failed: &mut self.outcome.failed,
        };
        writer.write_behind(|deliver| {
            loader.iter().try_for_each(|loader| self.encoder.encode_all(loader, parts, deliver))
        })?;
        self.outcome.skipped += loader.map_or(0, |loader| loader.stats().skipped);
        Ok(())
    }

    /// The missing files, and the ids of their patches, slide by slide.
    fn survey(
        &mut self,
        reader: &SlideReader,
        slides: impl Iterator<Item = (usize, Option<usize>)>,
    ) -> Result<(VecDeque<Pending>, Vec<usize>)> {
        let set = &reader.set;
        let settings = settings_of(reader)?;
        let ids_by_slide = set.ids_by_slide();
        let mut files = VecDeque::new();
        let mut ids = Vec::new();
        for (slide, recipe) in slides {
            let own = &ids_by_slide[slide];
            if let Some(failure) = &set.details[slide].failure {
                self.outcome.failed.push(failure.clone());
                continue;
            } else if own.is_empty() && set.is_subset {
                continue;
            }
            let path = self.folder.file_of(set.slide_name(slide));
            let unlabelled = own.iter().fold(settings, |digest, &id| reader.digest(digest, id));
            let labelled = own.iter().fold(unlabelled, |digest, &id| set.labels.digest(digest, id));
            if let Some(file @ &Finished { version, patches, ref stamp, .. }) = self.folder.finished(&path)? {
                if stamp.source != Stamp::hash(if version == Some(1) { unlabelled } else { labelled }) {
                    return Err(Error::settings("this file was made from other patches or settings")
                        .at(&path)
                        .hint(ANOTHER_FOLDER));
                }
                if file.may_be_of_an_earlier(&path, &set.slides[slide]) {
                    // The slide has the same patches. A new time spares later runs tiling it again to see that.
                    let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
                }
                self.keep(path, own.len().saturating_sub(patches));
                continue;
            }
            let stamp = Stamp {
                source: Stamp::hash(labelled),
                recipe,
                encoder: self.encoder_name.clone(),
                ..Stamp::default()
            };
            let record = Record {
                name: set.slide_name(slide).to_string_lossy().into(),
                settings: Some(PixelSettings {
                    is_scale_meant: reader.is_scale_meant(slide),
                    ..self.pixel_settings.clone()
                }),
                stamp,
                ..Record::default()
            };
            files.push_back(Pending {
                slide: set.slides[slide].clone(),
                path,
                ids: ids.len()..ids.len() + own.len(),
                record,
            });
            ids.extend(own);
        }
        storage::remove_leftovers(files.iter().map(|file| &file.path));
        Ok((files, ids))
    }

    pub(super) fn finish(mut self) -> Result<Extracted> {
        let Extracted { written, kept, failed, .. } = &self.outcome;
        if self.encoder_name.is_some() {
            self.folder.warn_of_unnamed_encoders();
        }
        let failures_file = self.folder.note_failures(failed, self.shard)?;
        // A shard may have nothing but bad slides, and its launcher would stop the others.
        if let Some(first) =
            failed.first().filter(|_| written.is_empty() && kept.is_empty() && self.shard.world() == 1)
        {
            bad_data!("every slide failed, the first being {}", first.message);
        }
        self.outcome.failures_file = failures_file;
        Ok(self.outcome)
    }
}

fn common_shape(reader: &SlideReader, resolved: &Resolved, file: &Pending) -> Option<Shape> {
    let shape = |id: usize| {
        let region = resolved.regions[id].filter(|region| region.width == region.height)?;
        let info = &resolved.slides[region.slide as usize];
        Some(Shape {
            level: region.level.into(),
            size: region.width.into(),
            size_at_level0: region.extent(info)[0],
            output: resolved.output.0,
            slide_mpp: info.plausible_mpp(reader.set.details[reader.set.slide_of(id)].mpp),
        })
    };
    file.ids.clone().map(shape).reduce(|first, next| first.filter(|_| first == next))?
}
