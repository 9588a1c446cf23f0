//! Finding what belongs to an image by its name, where several folders may use one name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Numbered things, each with a name and a path.
#[derive(Default)]
pub(super) struct ByName {
    entries: HashMap<String, Vec<(usize, PathBuf)>>,
    /// The image that each was found for.
    takers: HashMap<usize, PathBuf>,
}

/// How many of the folders above the two are called alike, counted upwards.
fn shared_folders(a: &Path, b: &Path) -> usize {
    a.iter().rev().zip(b.iter().rev()).skip(1).take_while(|(a, b)| a == b).count()
}

impl ByName {
    pub(super) fn insert(&mut self, name: &str, number: usize, path: PathBuf) {
        self.entries.entry(name.into()).or_default().push((number, path));
    }

    /// The one of that name whose folders are most like the image's. No other image may have it too.
    pub(super) fn take(&mut self, name: &str, image: &Path) -> Result<Option<usize>> {
        let mut ranked: Vec<_> = self
            .entries
            .get(name)
            .into_iter()
            .flatten()
            .map(|(number, path)| (shared_folders(image, path), *number, path))
            .collect();
        ranked.sort();
        let (number, path) = match ranked[..] {
            [] => return Ok(None),
            [.., (next, _, a), (best, _, b)] if next == best => {
                return Err(Error::data(format!(
                    "{} and {} could both belong to it",
                    a.display(),
                    b.display()
                ))
                .at(image));
            }
            [.., (_, number, path)] => (number, path),
        };
        let taker = self.takers.entry(number).or_insert_with(|| image.into());
        if taker != image {
            return Err(Error::data(format!(
                "{} could belong to it or to {}",
                path.display(),
                taker.display()
            ))
            .at(image));
        }
        Ok(Some(number))
    }

    /// The paths of those that no image has taken.
    pub(super) fn left(&self) -> Vec<&Path> {
        let left = self.entries.values().flatten().filter(|(number, _)| !self.takers.contains_key(number));
        left.map(|(_, path)| path.as_path()).collect()
    }
}
