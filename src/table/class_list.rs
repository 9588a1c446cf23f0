//! Numbering classes by a list of names, whose lines may hold a number or a description too.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result, bad_data};

/// One spelling for names that differ only in how their accents are encoded, as macOS's and others' do.
pub(crate) fn normalised(name: &str) -> Cow<'_, str> {
    if name.is_ascii() || is_nfc(name) { name.into() } else { name.nfc().collect() }
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || ",;|:".contains(c)
}

fn bare(text: &str) -> &str {
    text.trim_matches(|c| is_gap(c) || c == '"' || c == '\'')
}

/// A list such as `0 greek`, or `greek 0`, whose numbers count up from 0 or 1 in any order.
struct Numbered<'a> {
    first: usize,
    /// Each line and the name in it, by number.
    entries: Vec<(&'a str, &'a str)>,
}

impl<'a> Numbered<'a> {
    fn of(lines: &'a [String]) -> Option<Self> {
        let number_first = |line: &'a str| line.split_once(is_gap);
        let number_last = |line: &'a str| line.rsplit_once(is_gap).map(|(name, number)| (number, name));
        Self::split_by(lines, number_first).or_else(|| Self::split_by(lines, number_last))
    }

    fn split_by(lines: &'a [String], split: impl Fn(&'a str) -> Option<(&'a str, &'a str)>) -> Option<Self> {
        let mut numbered = Vec::new();
        for line in lines {
            let (number, name) = split(line)?;
            numbered.push((
                bare(number).trim_end_matches('.').parse::<usize>().ok()?,
                (line.as_str(), bare(name)),
            ));
        }
        numbered.sort_unstable();
        let first = numbered.first()?.0;
        let counts_up = first <= 1 && numbered.iter().zip(first..).all(|(entry, number)| entry.0 == number);
        let entries: Vec<_> = numbered.into_iter().map(|entry| entry.1).collect();
        // In `1 star`, `2 stars`, `3 stars` the numbers are part of the names. ImageNet has a name twice.
        let different = entries.iter().map(|entry| entry.1).collect::<HashSet<_>>().len();
        let has_own_names = 10 * different >= 9 * entries.len();
        (counts_up && has_own_names).then_some(Self { first, entries })
    }

    fn lines(&self) -> Vec<String> {
        self.entries.iter().map(|entry| entry.0.into()).collect()
    }
}

pub(crate) fn is_numbered(lines: &[String]) -> bool {
    Numbered::of(lines).is_some()
}

/// The labels, numbered by `names` in place of `own`, and the names in the order of those numbers. A
/// negative label stays.
pub(crate) fn renumber(
    labels: &[i32],
    own: &[String],
    names: Vec<String>,
) -> Result<(Vec<i32>, Vec<String>)> {
    if own.is_empty() {
        return renumber_numbers(labels, names);
    }
    let mut is_used = vec![false; own.len()];
    labels.iter().filter(|&&label| label >= 0).for_each(|&label| is_used[label as usize] = true);
    let find = |keys: Vec<&str>| positions(own, &is_used, &keys);
    let apply = |numbers: Vec<i32>| {
        labels.iter().map(|&label| *numbers.get(label as usize).unwrap_or(&label)).collect()
    };

    let error = match find(names.iter().map(String::as_str).collect()) {
        Ok(numbers) => return Ok((apply(numbers), names)),
        Err(error) => error,
    };
    let numbered = Numbered::of(&names);
    if let Some(numbered) = &numbered
        && let Ok(numbers) = find(numbered.entries.iter().map(|entry| entry.1).collect())
    {
        return Ok((apply(numbers), numbered.lines()));
    }
    // As in ImageNet's `n01440764 tench, Tinca tinca`.
    let lines = numbered.map_or(names.clone(), |numbered| numbered.lines());
    match find(lines.iter().map(|line| line.split(is_gap).next().unwrap_or(line)).collect()) {
        Ok(numbers) => Ok((apply(numbers), lines)),
        Err(_) => Err(error),
    }
}

/// Where each of the `own` names that is in use stands among the keys.
fn positions(own: &[String], is_used: &[bool], keys: &[&str]) -> Result<Vec<i32>> {
    let mut numbers = HashMap::<Cow<str>, Option<i32>>::new();
    for (number, key) in (0..).zip(keys) {
        numbers.entry(normalised(key)).and_modify(|twice| *twice = None).or_insert(Some(number));
    }
    let position = |(name, &is_used): (&String, &bool)| match numbers.get(&*normalised(name)) {
        Some(&Some(number)) => Ok(number),
        _ if !is_used => Ok(-1),
        Some(None) => bad_data!("the class {name:?} is twice among the names given"),
        None => bad_data!(
            "the class {name:?} is not among the {} names given, which were read as {:?}{}",
            keys.len(),
            &keys[..keys.len().min(3)],
            if keys.len() > 3 { " and so on" } else { "" }
        ),
    };
    own.iter().zip(is_used).map(position).collect()
}

/// Plain numbers keep their values, unless `names` are numerals too, as the folders 0, 1, 10, 2 are, or
/// both they and a numbered list count from 1.
fn renumber_numbers(labels: &[i32], names: Vec<String>) -> Result<(Vec<i32>, Vec<String>)> {
    let count = names.len();
    let numerals: Option<HashMap<i32, i32>> =
        names.iter().zip(0..).map(|(name, number)| Some((name.parse().ok()?, number))).collect();
    if let Some(numerals) = numerals {
        let named = |&label: &i32| match numerals.get(&label) {
            None if label >= 0 && count > 0 => {
                bad_data!("the label {label} is not among the {count} names given")
            }
            found => Ok(*found.unwrap_or(&label)),
        };
        return Ok((labels.iter().map(named).collect::<Result<_>>()?, names));
    }

    let numbered = Numbered::of(&names);
    let largest = labels.iter().max().map_or(-1, |&label| i64::from(label));
    let lacks_zero = labels.iter().all(|&label| label > 0);
    let may_count_from_one = lacks_zero && numbered.as_ref().is_some_and(|numbered| numbered.first == 1);
    let names = numbered.map_or(names.clone(), |numbered| numbered.lines());
    if may_count_from_one && largest == count as i64 {
        return Ok((labels.iter().map(|label| label - 1).collect(), names));
    }
    if largest >= count as i64 {
        let error = Error::data(format!("there is a label {largest}, but only {count} class names"));
        return Err(if lacks_zero && largest == count as i64 { error.hint(count_from_one()) } else { error });
    }
    if may_count_from_one {
        let message = "the class list counts from 1 and no label is 0, so the label 1 could be its first class or its second";
        return Err(Error::data(message).hint(message!(
            "if it is the first, {}, and else number the list from 0",
            Setting::FirstLabel.set_to(1)
        )));
    }
    Ok((labels.to_vec(), names))
}

pub(crate) fn count_from_one() -> Message {
    message!("if the labels count from 1, {}", Setting::FirstLabel.set_to(1))
}
