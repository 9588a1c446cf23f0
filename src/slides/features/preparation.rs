//! How a file's patches were prepared for the encoder. Features can be compared only if that was alike.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::file::FeatureFile;
use crate::error::{Error, Result};
use crate::order::Fingerprint;
use crate::slides::level::{ONE_SCALE, are_one_magnification};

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

/// Whatever a file says of it. Other programs' files say nothing, and those of earlier releases have no settings.
#[derive(Clone, Default)]
pub(crate) struct Preparation {
    pub(super) settings: Option<PixelSettings>,
    /// The side of what the encoder got.
    pub(super) side: Option<usize>,
    /// The level, and the side of a patch there.
    pub(super) read_as: Option<(usize, usize)>,
    pub(super) side_at_level0: Option<f64>,
    /// Of what the encoder got.
    pub(super) mpp: Option<f64>,
}

impl Preparation {
    pub(crate) fn of_file(file: &FeatureFile) -> Result<Self> {
        if file.version()?.is_none() {
            return Ok(Self::default());
        }
        let invalid = |e| Error::data(format!("the attribute tch_feed_settings is damaged: {e}"));
        let settings =
            file.text("tch_feed_settings")?.map(|json| serde_json::from_str(&json).map_err(invalid));
        let size = file.number("patch_size")?;
        Ok(Self {
            settings: settings.transpose()?,
            side: file.number("patch_resize")?.or(size),
            read_as: file.number("patch_level")?.zip(size),
            side_at_level0: file.real("patch_size_level0")?,
            mpp: file.real("mpp")?,
        })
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
pub(crate) struct Standard<'a>(Vec<(&'a Path, &'a Preparation)>);

impl<'a> Standard<'a> {
    pub(crate) fn among(files: impl Iterator<Item = (&'a Path, &'a Preparation)> + Clone) -> Self {
        let kinds: [fn(&Preparation) -> bool; 3] =
            [|each| each.side.is_some(), |each| each.mpp.is_some(), |each| each.settings.is_some()];
        Self(kinds.into_iter().filter_map(|states| files.clone().find(|(_, each)| states(each))).collect())
    }

    /// `subject` is what the message calls the one that is checked.
    pub(crate) fn check(&self, own: &Preparation, subject: impl std::fmt::Display) -> Result<()> {
        for (path, standard) in &self.0 {
            if let Some((name, [theirs, own])) = standard.difference(own) {
                let message =
                    format!("its patches were encoded with another {name} ({theirs}) than {subject} ({own})");
                let cure = if name == "scale" { ONE_SCALE } else { "give each setting its own folder" };
                return Err(Error::settings(message).at(path).hint(cure));
            }
        }
        Ok(())
    }
}
