//! From what the workers wrote to a batch's host tensors: dropped rows go, and ragged items are joined.

use tch::{Kind, Tensor};

use super::engine::Engine;
use super::field::{Field, Stacking, batch_bytes, check_batch_bytes};
use super::job::Note;
use super::schedule::Plan;
use crate::device::{Buffer, NamedTensors, offsets_name};
use crate::error::Result;

/// A batch whose jobs have all run.
pub(super) struct Written {
    pub plan: Plan,
    buffers: Vec<Buffer>,
    /// In the order of the jobs, so that nothing depends on timing.
    notes: Vec<Note>,
}

impl Written {
    /// # Safety
    /// Every cell of the buffers is prepared, and no longer borrowed.
    pub(super) unsafe fn new(plan: Plan, buffers: Vec<Buffer>, mut notes: Vec<Note>) -> Self {
        notes.sort_by_key(|note| note.job);
        Self { plan, buffers, notes }
    }

    /// Whether each row is one sample, and every one of them failed.
    pub(super) fn has_failed_throughout(&self) -> bool {
        self.plan.jobs_in_a_row == 1
            && self.notes.iter().filter(|note| note.error.is_some()).count() == self.plan.rows
    }

    /// The host tensors, or the error of the first job that had one. The plan takes on the jobs' skips, and its
    /// size loses the rows that they dropped.
    pub(super) fn collect(&mut self, engine: &Engine) -> Result<NamedTensors> {
        let mut dropped = Vec::new();
        for note in &mut self.notes {
            if let Some(error) = note.error.take() {
                return Err(error);
            }
            let row = note.job / self.plan.jobs_in_a_row;
            if dropped.last() != Some(&row) {
                self.plan.skips.append(&mut note.skips);
                dropped.extend(note.is_dropped.then_some(row));
            }
        }
        self.plan.size.samples -= dropped.len();
        let ragged_bytes: usize = self.notes.iter().flat_map(|note| &note.items).map(Vec::len).sum();
        let bytes = batch_bytes(&self.plan.fields, self.plan.rows) + ragged_bytes;
        check_batch_bytes(bytes, engine.settings.max_batch_bytes)?;

        let mut tensors = NamedTensors::default();
        for (position, field) in self.plan.fields.iter().enumerate() {
            if field.stacking == Stacking::Text {
                let text = |pieces: &Vec<&[u8]>| String::from_utf8_lossy(&pieces.concat()).into_owned();
                tensors
                    .texts
                    .insert(field.name.clone(), self.items(position, &dropped).iter().map(text).collect());
            } else if field.is_ragged() {
                let [values, offsets] = self.join_items(position, &dropped, engine)?;
                tensors.insert(field.name.clone(), values);
                tensors.insert(offsets_name(&field.name), offsets);
            } else {
                tensors
                    .insert(field.name.clone(), self.close_gaps(field, &self.buffers[position], &dropped)?);
            }
        }
        Ok(tensors)
    }

    /// Works in place, so that the memory stays pinned and contiguous.
    fn close_gaps(&self, field: &Field, buffer: &Buffer, dropped: &[usize]) -> Result<Tensor> {
        if dropped.is_empty() {
            return Ok(buffer.tensor());
        }
        let rows = self.plan.rows;
        let cells = field.steps() * rows;
        let len = field.item_bytes();
        // SAFETY: `new` was promised that all cells are prepared and no longer borrowed.
        let bytes = unsafe { buffer.slice(0, buffer.len()) };
        let kept = (0..cells).filter(|cell| dropped.binary_search(&(cell % rows)).is_err());
        for (to, from) in kept.enumerate() {
            bytes.copy_within(from * len..(from + 1) * len, to * len);
        }
        let shape = field.batch_shape(rows - dropped.len());
        Ok(buffer.tensor().f_view([-1])?.f_narrow(0, 0, shape.iter().product())?.f_view(&shape[..])?)
    }

    /// For each row that is kept, what its jobs pushed to the field at `position`.
    fn items(&self, position: usize, dropped: &[usize]) -> Vec<Vec<&[u8]>> {
        let mut rows = vec![Vec::new(); self.plan.rows];
        for note in &self.notes {
            rows[note.job / self.plan.jobs_in_a_row].extend(note.items.get(position).map(Vec::as_slice));
        }
        let is_kept = |(row, _): &(usize, _)| dropped.binary_search(row).is_err();
        rows.into_iter().enumerate().filter(is_kept).map(|(_, pieces)| pieces).collect()
    }

    /// The values and offsets of the ragged field at `position`.
    fn join_items(&self, position: usize, dropped: &[usize], engine: &Engine) -> Result<[Tensor; 2]> {
        let field = &self.plan.fields[position];
        let mut rows = self.items(position, dropped);
        let count =
            |pieces: &Vec<&[u8]>| pieces.iter().map(|piece| piece.len() / field.item_bytes()).sum::<usize>();
        let counts: Vec<usize> = rows.iter().map(count).collect();
        let mut offsets = vec![0];
        counts.iter().for_each(|&count| offsets.push(offsets[offsets.len() - 1] + count as i64));

        let zeros;
        let mut shape = field.batch_shape(counts.iter().sum());
        if field.stacking == Stacking::Padded {
            let longest = counts.iter().copied().max().unwrap_or(0);
            check_batch_bytes(rows.len() * longest * field.item_bytes(), engine.settings.max_batch_bytes)?;
            zeros = vec![0; longest * field.item_bytes()];
            rows.iter_mut()
                .zip(counts)
                .for_each(|(pieces, count)| pieces.push(&zeros[count * field.item_bytes()..]));
            shape = [vec![rows.len() as i64], field.batch_shape(longest)].concat();
        }
        let values = engine.buffers.take(&shape, field.kind)?;
        let borders = engine.buffers.take(&[offsets.len() as i64], Kind::Int64)?;
        Ok([values.filled_with(&rows.concat()), borders.filled_with(&[bytemuck::cast_slice(&offsets)])])
    }
}
