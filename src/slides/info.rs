//! What is known of a slide without keeping it open.

use std::path::{Path, PathBuf};

use openslide_rs::OpenSlide;

use super::direct::{self, Tiles};
use super::level::Level;
use crate::error::{Error, Result, bad_data, require};
use crate::pixels::canvas::Rect;
use crate::storage;

/// No scanner is outside this range, but the 72 dpi of an image editor is.
pub(super) const PLAUSIBLE_MPP: std::ops::RangeInclusive<f64> = 0.01..=50.0;
/// How far a level's downsample may exceed the one wanted, so that 4.003 counts as 4.
const TOLERANCE: f64 = 1.01;

pub(super) struct Info {
    pub path: PathBuf,
    pub levels: Vec<Level>,
    /// For each level, its tiles if the direct path can read them.
    pub tiles: Vec<Option<Tiles>>,
    pub mpp: Option<f64>,
    /// The scanned area, at level 0.
    pub bounds: Rect,
    pub background: [u8; 3],
}

pub(super) fn open_handle(path: &Path) -> Result<OpenSlide> {
    storage::open(path)?;
    OpenSlide::new(path).map_err(|error| {
        let cause = error.to_string().replace(&*path.to_string_lossy(), "");
        failure(path, format!("OpenSlide cannot open it: {}", cause.trim_end_matches([' ', ':'])))
    })
}

/// An error of OpenSlide's. Those have no numbers, and blame the slide where descriptors ran out.
pub(super) fn failure(path: &Path, message: String) -> Error {
    const TROUBLE: [&str; 4] =
        ["Too many open files", "Cannot allocate memory", "Input/output error", "Stale file handle"];
    if TROUBLE.iter().any(|cause| message.contains(cause)) {
        return Error::trouble(message).at(path);
    }
    storage::check_spare_descriptors(path).err().unwrap_or_else(|| Error::data(message).at(path))
}

impl Info {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let handle = open_handle(path)?;
        let property = |name: &str| handle.property_value(&format!("openslide.{name}")).ok();
        let number = |name: &str| property(name)?.parse::<f64>().ok();
        let sizes = handle.all_level_dimensions().iter().zip(handle.all_level_downsamples());
        let levels: Vec<_> = sizes
            .map(|(size, &downsample)| Level { width: size.w as usize, height: size.h as usize, downsample })
            .collect();
        if levels.is_empty()
            || levels.iter().any(|level| level.width * level.height == 0 || !level.downsample.is_normal())
        {
            return Err(Error::data("the slide has an empty level").at(path));
        }
        let vendor = property("vendor").unwrap_or_default();
        // OpenSlide 4 works this out for generic TIFF, and 3.4.1 does not.
        let from_resolution = || {
            let tag = |name: &str| {
                handle.property_value(&format!("tiff.{name}")).ok().filter(|_| vendor == "generic-tiff")
            };
            let microns = match tag("ResolutionUnit")?.as_str() {
                "centimeter" => 10_000.0,
                "inch" => 25_400.0,
                _ => return None,
            };
            Some(microns / tag("XResolution")?.parse::<f64>().ok()?)
        };
        let extent = |start, len, whole: usize| {
            let start = number(start).map_or(0, |start| (start as usize).min(whole));
            (start, number(len).map_or(whole, |len| len as usize).min(whole - start))
        };
        let (x, width) = extent("bounds-x", "bounds-width", levels[0].width);
        let (y, height) = extent("bounds-y", "bounds-height", levels[0].height);
        let colour = property("background-color").and_then(|hex| u32::from_str_radix(&hex, 16).ok());
        let [_, background @ ..] = colour.unwrap_or(0xFF_FF_FF).to_be_bytes();
        Ok(Self {
            path: path.into(),
            tiles: direct::survey(&storage::open(path)?.0, &vendor, &levels),
            mpp: number("mpp-x").or_else(from_resolution),
            bounds: Rect { x, y, width, height },
            background,
            levels,
        })
    }

    pub(super) fn level(&self, level: usize) -> Result<Level> {
        require!(
            level < self.levels.len(),
            "there is no level {level}; the slide's levels are 0 to {}",
            self.levels.len() - 1
        );
        Ok(self.levels[level])
    }

    /// The coarsest level that needs no enlarging for this downsample.
    pub(super) fn best_level(&self, downsample: f64) -> usize {
        self.levels.iter().rposition(|level| level.downsample <= downsample * TOLERANCE).unwrap_or(0)
    }

    /// The level and the size there, for a patch of `size` pixels that each cover `downsample` pixels
    /// of level 0. Within the tolerance nothing is resized.
    pub(super) fn fit(&self, size: usize, downsample: f64) -> (usize, usize) {
        let level = self.best_level(downsample);
        let ratio = downsample / self.levels[level].downsample;
        (
            level,
            if (1.0 / TOLERANCE..=TOLERANCE).contains(&ratio) {
                size
            } else {
                (size as f64 * ratio).round() as usize
            },
        )
    }

    /// The downsample that gives `wanted` microns a pixel, where the user may have given the slide's.
    pub(super) fn downsample_for(&self, wanted: f64, given: Option<f64>) -> Result<f64> {
        const CURE: &str = "give it with with_mpp or a slide_mpp column";
        require!(wanted > 0.0 && wanted.is_finite(), "the mpp asked for is {wanted}, but must be above 0");
        match given.or(self.mpp) {
            Some(own) if PLAUSIBLE_MPP.contains(&own) => Ok(wanted / own),
            Some(own) => bad_data!("the slide's mpp is {own}, which is not plausible; {CURE}"),
            None => bad_data!("the slide does not state its mpp (microns per pixel); {CURE}"),
        }
    }
}
