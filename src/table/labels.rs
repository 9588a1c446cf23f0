//! A column of labels, which turn out to be numbers or names once all are read.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::class_list::normalised;
use super::number::Number;
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result};

pub(crate) const LARGEST_LABEL: i64 = i32::MAX as i64 - 1;

pub(crate) fn several_labels() -> Message {
    message!("for several labels an image, {}", Setting::Targets.set_to("multi-label"))
}

/// What spreadsheets and data frames write where a value is missing.
const MISSING: [&str; 8] = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "?"];

#[derive(Default)]
pub(crate) struct LabelColumn {
    numbers: HashMap<String, i32>,
    /// Each different text, with the line that first had it.
    texts: Vec<(String, u64)>,
    rows: Vec<i32>,
}

impl LabelColumn {
    pub(crate) fn push(&mut self, text: &str, line: u64) {
        let text_key = normalised(text);
        let number = self.numbers.get(&*text_key).copied().unwrap_or_else(|| {
            self.texts.push((text.into(), line));
            *self.numbers.entry(text_key.into()).or_insert(self.texts.len() as i32 - 1)
        });
        self.rows.push(number);
    }

    /// Each different text, with the line that first had it.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, u64)> {
        self.texts.iter().map(|(text, line)| (text.as_str(), *line))
    }

    /// What `parse` makes of each row. It sees each different text once.
    pub(crate) fn map_cells<T: Clone>(
        &self,
        mut parse: impl FnMut(&str, u64) -> Result<T>,
    ) -> Result<Vec<T>> {
        let parsed = self.texts().map(|(text, line)| parse(text, line)).collect::<Result<Vec<_>>>()?;
        Ok(self.rows.iter().map(|&text| parsed[text as usize].clone()).collect())
    }

    /// Whether they are meant as numbers. Gaps and stray words must not turn a column of numbers
    /// into names, so among mostly numbers only a word that recurs counts as a name.
    fn are_numbers(&self) -> bool {
        let mut counts = vec![0usize; self.texts.len()];
        let mut numbers = 0;
        let mut words = 0;
        self.rows.iter().for_each(|&text| counts[text as usize] += 1);
        for ((text, _), count) in self.texts.iter().zip(counts) {
            match Number::parse(text) {
                Number::Text if MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) => {}
                Number::Text if count > 1 && !text.starts_with('#') => return false,
                Number::Text => words += 1,
                _ => numbers += count,
            }
        }
        numbers > words
    }

    /// Refuses a cell such as `16 0`, `0,0,1` or `[3]`, which would else become the name of a class.
    fn check_single(&self) -> Result<()> {
        let is_number = |text: &str| Number::parse(text) != Number::Text;
        let is_several =
            |text: &str| !is_number(text) && parts(text).next().is_some() && parts(text).all(is_number);
        let is_list = |text: &str| is_several(text) && (parts(text).count() > 1 || text.starts_with('['));
        match self.texts.iter().find(|(text, _)| is_list(text)) {
            Some((text, line)) => {
                let message = format!(
                    "the label {text:?} is a list of numbers, so the row has several labels, but a sample has one class"
                );
                Err(Error::data(message).on_line(*line).hint(several_labels()))
            }
            None => Ok(()),
        }
    }

    /// Refuses names such as `Tumor`, `tumor.` and the same in full-width letters. Single letters of each case are classes of their own.
    fn check_spelling(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for (text, line) in self.texts.iter().filter(|(text, _)| text.chars().nth(1).is_some()) {
            if let Some(other) = seen.insert(plain_spelling(text), text) {
                let message = format!(
                    "the labels {other:?} and {text:?} could be one class or two; spell them alike or apart"
                );
                return Err(Error::data(message).on_line(*line));
            }
        }
        Ok(())
    }

    /// What `parse` makes of each row's number.
    fn parsed<T: Clone>(&self, parse: impl Fn(Number) -> Result<T, String>) -> Result<Vec<T>> {
        self.map_cells(|text, line| {
            parse(Number::parse(text)).map_err(|why| wrong("the label", text, line, &why))
        })
    }

    /// Whether they are numbers of which some are no class numbers.
    pub(crate) fn are_reals(&self) -> bool {
        let is_real =
            |text| Number::parse(text).real().is_ok_and(|value| value.fract() != 0.0 || value < 0.0);
        self.are_numbers() && self.texts.iter().any(|(text, _)| is_real(text))
    }

    #[cfg(feature = "slides")]
    pub(crate) fn into_reals(self) -> Result<Vec<f32>> {
        self.parsed(|number| Ok(number.real()? as f32))
    }

    /// Each row's class number, and the sorted class names if the labels are names.
    pub(crate) fn into_classes(self) -> Result<(Vec<i32>, Vec<String>)> {
        self.check_single()?;
        if self.are_numbers() {
            let cure = message!(
                "number the classes from 0, or if these are values, {}",
                Setting::Targets.set_to("values")
            );
            let classes = self.parsed(|number| Ok(number.whole(LARGEST_LABEL)? as i32));
            return Ok((classes.map_err(|e| if self.are_reals() { e.hint(cure) } else { e })?, Vec::new()));
        }
        self.check_spelling()?;
        let mut names: Vec<String> = self.texts().map(|(text, _)| text.into()).collect();
        names.sort();
        let classes = self.map_cells(|text, _| Ok(names.partition_point(|name| **name < *text) as i32))?;
        Ok((classes, names))
    }
}

