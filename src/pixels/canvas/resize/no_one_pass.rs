//! Stands in for `one_pass` on processors that take the separate steps.

use tch::Kind;

use super::{Resampling, Resizer};
use crate::pixels::canvas::rows::{CanvasRows, RowSource};
use crate::pixels::canvas::{Canvas, Decoded};
use crate::pixels::format::Packing;

pub(crate) enum OnePass {}

impl OnePass {
    pub(crate) fn new(_: Resampling, _: bool) -> Option<Self> {
        None
    }

    pub(crate) fn rows_of<'a>(&self, _: Decoded<'a>) -> Option<CanvasRows<'a>> {
        match *self {}
    }

    pub(crate) fn write(&self, _: &mut dyn RowSource, _: &mut Resizer, _: &Packing, _: Kind, _: &mut [u8]) {
        match *self {}
    }

    pub(crate) fn render(&self, _: &mut dyn RowSource, _: &mut Resizer, _: &mut Canvas) {
        match *self {}
    }
}
