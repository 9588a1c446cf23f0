//! A folder of feature files, as an extraction finds it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::preparation::{Preparation, Standard};
use super::provenance::Provenance;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::features::reading::FeatureFile;
use crate::logging::warning;
use crate::order::Shard;
use crate::slides::file::content_ids;
use crate::slides::patches::{FAILURES_HEADER, save_failures};
use crate::stats::Skip;
use crate::{parallel, storage};

pub(super) const ANOTHER_FOLDER: &str = "remove it, or extract into another folder";

/// A slide as its name, from which its feature file gets its own, and its path.
pub(super) type NamedSlide<'a> = (&'a OsStr, &'a Path);

/// What a file that is already there says of itself.
pub(super) struct FinishedFile {
    pub version: Option<usize>,
    pub patches: usize,
    pub provenance: Provenance,
    width: Option<usize>,
    encoder: Option<String>,
    preparation: Preparation,
    /// The names of its labels, as JSON.
    classes: Option<String>,
}

pub(super) struct Folder {
    path: PathBuf,
    /// A file that cannot be read matters only to the slide that it is for.
    files: BTreeMap<PathBuf, Result<FinishedFile>>,
    /// What new files have to be like.
    pub standard: Standard,
    /// Where this shard lists its failures.
    failures_file: PathBuf,
}

impl Folder {
    /// Fails if the user has a file with the name of the shard's table of failures.
    pub(super) fn open(path: &Path, shard: Shard) -> Result<Self> {
        let failed = |e| Error::io(path, e);
        storage::require_local_output(path)?;
        fs::create_dir_all(path).map_err(failed)?;
        let failures_file = path.join(match shard.world() {
            1 => "failed-slides.csv".into(),
            world => format!("failed-slides-{}-of-{world}.csv", shard.rank()),
        });
        storage::require_own(&failures_file, FAILURES_HEADER.join(",").as_bytes())?;
        storage::remove_leftovers([&failures_file]);
        let present = fs::read_dir(path).map_err(failed)?.flatten().map(|entry| entry.path());
        let files: Vec<_> = present.filter(|file| storage::has_extension(file, &["h5"])).collect();
        let read = |file: &FeatureFile| {
            Ok(FinishedFile {
                version: file.version()?,
                patches: file.len()?,
                width: file.width()?,
                provenance: Provenance::read(file)?,
                encoder: file.encoder()?,
                preparation: Preparation::read(file)?,
                classes: file.dataset("labels")?.map_or(Ok(None), |labels| labels.text("classes"))?,
            })
        };
        let finished = parallel::map_waiting(parallel::cores(), &files, |file| FeatureFile::with(file, read));
        let files: BTreeMap<_, _> = files.into_iter().zip(finished).collect();
        let mut standard = Standard::default();
        for (path, file) in &files {
            file.iter().for_each(|file| standard.add(path, &file.preparation));
        }
        Ok(Self { path: path.into(), files, standard, failures_file })
    }

    fn sound_files(&self) -> impl Iterator<Item = (&PathBuf, &FinishedFile)> {
        self.files.iter().filter_map(|(path, file)| Some((path, file.as_ref().ok()?)))
    }

    /// Fails if any file names another encoder.
    pub(super) fn check_encoder(&self, own: Option<&str>) -> Result<()> {
        let mut named = self.sound_files().filter_map(|(path, file)| Some((path, file.encoder.as_deref()?)));
        let Some((path, other)) = named.find(|&(_, encoder)| Some(encoder) != own) else { return Ok(()) };
        let message = format!(
            "this file was made by another encoder ({other}) than this one ({})",
            own.unwrap_or("not named")
        );
        Err(Error::settings(message).at(path).hint("give each encoder its own folder"))
    }

    /// Fails if a finished file was made from another slide than the one that now has its name. A slide that cannot
    /// be read, as after it was archived, is taken on trust.
    pub(super) fn check_slides<'a>(&self, slides: impl Iterator<Item = NamedSlide<'a>>) -> Result<()> {
        let recorded = |(name, slide): NamedSlide<'a>| {
            let file = self.file_of(name);
            let made_from = self.files.get(&file)?.as_ref().ok()?.provenance.slide?;
            Some((file, slide, made_from))
        };
        let finished: Vec<_> = slides.filter_map(recorded).collect();
        let found = content_ids(finished.iter().map(|&(_, slide, _)| slide))?;
        let mut stale =
            finished.iter().zip(found).filter(|((.., then), now)| now.is_some_and(|now| now != *then));
        let Some(((file, slide, _), _)) = stale.next() else { return Ok(()) };
        let mut message = format!("this file was made from another slide than {} is now", slide.display());
        if let more @ 1.. = stale.count() {
            message += &format!(", and so were {more} more");
        }
        Err(Error::settings(message).at(file).hint(ANOTHER_FOLDER))
    }

    pub(super) fn warn_of_unnamed_encoders(&self) {
        if let Some((path, _)) = self.sound_files().find(|(_, file)| file.encoder.is_none()) {
            warning!("{}: it does not name its encoder, so check that it is of this one", path.display());
        }
    }

    /// Fails if a class number would mean one thing in the new files and another in those that are there.
    pub(super) fn check_classes(&self, own: &[String]) -> Result<()> {
        let disagrees = |classes: &String| {
            let theirs: Vec<String> = serde_json::from_str(classes).unwrap_or_default();
            theirs.iter().zip(own).any(|(theirs, own)| theirs != own)
        };
        let mut labelled = self.sound_files().filter_map(|(path, file)| Some((path, file.classes.as_ref()?)));
        let Some((path, classes)) = labelled.find(|(_, classes)| disagrees(classes)) else { return Ok(()) };
        let message =
            format!("its labels are numbers in {classes}, but those of the new files would be in {own:?}");
        let cure = message!("give its classes first, and then any others, with {}", Setting::CohortClasses);
        Err(Error::settings(message).at(path).hint(cure))
    }

    /// The number of features of a patch in the files so far.
    pub(super) fn width(&self) -> Option<usize> {
        self.sound_files().find_map(|(_, file)| file.width)
    }

    pub(super) fn file_of(&self, name: &OsStr) -> PathBuf {
        let mut name = name.to_owned();
        name.push(".h5");
        self.path.join(name)
    }

    /// Fails if two slides would share a file.
    pub(super) fn check_names(&self, slides: &[NamedSlide]) -> Result<()> {
        let mut owners = HashMap::new();
        for &(name, slide) in slides {
            if let Some(other) = owners.insert(name, slide) {
                let message =
                    format!("both {} and {} would be written here", other.display(), slide.display());
                return Err(Error::settings(message).at(&self.file_of(name)));
            }
        }
        Ok(())
    }

    pub(super) fn finished(&self, file: &Path) -> Result<Option<&FinishedFile>> {
        self.files
            .get(file)
            .map(|read| read.as_ref().map_err(|error| error.duplicate().hint(ANOTHER_FOLDER)))
            .transpose()
    }

    /// Writes the table of a shard's failures and gives its path, or removes an earlier one if there are none.
    pub(super) fn note_failures(self, failures: &[Skip]) -> Result<Option<PathBuf>> {
        let path = self.failures_file;
        if !failures.is_empty() {
            return save_failures(failures, &path).map(|()| Some(path));
        }
        if path.is_file() {
            fs::remove_file(&path).map_err(|e| Error::io(&path, e))?;
        }
        Ok(None)
    }
}
