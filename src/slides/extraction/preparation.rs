//! How a file's patches were prepared for the encoder. Features can be compared only if that was alike.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::features::reading::FeatureFile;
use crate::features::writing::NewDataset;
use crate::order::Fingerprint;
use crate::slides::file::{are_one_magnification, one_scale};
use crate::slides::reader::SlideReader;
use crate::slides::resolve::Resolved;

/// A run's settings that change pixels, apart from the size of patches. Feature files hold them as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PixelSettings {
    /// It is `None` where a level was read as it is.
    pub asked_mpp: Option<f64>,
    /// Whether the user chose the level or the mpp.
    #[serde(default)]
    pub is_scale_meant: bool,
    pub entries: Fingerprint,
}

/// What a file states. Other programs' files state nothing, and older ones of ours have no settings. The sizes and
/// scales are there only if all of the file's patches are squares of one size.
#[derive(Clone, Default)]
pub(crate) struct Preparation {
    settings: Option<PixelSettings>,
    /// The side of a patch as the encoder got it.
    side: Option<usize>,
    /// The level, and the side of a patch there.
    read_as: Option<(usize, usize)>,
    side_at_level0: Option<f64>,
    /// The microns per pixel of a patch as the encoder got it.
    pub(super) mpp: Option<f64>,
    level0_mpp: Option<f64>,
}

impl Preparation {
    /// That of the reader's patches at `ids`, which are all of one slide.
    pub(super) fn of_patches(
        settings: PixelSettings,
        reader: &SlideReader,
        resolved: &Resolved,
        ids: Range<usize>,
    ) -> Self {
        let settings = Some(settings);
        let mut regions = resolved.regions[ids.clone()].iter().flatten();
        let common = regions.next().filter(|first| {
            let square = (first.level, first.width, first.width);
            first.height == first.width && regions.all(|next| (next.level, next.width, next.height) == square)
        });
        let Some(region) = common else { return Self { settings, ..Self::default() } };
        let info = &resolved.slides[region.slide as usize];
        let (side, side_at_level0) = (resolved.output.0, region.extent(info)[0]);
        let level0_mpp = info.plausible_mpp(reader.set.details[reader.set.slide_of(ids.start)].mpp);
        Self {
            settings,
            side: Some(side),
            read_as: Some((region.level.into(), region.width.into())),
            side_at_level0: Some(side_at_level0),
            mpp: level0_mpp.map(|mpp| mpp * side_at_level0 / side as f64),
            level0_mpp,
        }
    }

    pub(crate) fn read(file: &FeatureFile) -> Result<Self> {
        if file.version()?.is_none() {
            return Ok(Self::default());
        }
        let coords = &file.coords;
        let invalid = |e| Error::data(format!("the attribute tch_feed_settings is damaged: {e}"));
        let settings = coords.text("tch_feed_settings")?.map(|json| serde_json::from_str(&json));
        let size = coords.whole("patch_size")?;
        Ok(Self {
            settings: settings.transpose().map_err(invalid)?,
            side: coords.whole("patch_resize")?.or(size),
            read_as: coords.whole("patch_level")?.zip(size),
            side_at_level0: coords.real("patch_size_level0")?,
            mpp: coords.real("mpp")?,
            level0_mpp: coords.real("level0_mpp")?,
        })
    }

    pub(super) fn write(&self, coords: &NewDataset) -> Result<()> {
        let (level, size) = self.read_as.unzip();
        coords.set_text("tch_feed_settings", self.settings.as_ref().map(|own| serde_json::json!(own)))?;
        coords.set_whole("patch_size", size)?;
        coords.set_whole("patch_level", level)?;
        coords.set_whole("patch_size_level0", self.side_at_level0.map(|side| side.round() as usize))?;
        coords.set_whole("patch_resize", self.side.filter(|_| self.side != size))?;
        coords.set_number("mpp", self.mpp)?;
        coords.set_number("level0_mpp", self.level0_mpp)
    }

    /// What the two differ in, with each one's value.
    fn difference(&self, other: &Self) -> Option<(String, [String; 2])> {
        if let (Some(own), Some(theirs)) = (self.side, other.side)
            && own != theirs
        {
            return Some(("size".into(), [own, theirs].map(|side| side.to_string())));
        }
        if let Some(scales) = self.scale_difference(other) {
            return Some(("scale".into(), scales));
        }
        let (name, values) = self.settings.as_ref()?.entries.difference(&other.settings.as_ref()?.entries)?;
        let name = if name == "format" { "type, mean or std" } else { name };
        Some((name.into(), values.map(Into::into)))
    }

    fn scale_difference(&self, other: &Self) -> Option<[String; 2]> {
        let [asked, other_asked] = [self, other].map(|each| each.settings.as_ref()?.asked_mpp);
        // A file of an earlier release does not say whether its level was chosen, and is taken on trust.
        let is_meant = |each: &Self| each.settings.as_ref().is_none_or(|settings| settings.is_scale_meant);
        let is_one_level = self.read_as == other.read_as && (is_meant(self) || is_meant(other));
        let was_asked_alike = asked == other_asked && (asked.is_some() || is_one_level);
        if was_asked_alike {
            return None;
        }
        let (own, theirs, unit) = match self.mpp.zip(other.mpp) {
            Some((own, theirs)) => (own, theirs, "mpp"),
            None => (self.side_at_level0?, other.side_at_level0?, "pixels of level 0 a side"),
        };
        let differs = !are_one_magnification(own, theirs);
        differs.then(|| [own, theirs].map(|value| format!("{} {unit}", (value * 1000.0).round() / 1000.0)))
    }
}

/// The files of a folder that all others are held against: the first that states each kind of fact.
#[derive(Default)]
pub(crate) struct Standard([Option<(PathBuf, Preparation)>; 3]);

impl Standard {
    pub(crate) fn add(&mut self, path: &Path, file: &Preparation) {
        let stated = [file.side.is_some(), file.mpp.is_some(), file.settings.is_some()];
        for (first, _) in self.0.iter_mut().zip(stated).filter(|&(_, is_stated)| is_stated) {
            first.get_or_insert_with(|| (path.into(), file.clone()));
        }
    }

    /// `subject` is what the message calls the one that is checked.
    pub(crate) fn check(&self, own: &Preparation, subject: impl std::fmt::Display) -> Result<()> {
        for (path, standard) in self.0.iter().flatten() {
            if let Some((name, [theirs, own])) = standard.difference(own) {
                let message =
                    format!("its patches were encoded with another {name} ({theirs}) than {subject} ({own})");
                let cure =
                    if name == "scale" { one_scale() } else { "give each setting its own folder".into() };
                return Err(Error::settings(message).at(path).hint(cure));
            }
        }
        Ok(())
    }
}
