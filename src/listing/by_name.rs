//! Finding what belongs to an image by its name, where several folders may use one name.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Numbered things, each with a name and a path.
#[derive(Default)]
pub(crate) struct ByName {
    /// By [`sort_key`] and number, so that those whose folders are most like an image's lie next to its own key.
    entries: BTreeMap<(Vec<u8>, usize), PathBuf>,
    /// The image that each was found for.
    takers: HashMap<usize, PathBuf>,
}

/// How many of the folders above the two are called alike, counted upwards.
fn shared_folders(a: &Path, b: &Path) -> usize {
    a.iter().rev().zip(b.iter().rev()).skip(1).take_while(|(a, b)| a == b).count()
}

/// The name, and then the folders above the path from the nearest up. Each ends in a zero, which no name holds.
fn sort_key(name: &str, path: &Path) -> Vec<u8> {
    let mut key = [name.as_bytes(), b"\0"].concat();
    for folder in path.iter().rev().skip(1) {
        key.extend(folder.as_encoded_bytes());
        key.push(0);
    }
    key
}

impl ByName {
    pub(crate) fn insert(&mut self, name: &str, number: usize, path: PathBuf) {
        self.entries.insert((sort_key(name, &path), number), path);
    }

    /// The one of that name whose folders are most like the image's. No other image may have it too.
    pub(crate) fn take(&mut self, name: &str, image: &Path) -> Result<Option<usize>> {
        let own = (sort_key(name, image), 0);
        let same_name = &own.0[..=name.len()];
        // The best and the second best are among the two neighbours on each side.
        let before = self.entries.range(..&own).rev().take(2);
        let after = self.entries.range(&own..).take(2);
        let mut ranked: Vec<_> = before
            .chain(after)
            .filter(|((key, _), _)| key.starts_with(same_name))
            .map(|((_, number), path)| (shared_folders(image, path), *number, path))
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
    pub(crate) fn left(&self) -> Vec<&Path> {
        let left = self.entries.iter().filter(|((_, number), _)| !self.takers.contains_key(number));
        left.map(|(_, path)| path.as_path()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Rng;

    #[test]
    fn the_neighbours_give_what_a_comparison_with_all_does() {
        let mut rng = Rng::new(21);
        let names = ["a", "ab", "b"];
        for _ in 0..2000 {
            let mut draw = || {
                let folders: PathBuf = (0..rng.below(4)).map(|_| names[rng.below(3)]).collect();
                (names[rng.below(2)], folders.join("file"))
            };
            let things: Vec<_> = (0..12).map(|_| draw()).collect();
            let (name, image) = draw();
            let mut by_name = ByName::default();
            for (number, (name, path)) in things.iter().enumerate() {
                by_name.insert(name, number, path.clone());
            }
            let likeness =
                |number: usize| (things[number].0 == name).then(|| shared_folders(&image, &things[number].1));
            let most = (0..things.len()).filter_map(likeness).max();
            let best: Vec<_> =
                (0..things.len()).filter(|&number| most.is_some() && likeness(number) == most).collect();
            assert_eq!(by_name.take(name, &image).ok(), (best.len() < 2).then(|| best.first().copied()));
        }
    }
}
