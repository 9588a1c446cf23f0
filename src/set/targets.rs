//! What a set holds for each sample, other than one class.

use std::sync::Arc;

use super::paired_masks::PairedMasks;
use crate::order::{Digest, Fingerprint};
use crate::table::{Ragged, Vectors};

#[derive(Clone, Default)]
pub(crate) struct SampleTargets {
    pub vectors: Option<Arc<Vectors>>,
    pub masks: Option<PairedMasks>,
    pub boxes: Option<Arc<SampleBoxes>>,
}

#[derive(Clone, Copy)]
pub(crate) struct LabelledBox {
    /// Left, top, right and bottom.
    pub corners: [f32; 4],
    pub label: u32,
}

pub(crate) struct SampleBoxes {
    pub boxes: Ragged<LabelledBox>,
    /// For each image.
    pub notes: Vec<BoxNotes>,
    /// Whether a box that reaches well outside its image makes that a bad sample. Otherwise it is clipped.
    pub must_lie_inside: bool,
    pub classes: Arc<[String]>,
}

/// What an annotation file says of one image, beside its boxes.
#[derive(Clone, Default)]
pub(crate) struct BoxNotes {
    /// The size of the image on which they were drawn.
    pub stated_size: Option<(usize, usize)>,
    /// Why they cannot be right.
    pub fault: Option<String>,
}

impl SampleTargets {
    pub(crate) fn is_empty(&self) -> bool {
        self.vectors.is_none() && !self.have_places()
    }

    /// Whether any are tied to places in the image.
    pub(crate) fn have_places(&self) -> bool {
        self.masks.is_some() || self.boxes.is_some()
    }

    pub(crate) fn subset(&self, ids: &[usize]) -> Self {
        let vectors = self.vectors.as_deref().map(|vectors| match vectors {
            Vectors::Classes(lists) => Vectors::Classes(lists.subset(ids)),
            Vectors::Values(rows) => Vectors::Values(rows.subset(ids)),
        });
        let boxes = self.boxes.as_deref().map(|all| SampleBoxes {
            boxes: all.boxes.subset(ids),
            notes: ids.iter().map(|&id| all.notes[id].clone()).collect(),
            must_lie_inside: all.must_lie_inside,
            classes: all.classes.clone(),
        });
        Self {
            vectors: vectors.map(Arc::new),
            masks: self.masks.as_ref().map(|masks| masks.subset(ids)),
            boxes: boxes.map(Arc::new),
        }
    }

    pub(crate) fn fingerprint(&self, class_count: usize, fingerprint: &mut Fingerprint) {
        match self.vectors.as_deref() {
            Some(Vectors::Classes(lists)) => {
                let digest = digest_rows(lists.rows().map(bytemuck::cast_slice));
                fingerprint.set("targets", format!("lists of {class_count} classes {digest}"));
            }
            Some(Vectors::Values(rows)) => fingerprint
                .set("targets", format!("values {}", digest_rows(rows.rows().map(bytemuck::cast_slice)))),
            None => {}
        }
        if let Some(masks) = &self.masks {
            fingerprint.set("masks", masks.describe());
        }
        if let Some(all) = &self.boxes {
            let add_box = |digest: Digest, each: &LabelledBox| {
                digest.bytes(bytemuck::bytes_of(&each.corners)).number(each.label.into())
            };
            let add_row = |digest: Digest, row: &[LabelledBox]| {
                row.iter().fold(digest.number(row.len() as u64), add_box)
            };
            fingerprint.set("boxes", all.boxes.rows().fold(Digest::default(), add_row));
        }
    }
}

fn digest_rows<'a>(rows: impl Iterator<Item = &'a [u8]>) -> Digest {
    rows.fold(Digest::default(), Digest::bytes)
}
