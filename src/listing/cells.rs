//! From the cells of a further column, in whatever format, to its numbers.

use serde_json::Value;

use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::set::columns::{Column, Labels};
use crate::table::{LabelColumn, Number, doubt_captions};

/// The cells decide the kind: whole numbers, lists in brackets, other numbers, or else the names of classes. An error
/// has the line of its cell.
pub(super) fn numbers(name: &str, cells: LabelColumn) -> Result<Column> {
    let wrong =
        |text: &str, line, why: &str| Error::data(format!("{name} is {text:?}, which {why}")).on_line(line);
    let value = |text: &str, line| match Number::parse(text).real().map(|value| value as f32) {
        Ok(value) if value.is_finite() => Ok(value),
        Ok(_) => Err(wrong(text, line, "is too large for an f32")),
        Err(why) => Err(wrong(text, line, &why)),
    };
    let whole = |text: &str, line| match &*text.to_lowercase() {
        "true" => Ok(1),
        "false" => Ok(0),
        number => number.parse::<i64>().map_err(|_| wrong(text, line, "is no whole number")),
    };
    let list = |text: &str, line| {
        let items: Vec<Value> = serde_json::from_str(text).map_err(|_| wrong(text, line, "is no list"))?;
        items.iter().map(|item| value(&cell_text(item), line)).collect::<Result<Vec<f32>>>()
    };

    if let Some((_, line)) = cells.texts().find(|(text, _)| text.is_empty()) {
        return Err(Error::data(format!("{name} is missing")).on_line(line));
    }
    if let Ok(numbers) = cells.map_cells(whole) {
        return Ok(Column::integers(numbers));
    }
    if cells.texts().any(|(text, _)| text.starts_with('[')) {
        return cells.map_cells(list).map(Column::lists);
    }
    if cells.are_numbers() {
        return Column::values(cells.map_cells(value)?);
    }
    let (classes, names) = cells.into_classes()?;
    if let Some(why) = doubt_captions(&names, classes.len()) {
        return Err(Error::data(format!("{name} holds no numbers: {why}"))
            .hint(message!("read it with {}", Setting::Text)));
    }
    Ok(Column::new(Labels::of_classes(classes, names)))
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
        return Err(Error::data(format!("{name} holds several values, but a sample has one text")));
    }
    Ok(cell_text(value))
}

pub(super) fn no_column(name: &str, others: &[String]) -> Error {
    Error::data(format!("there is no column {name:?}; the further ones are {others:?}"))
}
