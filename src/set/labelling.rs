//! A set's labels, and how its classes are numbered.

use std::sync::Arc;

use super::ImageSet;
use super::columns::Labels;
use crate::cure::{Message, Setting, message};
use crate::error::{Error, Result, require};
use crate::loader::ClassFacts;
use crate::table::{LARGEST_LABEL, Ragged, Targets};

impl ImageSet {
    /// The class of a sample, or -1 if the set has no labels or has [vectors](Self::label_vector).
    /// Panics if `id` is out of range.
    pub fn label(&self, id: usize) -> i64 {
        self.columns.labels.class(id)
    }

    /// Every sample's [`label`](Self::label), in order.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        (0..self.len()).map(|id| self.label(id))
    }

    /// A sample's row of a batch's labels, if the set has several classes or values for each. Panics if `id` is
    /// out of range.
    pub fn label_vector(&self, id: usize) -> Option<Vec<f32>> {
        self.columns.labels.vector(id)
    }

    /// What its labels are. A set that has none gives [`Targets::Class`].
    pub fn targets(&self) -> Targets {
        self.columns.labels.targets()
    }

    /// The names of the classes, by number. It is empty if the labels were plain numbers.
    pub fn classes(&self) -> &[String] {
        self.columns.labels.names()
    }

    /// The number of classes: as given, or that of the names, or else the largest label plus one.
    pub fn class_count(&self) -> usize {
        self.columns.labels.class_count
    }

    /// Gives each sample a list of class numbers in place of its label. Batches then have `[n, classes]` labels
    /// of 0 and 1. To read them from a table, see [`Listing::targets`](crate::images::Listing::targets).
    pub fn with_multi_labels(
        self,
        lists: impl IntoIterator<Item = impl IntoIterator<Item = i64>>,
    ) -> Result<Self> {
        self.with_labels(Labels::of_class_lists(lists.into_iter().collect())?)
    }

    /// Gives each sample k numbers in place of its label. Batches then have `[n, k]` labels.
    pub fn with_value_rows(
        self,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = f32>>,
    ) -> Result<Self> {
        let rows: Ragged<f32> = rows.into_iter().collect();
        let width = rows.rows().next().map_or(0, <[f32]>::len);
        self.with_labels(Labels::of_values(rows, &[width])?)
    }

    /// Numbers the classes as in `names`, such as a training set's [`classes`](Self::classes), so
    /// that a class missing here shifts no other. Labels that were plain numbers keep their values,
    /// unless the names are numerals too: then the label 2 goes to the class named `2`.
    ///
    /// A name may be a line such as `0 greek`, `greek 0` or `n01440764 tench`. Numbers in such lines
    /// give the order, and may count from 1.
    pub fn with_classes(self, names: &[impl AsRef<str>]) -> Result<Self> {
        match (self.columns.labels.renumbered(names), &self.findings.not_classes) {
            (Ok(labels), _) => self.with_labels(labels),
            (Err(_), Some(why)) => Err(Error::data(why.clone())),
            (Err(error), None) => Err(error.at(&self.origin)),
        }
    }

    /// As [`with_classes`](Self::with_classes), where a plain number is always a position in `names`.
    pub(crate) fn with_class_list(self, names: Vec<String>) -> Result<Self> {
        if self.classes().is_empty() && self.class_count() <= names.len() {
            let labels = Labels::clone(&self.columns.labels).named(names);
            return self.with_labels(labels);
        }
        self.with_classes(&names)
    }

    /// Takes the labels as numbers that count from `first`, which becomes class 0. That goes for class
    /// folders that are named by numbers too: with a `first` of 0, the folder `10` is class 10.
    pub fn with_first_label(self, first: i64) -> Result<Self> {
        let class = |&label: &i32| {
            let name = self.classes().get(label as usize).cloned().unwrap_or_else(|| label.to_string());
            match name.parse::<i64>().ok().and_then(|number| number.checked_sub(first)) {
                Some(class @ 0..=LARGEST_LABEL) => Ok(class as i32),
                _ => Err(Error::data(format!("the label {name:?} is not a number from {first} up"))
                    .at(&self.origin)),
            }
        };
        let own = &self.columns.labels;
        if own.class_numbers().is_empty() {
            return Ok(self);
        }
        let labels = own.with_numbers(own.class_numbers().iter().map(class).collect::<Result<_>>()?);
        self.with_labels(labels)
    }

    /// Gives the number of classes, where the set lacks the last ones. It is the width of mixed labels.
    pub fn with_class_count(mut self, count: usize) -> Result<Self> {
        let least = self.class_count();
        require!(
            (least..=LARGEST_LABEL as usize).contains(&count),
            "{}: the number of classes is given as {count}, but must be from the set's own {least} to {LARGEST_LABEL}",
            self.origin.display()
        );
        self.labels_mut().class_count = count;
        Ok(self)
    }

    /// Puts these in place of its labels, which ends any doubt about the old ones.
    pub(crate) fn with_labels(mut self, labels: Labels) -> Result<Self> {
        require!(labels.len() == self.len(), "there are {} images, but {} labels", self.len(), labels.len());
        self.columns.labels = Arc::new(labels);
        self.findings.not_classes = None;
        Ok(self)
    }

    pub(crate) fn labels_mut(&mut self) -> &mut Labels {
        Arc::make_mut(&mut self.columns.labels)
    }

    pub(crate) fn remove_labels(&mut self) {
        self.columns.labels = Arc::new(Labels::none(self.len()));
        self.findings.not_classes = None;
    }

    /// Whether each sample has exactly one class.
    pub(crate) fn is_labelled(&self) -> bool {
        self.columns.labels.are_classes()
    }

    /// What validation holds a model's output against.
    pub(crate) fn class_facts(&self) -> Option<ClassFacts> {
        let labels = &self.columns.labels;
        labels.class_facts(Setting::Classes).map(|facts| ClassFacts {
            may_count_from_one: self.classes().is_empty() && !labels.class_numbers().contains(&0),
            text_order: labels.are_sorted.then(|| text_order(self.classes())).flatten(),
            ..facts
        })
    }
}

/// If the names are numerals whose order as text is not their order as numbers, what to say of that.
fn text_order(names: &[String]) -> Option<Message> {
    let numbers: Vec<u64> = names.iter().map(|name| name.parse().ok()).collect::<Option<_>>()?;
    let class = numbers.windows(2).position(|pair| pair[0] > pair[1])?;
    let smallest = numbers.iter().min()?.min(&1);
    let name = &names[class];
    Some(message!(
        "the classes are named by numerals, and the model may know the class {name:?} by that \
         number, or as class {class} of names that are sorted as text, as in torchvision; for the \
         first {}, and for the second give the training folder's classes with {}",
        Setting::FirstLabel.set_to(smallest),
        Setting::Classes
    ))
}
