//! One row's cells into the slots.

use std::sync::Arc;

use super::columns::TableSlot;
use super::writer::{SlotWriter, Written};
use crate::cure::{Message, message};
use crate::error::{Error, Result};
use crate::provider::chunk::{ChunkBuilder, Weight};
use crate::provider::reader::Scales;

/// A row of a [`Table`](super::Table), as a [`cost`](crate::provider::ProviderReader::cost) function sees it.
///
/// ```no_run
/// use tch_feed::provider::{Index, Seq, Table};
///
/// let reader = Table::new(["corpus"]).slot("input_ids", Seq(Index(50_000))).train()?.cost(|row| row.length());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableRow {
    /// The steps of each slot, in the order declared. A nested slot has those of its longest part.
    pub lengths: Vec<usize>,
}

impl TableRow {
    /// The steps of its longest sequence.
    pub fn length(&self) -> usize {
        self.lengths.iter().copied().max().unwrap_or(0)
    }
}

#[derive(Clone)]
pub(super) struct RowWriter {
    slots: Arc<[TableSlot]>,
    scales: Arc<Scales<TableRow>>,
    row: TableRow,
}

impl RowWriter {
    pub(super) fn new(slots: Arc<[TableSlot]>, scales: Arc<Scales<TableRow>>) -> Self {
        Self { slots, scales, row: TableRow { lengths: Vec::new() } }
    }

    /// The columns of all slots, in the order by which `write` numbers them.
    pub(super) fn columns(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().flat_map(|slot| &slot.columns).map(String::as_str)
    }

    /// `cell` writes the cell of the column with that number.
    pub(super) fn write(
        &mut self,
        builder: &mut ChunkBuilder,
        mut cell: impl FnMut(usize, &mut SlotWriter) -> Written,
    ) -> Result<Weight> {
        let mut number = 0;
        self.row.lengths.clear();
        for (slot, buffer) in self.slots.iter().zip(builder.buffers()) {
            let of_all =
                |why: Message| Error::data(message!("the columns of the slot {}: {}", &slot.spec.name, why));
            let has_several = slot.columns.len() > 1;
            let mut writer = SlotWriter::new(slot, buffer);
            if has_several {
                writer.open_list().map_err(of_all)?;
            }
            for column in &slot.columns {
                cell(number, &mut writer).map_err(|why| Error::data(message!("column {column}: {}", why)))?;
                number += 1;
            }
            if has_several {
                writer.close_list().map_err(of_all)?;
            }
            self.row.lengths.push(buffer.extent(buffer.len())[1]);
        }
        builder.fit(self.scales.weigh(&self.row))
    }
}
