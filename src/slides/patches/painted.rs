//! The kind of column whose masks are painted from a slide's annotations, wherever a patch lies.

use tch::Kind;

use super::annotations::Annotations;
use crate::error::{Error, Result};
use crate::loader::{Field, Job, NamedTensors};
use crate::order::Digest;
use crate::packer::on_host;
use crate::pixels::Picture;
use crate::pixels::canvas::Pixel;
use crate::pixels::canvas::scratch::Scratch;
use crate::pixels::trail::move_mask;
use crate::set::columns::{Column, ColumnKind, FindTensor, ReaderFacts, RenderedSample};

/// A mask's id for the pixels that an augmentation brings in from outside the patch.
pub(super) const IGNORED_ID: i64 = 255;

pub(super) struct PaintedMasks {
    /// The annotations of each slide of the set.
    pub slides: Vec<Annotations>,
    /// A pixel's id is the position here of its region's class.
    pub classes: Vec<String>,
    /// For each row, the position of its annotations in `slides`.
    pub slide_of_row: Vec<u32>,
}

impl ColumnKind for PaintedMasks {
    fn len(&self) -> usize {
        self.slide_of_row.len()
    }

    fn fields(&self, name: &str, facts: &ReaderFacts) -> Vec<Field> {
        let (width, height) = facts.size;
        vec![Field::new::<u8>(name, &[height, width])]
    }

    fn write(&self, name: &str, row: usize, sample: &mut RenderedSample, job: &mut Job) -> Result<()> {
        let trail = sample.trail()?;
        let area = trail.on_slide.expect("only a set of patches has this kind");
        let id_of = |class: &str| self.classes.iter().position(|name| name == class).unwrap_or(0) as Pixel;
        Scratch::with(|Scratch { image, spare, .. }| {
            image.reshape(trail.size.0, trail.size.1);
            self.slides[self.slide_of_row[row] as usize].paint(area.corner, area.extent, id_of, image);
            move_mask(&trail.motions, image, spare);
            for (to, &id) in job.cell::<u8>(name).iter_mut().zip(image.pixels()) {
                *to = id.min(IGNORED_ID as Pixel) as u8;
            }
        });
        Ok(())
    }

    fn digest(&self, digest: Digest, _: usize) -> Digest {
        digest
    }

    fn describe(&self, _: Digest) -> String {
        let digest = Digest::of(self.slides.iter().map(|annotations| annotations.digest().value()));
        format!("{} {digest}", self.classes.join(", "))
    }

    fn moves_with_pixels(&self) -> bool {
        true
    }

    fn finish(&self, name: &str, tensors: &mut NamedTensors) -> Result<()> {
        tensors.update(name, |masks| Ok(masks.f_to_kind(Kind::Int64)?))
    }

    fn concat(&self, columns: &[Column]) -> Option<Result<Column>> {
        let mut joined = Self { slides: Vec::new(), classes: self.classes.clone(), slide_of_row: Vec::new() };
        for column in columns {
            let own = column.of_kind::<Self>()?;
            // The user chose these ids, so they are not numbered anew.
            if own.classes != self.classes {
                let message = format!("one has the classes {:?} and another {:?}", self.classes, own.classes);
                return Some(Err(Error::settings(message).hint("give all the same")));
            }
            let first = joined.slides.len() as u32;
            joined
                .slide_of_row
                .extend((0..column.len()).map(|id| first + own.slide_of_row[column.locate(id).1]));
            joined.slides.extend_from_slice(&own.slides);
        }
        Some(Ok(Column::new(joined)))
    }

    fn draw(&self, name: &str, find: &FindTensor, row: usize, picture: &mut Picture) -> Result<()> {
        picture.tint(&on_host(&find(name)?.f_get(row as i64)?.f_to_kind(Kind::Int64)?)?, IGNORED_ID)
    }
}
