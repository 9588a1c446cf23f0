//! From shards and their indexes to a set with its labels.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::index::Index;
use super::manifest::Manifest;
use super::shards::{Shards, member_path};
use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::listing::companions::Companions;
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;
use crate::set::columns::{Column, JSON, LABELS, Labels, MASKS, PackedColumn, PackedIn, PackedRows, TXT};
use crate::storage::Object;
use crate::table::{LabelColumn, Targets};

/// `packed` says which columns packing wrote.
pub(crate) fn read(
    origin: &Path,
    mut shards: Vec<(Object, Index)>,
    packed: Option<&Manifest>,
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
    let are_labels_a_column =
        tables.label_column.is_none() && packed.is_some_and(|own| !own.has_cls_labels());
    let labels = if has_labels && wants_labels && !are_labels_a_column {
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
    if let Some(label) = tables.label_column.as_ref().filter(|_| wants_labels && !has_labels) {
        return Err(Error::data(format!(
            "no sample has a .{label} member, or the key {label:?} in a .json member"
        ))
        .at(origin));
    }
    shards.iter_mut().for_each(|(_, index)| index.forget_labels());

    let has_captions = packed.is_none_or(|own| own.columns.is_none())
        && shards.iter().any(|(_, index)| index.header.has_captions);
    // Like img2dataset's captions, packed columns are targets, which a listing without labels does not want.
    let packed = packed.filter(|_| wants_labels).map_or(&[][..], Manifest::columns);
    let mut read_with_image: HashSet<&str> = tables.text_columns.iter().map(String::as_str).collect();
    read_with_image.extend((has_captions && wants_labels && read_with_image.is_empty()).then_some(TXT));
    read_with_image.extend(tables.mask_column.as_ref().map(|_| MASKS));
    read_with_image
        .extend(packed.iter().filter(|column| column.is_read_with_sample()).map(|column| &*column.name));
    let numbers = shards.iter_mut().map(|(_, index)| std::mem::take(&mut index.header.numbers)).collect();
    let mut set = ImageSet::of_store(origin, Shards::new(shards, 1 + read_with_image.len()), labels)?;
    set.findings.has_captions = has_captions;

    let mut companions = Companions::of(&set);
    companions.indexed = numbers;
    for column in packed.iter().filter(|column| column.name != LABELS || are_labels_a_column) {
        let unpacked = unpack(column, &set, &companions).map_err(|e| e.at(origin))?;
        set.columns.insert(&column.name, unpacked).map_err(|e| e.at(origin))?;
    }
    // The set has its own copy of the packed numbers now.
    companions
        .indexed
        .iter_mut()
        .for_each(|shard| shard.retain(|name, _| tables.number_columns.contains(name)));
    set.unread = Arc::new(companions);
    set.doubt_inferred_classes(tables.are_classes_meant);
    Ok(set)
}

fn unpack(column: &PackedColumn, set: &ImageSet, companions: &Companions) -> Result<Column> {
    let name = &column.name;
    let mut rows =
        PackedRows { column, origin: &set.origin, len: set.len(), numbers: Vec::new(), store: None };
    match &column.place {
        PackedIn::JsonNumbers => {
            let missing = || Error::data(format!("a sample's .json has no {name:?}, which pack.json lists"));
            rows.numbers = companions.indexed_arrays(name).ok_or_else(missing)?;
        }
        PackedIn::JsonText => rows.store = Some(Arc::new(companions.store(JSON, Some(name)))),
        PackedIn::Member(ending) => rows.store = Some(Arc::new(companions.store(ending, None))),
        PackedIn::Nowhere => {}
    }
    Column::unpack(&rows)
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
    Labels::of_table(vec![(String::new(), column)], targets).map_err(|error| {
        match samples().nth(error.line().unwrap_or(0) as usize) {
            Some((shard, index, entry)) => error.moved_to(&member_path(shard, index.name(entry))),
            None => error,
        }
    })
}