/// The error for a cell of the column `name`. `why` ends the sentence "…, which".
pub(crate) fn wrong(name: &str, text: &str, line: u64, why: &str) -> Error {
    Error::data(format!("{name} is {text:?}, which {why}")).on_line(line)
}

/// One spelling for names that differ only in case, in the width of their letters or in a closing full stop.
pub(crate) fn plain_spelling(name: &str) -> String {
    String::from_iter(name.nfkc()).trim_end_matches('.').to_lowercase()
}

/// The items of a cell, if it is a list.
pub(super) fn parts(text: &str) -> impl Iterator<Item = &str> {
    let ends_an_item = |c: char| c.is_whitespace() || ",;|[](){}'\"".contains(c);
    text.split(ends_an_item).filter(|part| !part.is_empty())
}

/// Why the names that so many rows have are probably captions or ids, if they are.
pub(crate) fn doubt_captions(names: &[String], rows: usize) -> Option<String> {
    /// Among fewer rows, it is no wonder if each has a class of its own.
    const MANY_ROWS: usize = 20;
    const WORDS_OF_A_SENTENCE: usize = 4;
    let words: usize = names.iter().map(|name| name.split_whitespace().count()).sum();
    let is_evident = rows >= MANY_ROWS || (rows > 1 && words >= WORDS_OF_A_SENTENCE * names.len());
    (is_evident && 5 * names.len() >= 4 * rows).then(|| {
        format!(
            "its {rows} samples have {} different labels, such as {:?}, which seem to be captions or ids and no classes",
            names.len(),
            names[0].chars().take(60).collect::<String>()
        )
    })
}

/// Why class names look like combinations of labels, if they do, as `haze primary` and `clear primary`.
pub(crate) fn doubt_word_lists(names: &[String]) -> Option<String> {
    let mut uses = HashMap::<&str, usize>::new();
    names.iter().flat_map(|name| parts(name)).for_each(|word| *uses.entry(word).or_default() += 1);
    let singles: HashSet<&str> = names.iter().map(String::as_str).collect();
    let long: Vec<&String> = names.iter().filter(|name| parts(name).count() > 1).collect();
    let words = || long.iter().flat_map(|name| parts(name));
    // A word that recurs counts once, and twice if it is a class by itself too.
    let evidence: usize =
        words().map(|word| usize::from(uses[word] > 1) + usize::from(singles.contains(word))).sum();
    let punctuated = long.iter().find(|name| name.starts_with('[') || name.contains(['|', ';']));
    let example = punctuated.or(long.first().filter(|_| 2 * evidence > words().count()))?;
    Some(format!("labels such as {example:?} look like lists of several labels"))
}
