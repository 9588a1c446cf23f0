//! From the cells of a further column, in whatever format, to its numbers.

use serde_json::Value;

use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result};
use crate::set::columns::Column;
use crate::table::{self, LabelColumn, Number};

/// The cells decide the kind: whole numbers, lists in brackets, or other numbers. An error has the line of its cell.
///
/// Names are refused. Numbering them here would give a group one number in training and another in validation.
pub(super) fn numbers(name: &str, cells: LabelColumn) -> Result<Column> {
    let wrong = |text: &str, line, why: &str| table::wrong(name, text, line, why);
    let value = |text: &str, line| match Number::parse(text).real() {
        Ok(real) if !(real as f32).is_finite() => Err(wrong(text, line, "is too large for an f32")),
        // A key or an id must not be rounded to its neighbour.
        Ok(real) if is_digits(text) && f64::from(real as f32) != real => {
            Err(wrong(text, line, "an f32 cannot hold exactly"))
        }
        Ok(real) => Ok(real as f32),
        Err(why) => Err(wrong(text, line, &why).hint(for_names())),
    };
    let whole = |text: &str, line| match &*text.to_lowercase() {
        "true" => Ok(1),
        "false" => Ok(0),
        number => {
            number.parse::<i64>().map_err(|_| wrong(text, line, "is no whole number that an i64 holds"))
        }
    };
    let list = |text: &str, line| {
        let items: Vec<Value> = serde_json::from_str(text).map_err(|_| wrong(text, line, "is no list"))?;
        items.iter().map(|item| value(&cell_text(item), line)).collect::<Result<Vec<f32>>>()
    };

    if let Some((_, line)) = cells.texts().find(|(text, _)| text.is_empty()) {
        return Err(Error::data(format!("{name} is missing")).on_line(line));
    }
    if cells.texts().all(|(text, line)| is_digits(text) || whole(text, line).is_ok()) {
        return cells.map_cells(whole).map(Column::integers);
    }
    if cells.texts().any(|(text, _)| text.starts_with('[')) {
        return cells.map_cells(list).map(Column::lists);
    }
    Column::values(cells.map_cells(value)?)
}

fn is_digits(text: &str) -> bool {
    text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn for_names() -> Message {
    message!("read names with {}", Setting::Text)
}

/// A value of JSON as a table's cell would hold it. Null is empty.
pub(super) fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// As [`cell_text`], for a column of text, in which a list of captions must not pass for one.
pub(super) fn single_text(name: &str, value: &Value) -> Result<String> {
    if value.is_array() || value.is_object() {
        return Err(several_texts(name));
    }
    Ok(cell_text(value))
}

pub(super) fn several_texts(name: &str) -> Error {
    Error::data(format!("{name} holds several values, but a sample has one text"))
}

/// The value of a key in a sample's JSON. Users may write the key with `json.` before it.
pub(super) fn value_of_key<'a>(json: &'a Value, key: &str) -> Option<&'a Value> {
    json.get(key).or_else(|| json.get(key.strip_prefix("json.")?))
}

pub(super) fn no_column(name: &str, others: &[String]) -> Error {
    Error::data(format!("there is no column {name:?}; the further ones are {others:?}"))
}
