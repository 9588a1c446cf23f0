//! Stands for `remote.rs` in a build without object stores.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::access::Access;
use super::listing::Contents;
use super::stamp::Stamp;
use super::url::Url;
use crate::error::{Error, Result};

pub(super) enum Remote {}

impl Remote {
    pub(super) fn connect(_: &Url, _: &Access) -> Result<Self> {
        Err(Error::settings("reading a URL needs tch-feed's feature object-store, which this build lacks"))
    }

    pub(super) fn stamp(&self, _: &Path) -> Result<Stamp> {
        match *self {}
    }

    pub(super) fn contents(&self, _: &Path) -> Result<Contents> {
        match *self {}
    }

    pub(super) fn read(&self, _: &Path, _: u64) -> Result<Bytes> {
        match *self {}
    }

    pub(super) fn fetch_range(&self, _: &Path, _: Range<u64>) -> Result<Bytes> {
        match *self {}
    }

    pub(super) fn read_range(&self, _: &Path, _: Stamp, _: Range<u64>) -> Result<Bytes> {
        match *self {}
    }
}
