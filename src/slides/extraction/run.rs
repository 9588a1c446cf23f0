//! An extraction under way: which files are finished, and the making of the others.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::folder::{ANOTHER_FOLDER, Folder, NamedSlide};
use super::preparation::{PixelSettings, Preparation};
use super::provenance::Provenance;
use super::writer::{PendingFile, Writer};
use crate::error::{Error, Result, bad_data, require};
use crate::features::Extractor;
use crate::features::encoder::{Encode, Encoded, Encoder};
use crate::loader::LoaderBuilder;
use crate::logging::warning;
use crate::order::{Digest, Fingerprint, Phase, Shard};
use crate::set::columns::Labels;
use crate::slides::batch::PatchBatch;
use crate::slides::file::content_ids;
use crate::slides::reader::SlideReader;
use crate::slides::resolve::Resolved;
use crate::stats::Skip;
use crate::{parallel, storage};

/// The input of an extraction that writes one file for each slide.
pub struct OfSlides<Patches> {
    pub(super) patches: Patches,
    shard: Shard,
}

impl<Patches> Extractor<OfSlides<Patches>> {
    pub(super) fn of_slides(patches: Patches, folder: &Path) -> Self {
        Self::of(OfSlides { patches, shard: Shard::WHOLE }, folder)
    }

    /// Takes one rank's share of the slides.
    pub fn shard(mut self, shard: Shard) -> Self {
        self.input.shard = shard;
        self
    }
}

/// What an [`Extraction`](super::Extraction) did. Printing it gives a summary.
///
/// See the [example of `Extraction`](crate::slides::Extraction).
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
        let (written, kept) = (self.written.len(), self.kept.len());
        write!(f, "{written} files written, {kept} already finished, {} patches skipped", self.skipped)?;
        if let Some(path) = &self.failures_file {
            write!(f, ", {} slides failed (see {})", self.failed.len(), path.display())?;
        }
        Ok(())
    }
}

pub(super) struct FolderRun<'a> {
    pub folder: Folder,
    /// A hash of what decides the pixels, apart from where the patches are.
    pub settings: Digest,
    /// The hash of other settings that give the same pixels, under which a finished file counts too.
    pub equal_settings: Option<Digest>,
    /// What all files of the folder must have in common.
    pixel_settings: PixelSettings,
    encoder: Encoder<'a>,
    shard: Shard,
    outcome: Extracted,
}

impl<'a> FolderRun<'a> {
    /// Checks that the folder suits the encoder and the slides, and also gives the positions of this shard's slides.
    /// Only the settings of `reader` count. `grid_mpp` is that of the grid which lays the patches.
    pub(super) fn start<Patches>(
        extractor: &Extractor<OfSlides<Patches>>,
        reader: &SlideReader,
        grid_mpp: Option<f64>,
        slides: Vec<NamedSlide>,
        encode: Encode<'a>,
    ) -> Result<(Self, Vec<usize>)> {
        require!(
            reader.phase == Phase::Eval && reader.per_slide.is_none(),
            "extraction takes every patch in order, so it needs SlideReader::eval, and no random positions"
        );
        require!(
            reader.scales.is_empty(),
            "a patch has one row of features, so it cannot have several scales"
        );
        let mut entries = Fingerprint::default();
        reader.describe(&reader.packing()?, &mut entries);
        let settings = entries.digest();
        // These two decide the size and the scale, which are compared as they come out for each slide.
        entries.remove("geometry");
        entries.remove("mpp tolerance");
        entries.set("filter", reader.recipe.filter);
        let pixel_settings =
            PixelSettings { asked_mpp: reader.mpp.or(grid_mpp), is_scale_meant: false, entries };

        let shard = extractor.input.shard;
        let own: Vec<usize> = (shard.rank()..slides.len()).step_by(shard.world()).collect();
        let mut encoder = extractor.encoder(encode)?;
        let folder = Folder::open(&extractor.out, shard)?;
        encoder.width = folder.width();
        folder.check_encoder(encoder.name.as_deref())?;
        folder.check_names(&slides)?;
        folder.check_slides(own.iter().map(|&slide| slides[slide]))?;
        let outcome = Extracted::default();
        Ok((Self { folder, settings, equal_settings: None, pixel_settings, encoder, shard, outcome }, own))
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

    /// Makes the missing files of `slides`. Each is a position in the reader's set, with the hash of its recipe.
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
        let set = &reader.set;
        let has_failed =
            |slide: &PathBuf| resolved.failures.iter().any(|skip| skip.path.as_ref() == Some(slide));
        files.retain(|file| !has_failed(&set.slides[file.slide]));
        let contents = content_ids(files.iter().map(|file| set.slides[file.slide].as_path()))?;
        for (file, content) in files.iter_mut().zip(contents) {
            let is_scale_meant = reader.is_scale_meant(file.slide);
            let settings = PixelSettings { is_scale_meant, ..self.pixel_settings.clone() };
            file.provenance.slide = content;
            file.preparation = Preparation::of_patches(settings, &reader, &resolved, file.ids.clone());
            let slide = set.slides[file.slide].display();
            self.folder.standard.check(&file.preparation, format_args!("those of {slide} would be"))?;
        }
        // The files of the run's later loaders must be like these too.
        if let Some(first) = files.iter().find(|file| file.preparation.mpp.is_some()) {
            self.folder.standard.add(&first.path, &first.preparation);
        }
        let loader = builder.filter(|_| !resolved.slides.is_empty()).map(LoaderBuilder::build).transpose()?;
        // A loader warns of the slides that it skips. Without one, that is left to us.
        if loader.is_none() {
            resolved.failures.iter().for_each(|failure| warning!("skipped the slide {}", failure.message));
        }
        self.outcome.failed.extend(resolved.failures);

        if !files.is_empty() {
            self.folder.check_classes(set.classes())?;
        }
        let writer = Writer {
            files,
            gathered: Encoded { width: self.encoder.width.unwrap_or(0), ..Encoded::default() },
            set,
            encoder_name: self.encoder.name.clone(),
            skips_bad_slides,
            written: &mut self.outcome.written,
            failed: &mut self.outcome.failed,
        };
        writer.write_behind(|deliver| match &loader {
            Some(loader) => self.encoder.encode_all(loader, |batch| (batch.images, batch.ids), deliver),
            None => Ok(()),
        })?;
        self.outcome.skipped += loader.map_or(0, |loader| loader.stats().skipped);
        Ok(())
    }

