//! From columns of cells to one class, several classes or some numbers for each row.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde_json::Value;

use super::labels::{LabelColumn, parts, wrong};
use super::names::is_one_of;
use super::number::Number;
use super::ragged::Ragged;
use super::survival::times_and_events;
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result, require};

/// What a sample's label is. It parses from and prints as `class`, `multi-label`, `values` or `survival`.
///
/// ```no_run
/// use tch_feed::images::{Listing, Targets};
///
/// let set = Listing::new("tags.csv").targets(Targets::MultiLabel).read()?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Targets {
    /// One class. A batch's labels are `[n]`, i64.
    #[default]
    Class,
    /// Any number of classes: a list in one cell, or a column of 0 and 1 for each. Labels are `[n, classes]`, f32.
    MultiLabel,
    /// Numbers, as for regression: a column for each, or a list in one cell. Labels are `[n, k]`, f32.
    Values,
    /// Two columns: the time until the event or the last contact, and whether the event was seen. Labels are `[n, 2]`, f32:
    /// the time, and 1 for an event or 0 for a censored sample.
    Survival,
}

const NAMES: [(Targets, &str); 4] = [
    (Targets::Class, "class"),
    (Targets::MultiLabel, "multi-label"),
    (Targets::Values, "values"),
    (Targets::Survival, "survival"),
];

impl FromStr for Targets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(_, name)| is_one_of(text, &[name]));
        found.map(|entry| entry.0).ok_or_else(|| {
            Error::settings(format!("the targets {text:?} are not class, multi-label, values or survival"))
        })
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

/// The label of each row.
#[derive(Clone)]
pub(crate) enum LabelRows {
    /// So many samples with no label.
    None(usize),
    Classes(Vec<i32>),
    ClassLists(Ragged<i32>),
    /// Each row has as many values as the shape takes.
    Values(Ragged<f32>, Vec<usize>),
}

/// With the names of the classes, if they have any.
type ParsedLabels = (LabelRows, Vec<String>);

/// Each column comes with its name.
pub(crate) fn labels_of(mut columns: Vec<(String, LabelColumn)>, targets: Targets) -> Result<ParsedLabels> {
    if targets == Targets::Survival {
        return Ok((LabelRows::Values(times_and_events(&columns)?, vec![2]), Vec::new()));
    }
    if columns.len() > 1 {
        return match targets {
            Targets::MultiLabel => flags(columns),
            _ => values_by_column(&columns),
        };
    }
    let (_, column) = columns.remove(0);
    match targets {
        Targets::Class => column.into_classes().map(|(numbers, names)| (LabelRows::Classes(numbers), names)),
        Targets::MultiLabel => lists(&column),
        Targets::Values | Targets::Survival => values_by_cell(&column),
    }
}

/// What to do about a cell that holds no target.
fn advise(text: &str) -> Message {
    match Number::parse(text).real() {
        _ if text.is_empty() => {
            message!("say what a blank counts as with {}, which for CheXpert is 0", Setting::BlankLabel)
        }
        Ok(-1.0) => message!("say what -1 counts as with {}", Setting::UnsureLabel),
        _ => message!("mend it, or choose the columns with {}", Setting::LabelColumns),
    }
}

fn value(name: &str, text: &str, line: u64) -> Result<f32> {
    let value = Number::parse(text).real().map_err(|why| wrong(name, text, line, &why))? as f32;
    if value.is_finite() { Ok(value) } else { Err(wrong(name, text, line, "is too large for an f32")) }
}

fn values_by_column(columns: &[(String, LabelColumn)]) -> Result<ParsedLabels> {
    let parse = |(name, column): &(String, LabelColumn)| {
        column.map_cells(|text, line| value(name, text, line).map_err(|e| e.hint(advise(text))))
    };
    let parsed = columns.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let rows = (0..parsed[0].len()).map(|row| parsed.iter().map(move |column| column[row]));
    Ok((LabelRows::Values(rows.collect(), vec![columns.len()]), Vec::new()))
}

fn values_by_cell(column: &LabelColumn) -> Result<ParsedLabels> {
    let mut width = None;
    let rows = column.map_cells(|text, line| {
        let is_single = Number::parse(text) != Number::Text || parts(text).next().is_none();
        let items: Vec<_> = match text.contains(['|', ';']) {
            true => text.split(['|', ';']).map(str::trim).collect(),
            false if is_single => vec![text],
            false => parts(text).collect(),
        };
        let width = *width.get_or_insert(items.len());
        if items.len() != width {
            return Err(wrong(
                "the label",
                text,
                line,
                &format!("has {} values, but the first has {width}", items.len()),
            ));
        }
        items.into_iter().map(|item| value("the label", item, line)).collect::<Result<Vec<_>>>()
    })?;
    Ok((LabelRows::Values(rows.into_iter().collect(), vec![width.unwrap_or(0)]), Vec::new()))
}

