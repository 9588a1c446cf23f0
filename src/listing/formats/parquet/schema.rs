//! Which columns of a Parquet file are the images and the labels.

use parquet::basic::{ConvertedType, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use crate::cure::{Setting, message};
use crate::error::{Error, Result, bad_data};
use crate::listing::tables::layout::{LABEL, TableSettings};
use crate::table::{Targets, is_one_of, several_labels};

/// Positions among the file's leaf columns.
#[derive(Clone)]
pub(crate) struct ChosenColumns {
    pub image: usize,
    pub labels: Vec<usize>,
    /// The names that Hugging Face's metadata gives the class numbers.
    pub classes: Vec<String>,
    /// The columns that are neither.
    pub others: Vec<String>,
}

fn top_name(column: &ColumnDescriptor) -> &str {
    &column.path().parts()[0]
}

fn is_named(column: &ColumnDescriptor, name: &str) -> bool {
    is_one_of(&column.path().string(), &[name]) || is_one_of(top_name(column), &[name])
}

/// The position of the column with that name, or that path into a struct.
pub(super) fn leaf_named(footer: &ParquetMetaData, name: &str) -> Result<Option<usize>> {
    let columns = footer.file_metadata().schema_descr().columns();
    let leaves: Vec<_> = (0..columns.len()).filter(|&leaf| is_named(&columns[leaf], name)).collect();
    if leaves.len() > 1 {
        let paths: Vec<_> = leaves.iter().map(|&leaf| columns[leaf].path().string()).collect();
        bad_data!("each of the columns {paths:?} could be {name:?}; name one of them");
    }
    Ok(leaves.first().copied())
}

pub(crate) fn choose_columns(footer: &ParquetMetaData, tables: &TableSettings) -> Result<ChosenColumns> {
    let columns = footer.file_metadata().schema_descr().columns();
    let mut all: Vec<&str> = columns.iter().map(|column| top_name(column)).collect();
    all.dedup();
    let matching = |is_wanted: &dyn Fn(&ColumnDescriptor) -> bool| {
        (0..columns.len()).filter(|&leaf| is_wanted(&columns[leaf])).collect::<Vec<_>>()
    };
    let names = |leaves: &[usize]| leaves.iter().map(|&leaf| top_name(&columns[leaf])).collect::<Vec<_>>();

    let holds_bytes = |column: &ColumnDescriptor| {
        column.physical_type() == Type::BYTE_ARRAY && column.converted_type() == ConvertedType::NONE
    };
    let is_binary = |column: &ColumnDescriptor| {
        holds_bytes(column)
            && column.max_rep_level() == 0
            && !tables.is_text_or_masks(top_name(column))
            && tables.path_column.as_deref().is_none_or(|name| is_one_of(top_name(column), &[name]))
    };
    let binary = matching(&is_binary);
    let usual = matching(&|column| {
        is_binary(column) && is_one_of(top_name(column), &["image", "img", "pixel_values"])
    });
    let image = match (&binary[..], &usual[..]) {
        (&[image], _) | (_, &[image]) => image,
        ([], _) => bad_data!(
            "{}none of the columns {all:?} holds the bytes of images",
            tables.path_column.as_ref().map_or(String::new(), |name| format!("{name:?} is "))
        ),
        _ => {
            return Err(Error::data(format!("each of the columns {:?} could be the images", names(&binary)))
                .hint(message!("choose one with {}", Setting::PathColumn)));
        }
    };

    let features = features(footer);
    // A list's items are described one level down, in either of two ways.
    let feature = |column: &ColumnDescriptor| {
        let top = &features[top_name(column)];
        top.get("feature").or(top.get(0)).unwrap_or(top)
    };
    let named = |name: &str| match matching(&|column| is_named(column, name)) {
        found if found.is_empty() => bad_data!("there is no column {name:?} among {all:?}"),
        found => Ok(found),
    };
    let usual = || {
        let is_class_label = |column: &ColumnDescriptor| {
            feature(column)["_type"] == "ClassLabel"
                && (column.max_rep_level() == 0 || tables.wants_vectors())
        };
        // Sets for segmentation often call their column of masks `label`.
        let is_masks = |column: &ColumnDescriptor| {
            tables.are_labels_optional
                && columns.iter().any(|leaf| top_name(leaf) == top_name(column) && holds_bytes(leaf))
        };
        Some(matching(&|column| {
            is_one_of(top_name(column), LABEL)
                && !is_masks(column)
                && !tables.is_text_or_masks(top_name(column))
        }))
        .filter(|found| !found.is_empty())
        .unwrap_or_else(|| matching(&is_class_label))
    };
    let candidates = match tables.label_column {
        _ if !tables.wants_labels() => Vec::new(),
        Some(_) => tables.label_columns().map(named).collect::<Result<_>>()?,
        None => vec![usual()],
    };
    let mut labels = Vec::new();
    for leaves in candidates {
        match leaves[..] {
            [] => {}
            [leaf] if columns[leaf].max_rep_level() > i16::from(tables.wants_vectors()) => {
                let name = top_name(&columns[leaf]);
                bad_data!(message!(
                    "the column {name:?} holds lists, so a row has several labels, but a sample has one class; {}",
                    several_labels()
                ))
            }
            [leaf] if is_binary(&columns[leaf]) => {
                bad_data!("the column {:?} holds bytes, and no labels", top_name(&columns[leaf]))
            }
            [leaf] => labels.push(leaf),
            _ => {
                let paths: Vec<_> = leaves.iter().map(|&leaf| columns[leaf].path().string()).collect();
                bad_data!(message!(
                    "each of the columns {paths:?} could be the label; name its column with {}, or if they are masks, with {}",
                    Setting::LabelColumn,
                    Setting::MasksInColumn
                ))
            }
        }
    }
    let classes = match labels[..] {
        [leaf] if tables.targets != Targets::Values => {
            serde_json::from_value(feature(&columns[leaf])["names"].clone()).ok()
        }
        _ => None,
    };
    let chosen = names(&[&[image], &labels[..]].concat());
    let mut others: Vec<String> =
        all.into_iter().filter(|name| !chosen.contains(name)).map(Into::into).collect();
    // A label may be one field of a struct, whose other fields are then columns too.
    let of_label_structs = matching(&|column| chosen[1..].contains(&top_name(column)));
    let siblings = of_label_structs.into_iter().filter(|leaf| *leaf != image && !labels.contains(leaf));
    others.extend(siblings.map(|leaf| columns[leaf].path().string()));
    Ok(ChosenColumns { image, labels, classes: classes.unwrap_or_default(), others })
}

/// The names that `datasets` gives the numbers in a column, if it is a `ClassLabel`.
pub(super) fn class_names(footer: &ParquetMetaData, leaf: &ColumnDescriptor) -> Vec<String> {
    serde_json::from_value(features(footer)[top_name(leaf)]["names"].clone()).unwrap_or_default()
}

/// What `datasets` says of each column.
fn features(footer: &ParquetMetaData) -> Value {
    let entries = footer.file_metadata().key_value_metadata().into_iter().flatten();
    let text = entries.filter(|entry| entry.key == "huggingface").find_map(|entry| entry.value.as_deref());
    let metadata: Value = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    metadata["info"]["features"].clone()
}
