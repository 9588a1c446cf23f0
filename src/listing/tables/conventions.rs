//! Label tables that well-known data sets and tools keep under fixed names.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::further::{is_json_lines, json_row};
use super::layout::TableSettings;
use super::list;
use super::rows::ListedRows;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::set::ImageSet;
use crate::storage::{Storage, TextFile};
use crate::table::{SPACES, Table};

const TINY_IMAGENET: &str = "val_annotations.txt";
const HUGGING_FACE_LINES: &str = "metadata.jsonl";
const LABEL_TABLES: [&str; 4] = [TINY_IMAGENET, "metadata.csv", HUGGING_FACE_LINES, "labels.csv"];
const CUB_IMAGES: &str = "images.txt";
const CUB_CLASSES: &str = "classes.txt";
const CUB_LABELS: &str = "image_class_labels.txt";

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// The one of a folder's files that labels its images.
pub(crate) fn label_table(files: &[PathBuf]) -> Option<PathBuf> {
    LABEL_TABLES.iter().find_map(|name| files.iter().find(|file| is_named(file, name))).cloned()
}

/// Any list or table, with what its name says of its layout.
pub(crate) fn read_table(table: &Path, settings: &TableSettings) -> Result<ImageSet> {
    let folder = table.with_file_name("");
    let names_no_column = settings.path_column.is_none() && settings.label_column.is_none();
    if is_json_lines(table) {
        read_json_lines(table, settings)
    } else if is_named(table, CUB_IMAGES)
        && is_cub(&folder, &settings.storage)
        && settings.label_column.is_none()
    {
        read_cub(&folder, None, settings)
    } else if is_named(table, TINY_IMAGENET) && names_no_column {
        let [path_column, label_column] = ["1", "2"].map(|number| Some(number.into()));
        list::read(table, &TableSettings { path_column, label_column, ..settings.clone() })
    } else {
        list::read(table, settings)
    }
}

/// One JSON object on each line, as in Hugging Face's image folders.
fn read_json_lines(path: &Path, settings: &TableSettings) -> Result<ImageSet> {
    let path_key = settings.path_column.as_deref().unwrap_or("file_name");
    let mut label_keys: Vec<_> = settings.label_columns().collect();
    if label_keys.is_empty() {
        label_keys.push("label");
    }
    let file = settings.storage.text_file(path)?;
    let mut table = Table::headerless(&file, None, 1)?;
    let mut rows = ListedRows::with_columns(settings, label_keys.iter().map(|&key| key.into()));
    let mut keys = BTreeSet::new();
    while let Some(row) = table.next()? {
        let object = json_row(&row)?;
        let text = |key: &str, setting: Setting| match &object[key] {
            Value::Null => {
                Err(row.error(format!("there is no {key:?}")).hint(message!("name the key with {}", setting)))
            }
            Value::String(text) => Ok(text.clone()),
            other => Ok(other.to_string()),
        };
        if !label_keys.contains(&"split") {
            rows.splits.push_name(object["split"].as_str().unwrap_or_default());
        }
        let image = text(path_key, Setting::PathColumn)?;
        let may_lack_labels = settings.label_column.is_none() && !settings.needs_labels();
        let lacks = |key: &str| may_lack_labels && (object[key].is_null() || settings.is_text_or_masks(key));
        let wanted_keys = label_keys.iter().filter(|key| settings.wants_labels() && !lacks(key));
        let labels = wanted_keys.map(|key| text(key, Setting::LabelColumn)).collect::<Result<Vec<_>>>()?;
        rows.push(&image, &labels.iter().map(String::as_str).collect::<Vec<_>>(), &row)?;
        keys.extend(object.as_object().into_iter().flat_map(|object| object.keys().cloned()));
    }
    keys.retain(|key| key != path_key && !(settings.wants_labels() && label_keys.contains(&&**key)));
    rows.into_set(&file, Some((table.form, keys.into_iter().collect())))
}

/// Whether the folder is laid out as CUB-200 is.
pub(crate) fn is_cub(folder: &Path, storage: &Storage) -> bool {
    [CUB_IMAGES, CUB_LABELS].iter().all(|name| storage.is_file(&folder.join(name)).unwrap_or(false))
}

/// All of CUB's images, or only those for training or those that are not.
pub(crate) fn read_cub(
    folder: &Path,
    for_training: Option<bool>,
    settings: &TableSettings,
) -> Result<ImageSet> {
    let file = |name| settings.storage.text_file(&folder.join(name));
    let labels = values_by_id(&file(CUB_LABELS)?)?;
    let is_training = for_training.map(|_| values_by_id(&file("train_test_split.txt")?)).transpose()?;
    let images = file(CUB_IMAGES)?;
    let mut table = Table::headerless(&images, Some(SPACES), 1)?;
    let mut rows = ListedRows::new(settings);
    while let Some(row) = table.next()? {
        let id = row.text(0)?;
        let missing = |what| row.error(format!("the image {id} has no {what}"));
        let label = labels.get(id).ok_or_else(|| missing("label"))?;
        let split =
            is_training.as_ref().map(|flags| flags.get(id).ok_or_else(|| missing("split"))).transpose()?;
        if split.map(|flag| flag == "1") == for_training {
            rows.push(row.text(1)?, &[label], &row)?;
        }
    }
    let set = rows.into_set(&images, None)?.with_first_label(1)?;
    let has_names = set.is_labelled() && settings.storage.is_file(&folder.join(CUB_CLASSES))?;
    if has_names { set.with_class_list(list::read_classes(&file(CUB_CLASSES)?)?) } else { Ok(set) }
}

fn values_by_id(path: &TextFile) -> Result<HashMap<String, String>> {
    let mut table = Table::headerless(path, Some(SPACES), 1)?;
    let mut values = HashMap::new();
    while let Some(row) = table.next()? {
        if values.insert(row.text(0)?.into(), row.text(1)?.into()).is_some() {
            return Err(Error::data("this id is there twice").at(path).on_line(row.line));
        }
    }
    Ok(values)
}