/// A column for each class.
fn flags(columns: Vec<(String, LabelColumn)>) -> Result<ParsedLabels> {
    let number = |text: &str| match &*text.to_lowercase() {
        "true" | "yes" => Some(1.0),
        "false" | "no" => Some(0.0),
        _ => Number::parse(text).real().ok(),
    };
    // Beside a 0, -1 means uncertain, as in CheXpert. With none it means absent, as in CelebA.
    let has_zero =
        columns.iter().any(|(_, column)| column.texts().any(|(text, _)| number(text) == Some(0.0)));
    let parse = |(name, column): &(String, LabelColumn)| {
        column.map_cells(|text, line| match number(text) {
            Some(1.0) => Ok(true),
            Some(0.0) => Ok(false),
            Some(-1.0) if !has_zero => Ok(false),
            _ => Err(wrong(name, text, line, "is neither 0 nor 1").hint(advise(text))),
        })
    };
    let parsed = &columns.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let rows = (0..parsed[0].len())
        .map(|row| (0..).zip(parsed).filter(move |(_, column)| column[row]).map(|(class, _)| class));
    let names: Vec<_> = columns.into_iter().map(|(name, _)| name).collect();
    let twice = names.iter().enumerate().find(|&(position, name)| names[..position].contains(name));
    require!(twice.is_none(), "the column {:?} is there twice", twice.map_or("", |(_, name)| name));
    Ok((LabelRows::ClassLists(rows.collect()), names))
}

/// What separates the items of a column's lists. Names may hold spaces, and even commas, if something else does.
fn list_separator(column: &LabelColumn) -> Option<char> {
    ['|', ';', ','].into_iter().find(|&separator| column.texts().any(|(text, _)| text.contains(separator)))
}

fn items(text: &str, separator: Option<char>) -> Vec<String> {
    if let Ok(items) = serde_json::from_str::<Vec<Value>>(text) {
        return items.iter().map(|item| item.as_str().map_or(item.to_string(), Into::into)).collect();
    }
    let inner = [('[', ']'), ('(', ')'), ('{', '}')]
        .into_iter()
        .find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close));
    let pieces: Vec<&str> = match (inner, separator) {
        // As Python and NumPy print them.
        (Some(inner), _) if inner.starts_with('\'') && !inner.contains('"') => {
            inner.split('\'').skip(1).step_by(2).collect()
        }
        (_, Some(separator)) => inner
            .unwrap_or(text)
            .split(separator)
            .map(|piece| piece.trim().trim_matches(['\'', '"']))
            .collect(),
        (_, None) => inner.unwrap_or(text).split_whitespace().collect(),
    };
    pieces.into_iter().filter(|piece| !piece.is_empty()).map(Into::into).collect()
}

/// A list of classes in each cell.
fn lists(column: &LabelColumn) -> Result<ParsedLabels> {
    let separator = list_separator(column);
    let mut all = LabelColumn::default();
    let mut len = 0;
    let mut may_be_flags = true;
    let mut repeats_an_item = false;
    let mut width = None;
    let spans = column.map_cells(|text, line| {
        let items = items(text, separator);
        let is_flag = |item: &String| matches!(Number::parse(item), Number::Value(0.0 | 1.0));
        may_be_flags &=
            items.len() > 1 && items.len() == *width.get_or_insert(items.len()) && items.iter().all(is_flag);
        repeats_an_item |= may_be_flags && (items.len() > 2 || items[0] == items[1]);
        items.iter().for_each(|item| all.push(item, line));
        len += items.len();
        Ok(len - items.len()..len)
    })?;
    if may_be_flags && !repeats_an_item {
        let error = Error::data(
            "each label is as many zeros and ones, which could be class numbers or a flag for each class",
        );
        return Err(
            error.hint(message!("give flags a column each, and name those with {}", Setting::LabelColumns))
        );
    }
    let (numbers, names) = all.into_classes()?;
    // A list of class numbers would not name one class twice.
    if may_be_flags {
        let classes = |span: Range<usize>| {
            (0..).zip(&numbers[span]).filter(|(_, flag)| **flag == 1).map(|(class, _)| class)
        };
        let names = (0..width.unwrap_or(0)).map(|class| class.to_string()).collect();
        return Ok((LabelRows::ClassLists(spans.into_iter().map(classes).collect()), names));
    }
    Ok((LabelRows::ClassLists(spans.into_iter().map(|span| numbers[span].to_vec()).collect()), names))
}
