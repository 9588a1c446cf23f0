//! Which of a set's files are the split that is wanted, by their names.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::images::split_names::{Role, role_of};
use crate::order::Phase;

#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub split: Option<&'a str>,
    pub phase: Phase,
    pub test_may_validate: bool,
    /// Whether the user numbers the classes, so that the training split need not be read for that.
    pub are_classes_given: bool,
    /// Set once the data has made us choose.
    pub was_needed: &'a AtomicBool,
}

pub(super) struct Chosen {
    pub files: Vec<PathBuf>,
    /// Those for training, if they are others.
    pub training: Vec<PathBuf>,
    /// Whether the names had any splits. If not, the files may hold them.
    pub has_splits: bool,
}

/// The words of a file's name, and then of the folders above it, up to `root`.
fn words(root: &Path, file: &Path) -> Vec<String> {
    let inner =
        file.strip_prefix(root).unwrap_or(file.file_name().unwrap_or_default().as_ref()).with_extension("");
    let parts = inner.iter().rev().map(|part| part.to_string_lossy().to_lowercase());
    parts
        .flat_map(|part| part.split(|c: char| !c.is_alphanumeric()).map(String::from).collect::<Vec<_>>())
        .collect()
}

pub(super) fn role_in_name(path: &Path) -> Option<Role> {
    words(Path::new(""), path.file_name()?.as_ref()).iter().find_map(|word| Some(role_of(word)?.0))
}

impl<'a> Wanted<'a> {
    /// For the small sets that have only these two splits, and whose users all do so.
    #[cfg(feature = "numpy")]
    pub(super) fn with_test_for_validation(self) -> Self {
        Self { test_may_validate: true, ..self }
    }

    pub(crate) fn name(self) -> &'a str {
        self.was_needed.store(true, Relaxed);
        self.split.unwrap_or(if self.phase == Phase::Train { "train" } else { "val" })
    }

    pub(super) fn role(self) -> Option<Role> {
        role_of(self.name()).map(|(role, _)| role)
    }

    pub(super) fn choose(self, root: &Path, files: Vec<PathBuf>) -> Result<Chosen> {
        let split_of =
            |file: &PathBuf| words(root, file).into_iter().find_map(|word| Some((role_of(&word)?.0, word)));
        let splits: Vec<_> = files.iter().map(split_of).collect();
        let roles: Vec<_> = splits.iter().map(|split| Some(split.as_ref()?.0)).collect();
        let with_role = |role| {
            files
                .iter()
                .zip(&roles)
                .filter(|(_, own)| **own == Some(role))
                .map(|(file, _)| file.clone())
                .collect::<Vec<_>>()
        };
        let has_splits = roles.iter().any(Option::is_some);
        if self.split.is_none() && roles.iter().all(|role| *role == roles[0]) {
            return Ok(Chosen { files, training: Vec::new(), has_splits });
        }

        let name = self.name().to_lowercase();
        let mut chosen = match self.role() {
            Some(role) => with_role(role),
            None => {
                files.iter().filter(|file| words(root, file).join("_").contains(&name)).cloned().collect()
            }
        };
        if chosen.is_empty() && self.test_may_validate && self.role() == Some(Role::Validation) {
            chosen = with_role(Role::Test);
        }
        if !chosen.is_empty() {
            let training = if self.role() == Some(Role::Train) { Vec::new() } else { with_role(Role::Train) };
            return Ok(Chosen { files: chosen, training, has_splits: true });
        }
        if !has_splits {
            return Ok(Chosen { files, training: Vec::new(), has_splits });
        }
        let mut names: Vec<_> = splits.into_iter().flatten().map(|(_, word)| word).collect();
        names.sort();
        names.dedup();
        Err(Error::data(format!("no file is of the split {name}; name one of {names:?} as the split"))
            .at(root))
    }
}
