//! From shards and their indexes to a set with its labels.

use std::path::Path;
use std::sync::Arc;

use super::further::FurtherColumns;
use super::index::Index;
use super::shards::{Shards, member_path};
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::listing::companions::Companions;
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;
use crate::set::columns::Labels;
use crate::storage::Object;
use crate::table::{self, LabelColumn, Targets};

pub(crate) fn read(
    origin: &Path,
    mut shards: Vec<(Object, Index)>,
    tables: &TableSettings,
) -> Result<ImageSet> {
    require!(
        tables.more_label_columns.is_empty(),
        "{}: a label in a shard is one member or key, which may hold a list",
        origin.display()
    );
    let wants_labels = tables.wants_labels();
    let len: usize = shards.iter().map(|(_, index)| index.len()).sum();
    let has_labels = shards.iter().any(|(_, index)| !index.header.labels.is_empty());
    let labels = if has_labels && wants_labels {
        let advise = |error: Error| match error.has_hint() {
            true => error,
            false => error.hint(message!(
                "if these are captions, {}, or read the shards without labels, with {}",
                Setting::Text.set_to("txt"),
                Setting::Unlabelled
            )),
        };
        read_labels(&shards, tables.targets).map_err(advise)?
    } else {
        Labels::none(len)
    };
    if let Some(label) = shards[0].1.header.selection.label.as_ref().filter(|_| wants_labels && !has_labels) {
        return Err(Error::data(format!(
            "no sample has a .{label} member, or the key {label:?} in a .json member"
        ))
        .at(origin));
    }
    shards.iter_mut().for_each(|(_, index)| index.forget_labels());

    let has_captions = shards.iter().any(|(_, index)| index.header.has_captions);
    let texts = tables.text_columns.len().max(usize::from(has_captions && wants_labels));
    let shards = Arc::new(Shards::new(shards, 1 + texts + tables.mask_column.iter().len()));
    let mut set = ImageSet::of_shared_store(origin, shards.clone(), labels)?;
    set.findings.has_captions = has_captions;
    set.unread = Some(Arc::new(FurtherColumns {
        companions: Companions::of(&set),
        shards,
        storage: tables.storage.clone(),
    }));
    set.doubt_inferred_classes(tables.are_classes_meant);
    Ok(set)
}

fn read_labels(shards: &[(Object, Index)], targets: Targets) -> Result<Labels> {
    let samples =
        || shards.iter().flat_map(|(shard, index)| (0..index.len()).map(move |entry| (shard, index, entry)));
    let mut column = LabelColumn::default();
    for (id, (shard, index, entry)) in (0..).zip(samples()) {
        let Some(label) = index.label(entry) else {
            return Err(Error::data("the sample has no label, but others have")
                .at(&member_path(shard, index.name(entry))));
        };
        column.push(label, id);
    }
    table::labels_of(vec![(String::new(), column)], targets).map(Labels::from).map_err(
        |error| match samples().nth(error.line().unwrap_or(0) as usize) {
            Some((shard, index, entry)) => error.moved_to(&member_path(shard, index.name(entry))),
            None => error,
        },
    )
}
