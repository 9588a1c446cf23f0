//! What a feature file holds, and how it is written.

use std::path::Path;

use rust_hdf5::{H5Dataset, H5File, H5Type, VarLenUnicode};

use super::file::{FORMAT_VERSION, FeatureFile};
use super::preparation::{PixelSettings, Preparation};
use crate::error::{Error, ErrorKind, Result};
use crate::order::Digest;
use crate::slides::labels::Labels;
use crate::storage::{self, ContentId};

/// What a later run needs to know of a file.
#[derive(Clone, Default)]
pub(super) struct Stamp {
    /// A hash of the patches and settings. From version 2 on it takes in their labels.
    pub source: Option<usize>,
    /// A hash of what decides the patches, so that they need not be found again.
    pub recipe: Option<usize>,
    /// The files of the first two releases lack it.
    pub slide: Option<ContentId>,
    pub skipped: usize,
    pub encoder: Option<String>,
}

impl Stamp {
    /// 52 bits, so that it is exact in whatever reads it as a float.
    pub(super) fn hash(digest: Digest) -> Option<usize> {
        Some(digest.value() as usize >> 12)
    }

    pub(super) fn read(file: &FeatureFile) -> Result<Self> {
        Ok(Self {
            source: file.number("tch_feed_source")?,
            recipe: file.number("tch_feed_recipe")?,
            slide: file.text("tch_feed_slide")?.map(|text| text.parse()).transpose()?,
            skipped: file.number("tch_feed_skipped")?.unwrap_or(0),
            encoder: file.encoder()?,
        })
    }
}

/// What all of a slide's patches have in common, if they are squares of one size.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub level: usize,
    pub size: usize,
    pub size_at_level0: f64,
    /// As the encoder got them.
    pub output: usize,
    pub slide_mpp: Option<f64>,
}

impl Shape {
    /// Of what the encoder got.
    fn mpp(self) -> Option<f64> {
        Some(self.slide_mpp? * self.size_at_level0 / self.output as f64)
    }
}

#[derive(Default)]
pub(super) struct Record {
    pub name: String,
    pub shape: Option<Shape>,
    pub settings: Option<PixelSettings>,
    pub stamp: Stamp,
    /// x and y of each patch.
    pub corners: Vec<i64>,
    pub features: Vec<f32>,
    pub labels: Labels,
}

impl Record {
    pub(super) fn preparation(&self) -> Preparation {
        Preparation {
            settings: self.settings.clone(),
            side: self.shape.map(|shape| shape.output),
            read_as: self.shape.map(|shape| (shape.level, shape.size)),
            side_at_level0: self.shape.map(|shape| shape.size_at_level0),
            mpp: self.shape.and_then(Shape::mpp),
        }
    }

    /// Atomically. A patch has `width` features.
    pub(super) fn write(&self, path: &Path, width: usize) -> Result<()> {
        storage::replace(path, |partial| {
            self.fill(partial, width).map_err(|error| Error::new(ErrorKind::Io, error).at(path))
        })
    }

    fn fill(&self, path: &Path, width: usize) -> rust_hdf5::Result<()> {
        let rows = self.corners.len() / 2;
        let file = H5File::options().no_locking().create(path)?;
        let features = add_dataset(&file, "features", &[rows, width], &self.features)?;
        add_text(&features, "name", &self.name)?;
        self.stamp.encoder.iter().try_for_each(|encoder| add_text(&features, "encoder", encoder))?;
        self.describe(&add_dataset(&file, "coords", &[rows, 2], &self.corners)?)?;
        match &self.labels {
            Labels::None => {}
            Labels::Values(values, shape) => {
                drop(add_dataset(&file, "labels", &[&[rows], &shape[..]].concat(), values)?)
            }
            Labels::Classes(classes, names, _) => {
                let classes: Vec<i64> = classes.iter().map(|&class| class.into()).collect();
                let labels = add_dataset(&file, "labels", &[rows], &classes)?;
                add_text(&labels, "classes", &serde_json::json!(names).to_string())?;
            }
        }
        file.close()
    }

    fn describe(&self, coords: &H5Dataset) -> rust_hdf5::Result<()> {
        let shape = self.shape;
        add_text(coords, "name", &self.name)?;
        if let Some(slide) = self.stamp.slide {
            add_text(coords, "tch_feed_slide", &slide.to_string())?;
        }
        if let Some(settings) = &self.settings {
            add_text(coords, "tch_feed_settings", &serde_json::json!(settings).to_string())?;
        }
        let wholes = [
            ("patch_size", shape.map(|shape| shape.size)),
            ("patch_level", shape.map(|shape| shape.level)),
            ("patch_size_level0", shape.map(|shape| shape.size_at_level0.round() as usize)),
            ("patch_resize", shape.filter(|shape| shape.output != shape.size).map(|shape| shape.output)),
            ("tch_feed_version", Some(FORMAT_VERSION)),
            ("tch_feed_source", self.stamp.source),
            ("tch_feed_recipe", self.stamp.recipe),
            ("tch_feed_skipped", Some(self.stamp.skipped)),
        ];
        let reals =
            [("mpp", shape.and_then(Shape::mpp)), ("level0_mpp", shape.and_then(|shape| shape.slide_mpp))];
        wholes
            .into_iter()
            .try_for_each(|(name, value)| add_number(coords, name, value.map(|value| value as i64)))?;
        reals.into_iter().try_for_each(|(name, value)| add_number(coords, name, value))
    }
}

fn add_dataset<T: H5Type>(
    file: &H5File,
    name: &str,
    shape: &[usize],
    values: &[T],
) -> rust_hdf5::Result<H5Dataset> {
    let dataset = file
        .new_dataset::<T>()
        .shape(shape.iter().map(|&len| len as u64).collect::<Vec<_>>())
        .create(name)?;
    if !values.is_empty() {
        dataset.write_raw(values)?;
    }
    Ok(dataset)
}

fn add_number<T: H5Type>(dataset: &H5Dataset, name: &str, value: Option<T>) -> rust_hdf5::Result<()> {
    value.map_or(Ok(()), |value| dataset.new_attr::<T>().shape(()).create(name)?.write_numeric(&value))
}

fn add_text(dataset: &H5Dataset, name: &str, text: &str) -> rust_hdf5::Result<()> {
    dataset.new_attr::<VarLenUnicode>().shape(()).create(name)?.write_string(text)
}