    /// Keeps the finished files. Gives the missing ones, and the ids of their patches, slide by slide.
    fn survey(
        &mut self,
        reader: &SlideReader,
        slides: impl Iterator<Item = (usize, Option<usize>)>,
    ) -> Result<(VecDeque<PendingFile>, Vec<usize>)> {
        let set = &reader.set;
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
            let unlabelled = |settings| own.iter().fold(settings, |digest, &id| reader.digest(digest, id));
            let labelled = |settings| {
                own.iter()
                    .fold(unlabelled(settings), |digest, &id| digest_label(digest, &set.columns.labels, id))
            };
            if let Some(file) = self.folder.finished(&path)? {
                let was_made_with = |settings| {
                    let source =
                        if file.version == Some(1) { unlabelled(settings) } else { labelled(settings) };
                    file.provenance.source == Provenance::hash(source)
                };
                if !was_made_with(self.settings) && !self.equal_settings.is_some_and(was_made_with) {
                    return Err(Error::settings("this file was made from other patches or settings")
                        .at(&path)
                        .hint(ANOTHER_FOLDER));
                }
                if file.provenance.may_predate_the_slide(&path, &set.slides[slide]) {
                    // The patches are the same. With a new time on the file, later runs need not tile the slide again.
                    let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
                }
                self.keep(path, own.len().saturating_sub(file.patches));
                continue;
            }
            let provenance = Provenance {
                source: Provenance::hash(labelled(self.settings)),
                recipe,
                slide: None,
                skipped: 0,
            };
            let own_ids = ids.len()..ids.len() + own.len();
            files.push_back(PendingFile { slide, path, ids: own_ids, provenance, ..PendingFile::default() });
            ids.extend(own);
        }
        storage::remove_leftovers(files.iter().map(|file| &file.path));
        Ok((files, ids))
    }

    pub(super) fn finish(mut self) -> Result<Extracted> {
        let Extracted { written, kept, failed, .. } = &self.outcome;
        if self.encoder.name.is_some() {
            self.folder.warn_of_unnamed_encoders();
        }
        let failures_file = self.folder.note_failures(failed)?;
        // One shard of several may by chance have only bad slides. If it failed, its launcher would stop the others.
        if let Some(first) =
            failed.first().filter(|_| written.is_empty() && kept.is_empty() && self.shard.world() == 1)
        {
            bad_data!("every slide failed, the first being {}", first.message);
        }
        self.outcome.failures_file = failures_file;
        Ok(self.outcome)
    }
}

/// Takes in what one label means, whatever its number.
fn digest_label(digest: Digest, labels: &Labels, id: usize) -> Digest {
    match labels.class(id) {
        _ if labels.are_vectors() => digest.bytes(bytemuck::cast_slice(labels.values(id))),
        ..0 => digest,
        class if labels.names().is_empty() => digest.number(class as u64),
        class => digest.bytes(labels.names()[class as usize].as_bytes()),
    }
}
