//! What a set holds for each sample, other than one class.

use std::sync::Arc;

use crate::order::{Digest, Fingerprint};
use crate::table::Vectors;

#[derive(Clone, Default)]
pub(super) struct SampleTargets {
    pub vectors: Option<Arc<Vectors>>,
}

impl SampleTargets {
    pub(super) fn is_empty(&self) -> bool {
        self.vectors.is_none()
    }

    pub(super) fn subset(&self, ids: &[usize]) -> Self {
        let vectors = self.vectors.as_deref().map(|vectors| match vectors {
            Vectors::Classes(lists) => Vectors::Classes(lists.subset(ids)),
            Vectors::Values(rows) => Vectors::Values(rows.subset(ids)),
        });
        Self { vectors: vectors.map(Arc::new) }
    }

    pub(super) fn fingerprint(&self, class_count: usize, fingerprint: &mut Fingerprint) {
        match self.vectors.as_deref() {
            Some(Vectors::Classes(lists)) => {
                let digest = digest_rows(lists.rows().map(bytemuck::cast_slice));
                fingerprint.set("targets", format!("lists of {class_count} classes {digest}"));
            }
            Some(Vectors::Values(rows)) => fingerprint
                .set("targets", format!("values {}", digest_rows(rows.rows().map(bytemuck::cast_slice)))),
            None => {}
        }
    }
}

fn digest_rows<'a>(rows: impl Iterator<Item = &'a [u8]>) -> Digest {
    rows.fold(Digest::default(), Digest::bytes)
}
