//! Sets whose samples have several classes, or values.

use super::ImageSet;
use crate::error::{Result, require};
use crate::table::{LARGEST_LABEL, Ragged, Vectors};

impl ImageSet {
    /// Gives each sample a list of class numbers in place of its label. Batches then have `[n, classes]` labels
    /// of 0 and 1. To read them from a table, see [`Listing::targets`](super::Listing::targets).
    pub fn with_multi_labels(
        self,
        lists: impl IntoIterator<Item = impl IntoIterator<Item = i64>>,
    ) -> Result<Self> {
        let lists: Ragged<i64> = lists.into_iter().collect();
        for (id, list) in lists.rows().enumerate() {
            require!(
                list.iter().all(|class| (0..=LARGEST_LABEL).contains(class)),
                "image {id} has the labels {list:?}, but each must be from 0 to {LARGEST_LABEL}"
            );
        }
        let lists = lists.rows().map(|list| list.iter().map(|&class| class as i32));
        self.with_vectors(Vectors::Classes(lists.collect()), Vec::new())
    }

    /// Gives each sample k numbers in place of its label. Batches then have `[n, k]` labels.
    pub fn with_value_rows(
        self,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = f32>>,
    ) -> Result<Self> {
        let rows: Ragged<f32> = rows.into_iter().collect();
        for (id, row) in rows.rows().enumerate() {
            let is_sound = !row.is_empty()
                && row.len() == rows.row(0).len()
                && row.iter().all(|value| value.is_finite());
            require!(
                is_sound,
                "image {id} has the values {row:?}, but each must have as many as the first, all finite"
            );
        }
        self.with_vectors(Vectors::Values(rows), Vec::new())
    }

    /// A sample's row of a batch's labels, if the set has several classes or values for each. Panics if `id` is
    /// out of range.
    pub fn label_vector(&self, id: usize) -> Option<Vec<f32>> {
        let mut row = vec![0.0; self.vector_width()?];
        self.write_vector(id, &mut row);
        Some(row)
    }

    pub(crate) fn vector_width(&self) -> Option<usize> {
        self.targets.vectors.as_deref().map(|vectors| match vectors {
            Vectors::Classes(_) => self.class_count(),
            Vectors::Values(rows) => rows.row(0).len(),
        })
    }

    pub(crate) fn write_vector(&self, id: usize, out: &mut [f32]) {
        match self.targets.vectors.as_deref() {
            Some(Vectors::Classes(lists)) => {
                out.fill(0.0);
                lists.row(id).iter().for_each(|&class| out[class as usize] = 1.0);
            }
            Some(Vectors::Values(rows)) => out.copy_from_slice(rows.row(id)),
            None => {}
        }
    }
}
