//! Stands for `tiff.rs` in a build without it.

use image::DynamicImage;
use image::metadata::Orientation;

use crate::error::{Error, Result};

/// It has no values, since no file opens.
pub(super) enum Tiff {}

impl Tiff {
    pub(super) fn open(_: &[u8], _: usize) -> Result<Self> {
        Err(Error::settings("reading this TIFF needs tch-feed's feature rare-tiffs, which this build lacks"))
    }

    pub(super) fn is_deep(&self) -> bool {
        match *self {}
    }

    pub(super) fn size(&self) -> (usize, usize) {
        match *self {}
    }

    pub(super) fn stated_white(&self) -> Option<f64> {
        match *self {}
    }

    pub(super) fn check_kind(&self, _: bool) -> Result<()> {
        match *self {}
    }

    pub(super) fn is_misread_by_image(&self) -> bool {
        match *self {}
    }

    pub(super) fn orientation(&self) -> Option<Orientation> {
        match *self {}
    }

    pub(super) fn ids(&self) -> Result<(Vec<u16>, usize)> {
        match *self {}
    }

    pub(super) fn decode(&self, _: bool) -> Result<DynamicImage> {
        match *self {}
    }
}
