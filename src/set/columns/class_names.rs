//! Joining the classes of several sets by their names.

use std::collections::{HashMap, HashSet};

use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::table::{normalised, plain_spelling};

pub(super) struct JoinedClasses {
    pub names: Vec<String>,
    /// For each set, the new number of each of its classes.
    numbers: Vec<Vec<usize>>,
}

impl JoinedClasses {
    /// Lists that are all the same stay as they are. Otherwise the names are sorted if those of each set were, as if all
    /// lay in one folder, and else the first set's come first. An empty name is a number that is not in use.
    pub(super) fn of(lists: &[&[String]]) -> Result<Self> {
        if lists.iter().all(|list| list == &lists[0]) {
            return Ok(Self { names: lists[0].to_vec(), numbers: Vec::new() });
        }
        if lists.iter().any(|list| list.is_empty()) {
            let error =
                Error::settings("the classes of one set have names, and those of another only numbers");
            return Err(error.hint(message!("name them with {}", Setting::Classes)));
        }
        for list in lists {
            let mut seen = HashSet::new();
            if let Some(twice) = list.iter().find(|name| !name.is_empty() && !seen.insert(normalised(name))) {
                return Err(Error::data(format!(
                    "one set has two classes called {twice:?}, so they cannot be joined by name"
                )));
            }
        }
        let mut names = lists[0].to_vec();
        let mut spellings: HashMap<String, &String> =
            lists[0].iter().map(|name| (plain_spelling(name), name)).collect();
        let mut known = Self::positions(&names);
        for name in lists[1..].iter().copied().flatten().filter(|name| !name.is_empty()) {
            if known.contains_key(&*normalised(name)) {
                continue;
            }
            // Single letters of each case are classes of their own.
            if let Some(other) =
                spellings.insert(plain_spelling(name), name).filter(|_| name.chars().count() > 1)
            {
                let message = format!(
                    "the classes {other:?} and {name:?} could be one class or two; spell them alike or apart"
                );
                return Err(Error::data(message));
            }
            known.insert(normalised(name).into(), names.len());
            names.push(name.clone());
        }
        if lists.iter().all(|list| list.is_sorted() && !list[0].is_empty()) {
            names.sort();
            known = Self::positions(&names);
        }
        let number = |name: &String| known.get(&*normalised(name)).copied().unwrap_or(0);
        let numbers = lists.iter().map(|list| list.iter().map(number).collect()).collect();
        Ok(Self { names, numbers })
    }

    fn positions(names: &[String]) -> HashMap<String, usize> {
        names.iter().enumerate().map(|(number, name)| (normalised(name).into(), number)).collect()
    }

    /// The new number of a set's class.
    pub(super) fn number(&self, set: usize, class: usize) -> usize {
        self.numbers.get(set).and_then(|numbers| numbers.get(class)).copied().unwrap_or(class)
    }
}
