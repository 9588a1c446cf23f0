//! A column of labels, which turn out to be numbers or names once all are read.

use std::collections::HashMap;

use super::Number;
use crate::error::{Error, Result, bad_data};

pub(crate) const LARGEST_LABEL: i64 = i32::MAX as i64 - 1;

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
        let number = self.numbers.get(text).copied().unwrap_or_else(|| {
            self.texts.push((text.into(), line));
            *self.numbers.entry(text.into()).or_insert(self.texts.len() as i32 - 1)
        });
        self.rows.push(number);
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

    /// Refuses names such as `Tumor` and `tumor.`. Single letters of each case are classes of their own.
    fn check_spelling(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for (text, line) in self.texts.iter().filter(|(text, _)| text.chars().nth(1).is_some()) {
            if let Some(other) = seen.insert(text.trim_end_matches('.').to_lowercase(), text) {
                let message = format!(
                    "the labels {other:?} and {text:?} could be one class or two; spell them alike or apart"
                );
                return Err(Error::data(message).on_line(*line));
            }
        }
        Ok(())
    }

    fn parsed<T>(&self, parse: impl Fn(Number) -> Result<T, String>) -> Result<Vec<T>> {
        let value = |(text, line): &(String, u64)| {
            parse(Number::parse(text))
                .map_err(|why| Error::data(format!("the label is {text:?}, which {why}")).on_line(*line))
        };
        self.texts.iter().map(value).collect()
    }

    /// Whether they are numbers of which some are no class numbers.
    #[cfg(feature = "slides")]
    pub(crate) fn are_reals(&self) -> bool {
        let is_real =
            |text| Number::parse(text).real().is_ok_and(|value| value.fract() != 0.0 || value < 0.0);
        self.are_numbers() && self.texts.iter().any(|(text, _)| is_real(text))
    }

    #[cfg(feature = "slides")]
    pub(crate) fn into_reals(self) -> Result<Vec<f32>> {
        let values = self.parsed(Number::real)?;
        Ok(self.rows.iter().map(|&text| values[text as usize] as f32).collect())
    }

    /// Each row's class number, and the sorted class names if the labels are names.
    pub(crate) fn into_classes(mut self) -> Result<(Vec<i32>, Vec<String>)> {
        let mut names = Vec::new();
        let classes = if self.are_numbers() {
            self.parsed(|number| number.whole(LARGEST_LABEL))?
        } else {
            self.check_spelling()?;
            names.extend(self.texts.iter().map(|(text, _)| text.clone()));
            names.sort();
            self.texts.iter().map(|(text, _)| names.partition_point(|name| name < text) as i64).collect()
        };
        self.rows.iter_mut().for_each(|label| *label = classes[*label as usize] as i32);
        Ok((self.rows, names))
    }
}

/// The labels, numbered by `names` in place of `own`. Plain numbers keep their values, unless
/// `names` are numerals too, as the folders 0, 1, 10, 2 are. A negative label stays.
pub(crate) fn renumber(labels: &[i32], own: &[String], names: &[String]) -> Result<Vec<i32>> {
    let numerals: Option<HashMap<i32, i32>> =
        names.iter().zip(0..).map(|(name, number)| Some((name.parse().ok()?, number))).collect();
    if let Some(numerals) = numerals.filter(|_| own.is_empty()) {
        let named = |&label: &i32| match numerals.get(&label) {
            None if label >= 0 && !names.is_empty() => {
                bad_data!("the label {label} is not among the {} names given", names.len())
            }
            found => Ok(*found.unwrap_or(&label)),
        };
        return labels.iter().map(named).collect();
    }
    let mut numbers = HashMap::<&str, Option<i32>>::new();
    for (number, name) in (0..).zip(names) {
        numbers.entry(name).and_modify(|twice| *twice = None).or_insert(Some(number));
    }
    let renumber = |&label: &i32| match own.get(label as usize).map(|name| (name, numbers.get(name.as_str())))
    {
        None if label < 0 || (label as usize) < names.len() => Ok(label),
        None => bad_data!("there is a label {label}, but only {} class names", names.len()),
        Some((_, Some(&Some(number)))) => Ok(number),
        Some((name, Some(None))) => bad_data!("the class {name:?} is twice among the names given"),
        Some((name, None)) => bad_data!("the class {name:?} is not among the {} names given", names.len()),
    };
    labels.iter().map(renumber).collect()
}
