//! The labels of patches, or of slides.

use std::collections::HashSet;

use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::loader::{ClassFacts, Field, Job};
use crate::order::Digest;
use crate::table::{LARGEST_LABEL, LabelColumn, doubt_captions, renumber};

#[derive(Clone, Default)]
pub(crate) enum Labels {
    #[default]
    None,
    /// Each one's class, and the names if there are any.
    Classes(Vec<i32>, Vec<String>, Numbering),
    /// Each one's floats, and their shape.
    Values(Vec<f32>, Vec<usize>),
}

/// How names got their numbers.
#[derive(Clone, Copy)]
pub(crate) enum Numbering {
    Sorted,
    Given,
}

impl Labels {
    /// For `len` of the `things`.
    pub(crate) fn of_numbers(
        labels: impl IntoIterator<Item = i64>,
        len: usize,
        things: &str,
    ) -> Result<Self> {
        let checked = |label: i64| {
            require!(
                (0..=LARGEST_LABEL).contains(&label),
                "the label {label} is not from 0 to {LARGEST_LABEL}"
            );
            Ok(label as i32)
        };
        let labels: Vec<_> = labels.into_iter().map(checked).collect::<Result<_>>()?;
        require!(labels.len() == len, "there are {} labels for {len} {things}", labels.len());
        Ok(Self::Classes(labels, Vec::new(), Numbering::Given))
    }

    pub(super) fn of_column(column: LabelColumn, are_values: bool) -> Result<Self> {
        if are_values || column.are_reals() {
            return column.into_reals().map(|values| Self::Values(values, Vec::new()));
        }
        column.into_classes().map(|(labels, names)| Self::Classes(labels, names, Numbering::Sorted))
    }

    /// Why the labels of a cohort's slides are probably no classes, if nearly every slide has its own.
    pub(super) fn doubt(&self) -> Option<String> {
        /// Among fewer slides, it is no wonder if each has a class of its own.
        const MANY_SLIDES: usize = 8;
        let Self::Classes(labels, names, _) = self else { return None };
        if !names.is_empty() {
            return doubt_captions(names, labels.len());
        }
        // A patient's slides share a value, so it is the classes with no slide that give days or ages away.
        let different = labels.iter().collect::<HashSet<_>>().len();
        let count = self.class_count();
        (different >= MANY_SLIDES && count > 2 * different).then(|| {
            format!(
                "its {} slides have {different} different labels, which as classes would be {count}",
                labels.len()
            )
        })
    }

    /// It is -1 unless they are classes.
    pub(crate) fn class(&self, id: usize) -> i64 {
        if let Self::Classes(labels, ..) = self { labels[id].into() } else { -1 }
    }

    /// There are none unless they are floats.
    pub(crate) fn values(&self, id: usize) -> &[f32] {
        let Self::Values(values, shape) = self else { return &[] };
        let width = shape.iter().product::<usize>();
        &values[id * width..][..width]
    }

    pub(crate) fn names(&self) -> &[String] {
        if let Self::Classes(_, names, _) = self { names } else { &[] }
    }

    pub(crate) fn class_count(&self) -> usize {
        let Self::Classes(labels, names, _) = self else { return 0 };
        names.len().max(labels.iter().max().map_or(0, |&largest| largest as usize + 1))
    }

    pub(crate) fn class_facts(&self) -> Option<ClassFacts> {
        let count = self.class_count();
        let names = self.names().to_vec();
        let are_sorted = matches!(self, Self::Classes(.., Numbering::Sorted)) && !names.is_empty();
        let sorted_advice =
            are_sorted.then(|| message!("give the model's classes with {}", Setting::PatchClasses));
        (count > 0).then(|| ClassFacts { count, names, sorted_advice, ..ClassFacts::default() })
    }

    pub(crate) fn renumbered(&self, names: &[impl AsRef<str>], things: &str) -> Result<Self> {
        let Self::Classes(labels, own, _) = self else {
            return Err(Error::settings(format!("the {things} have no classes")));
        };
        let (labels, names) = renumber(labels, own, names.iter().map(|name| name.as_ref().into()).collect())?;
        Ok(Self::Classes(labels, names, Numbering::Given))
    }

    pub(crate) fn select(&self, ids: &[usize]) -> Self {
        match self {
            Self::None => Self::None,
            Self::Classes(labels, names, numbering) => {
                Self::Classes(ids.iter().map(|&id| labels[id]).collect(), names.clone(), *numbering)
            }
            Self::Values(_, shape) => {
                Self::Values(ids.iter().flat_map(|&id| self.values(id)).copied().collect(), shape.clone())
            }
        }
    }

    /// Takes in what one label means, whatever its number.
    pub(super) fn digest(&self, digest: Digest, id: usize) -> Digest {
        match self {
            Self::None => digest,
            Self::Classes(labels, names, _) if names.is_empty() => digest.number(labels[id] as u64),
            Self::Classes(labels, names, _) => digest.bytes(names[labels[id] as usize].as_bytes()),
            Self::Values(..) => digest.bytes(bytemuck::cast_slice(self.values(id))),
        }
    }

    pub(crate) fn field(&self) -> Field {
        match self {
            Self::Values(_, shape) => Field::new::<f32>("labels", shape),
            _ => Field::new::<i64>("labels", &[]),
        }
    }

    pub(crate) fn write(&self, id: usize, job: &mut Job) {
        match self {
            Self::Values(..) => job.cell("labels").copy_from_slice(self.values(id)),
            _ => job.set("labels", self.class(id)),
        }
    }
}
