//! What any kind of episode asks of its classes.

use std::collections::HashMap;
use std::path::Path;

use crate::error::{Error, Result, require};
use crate::loader::{Job, Settings};
use crate::logging::warning;
use crate::order::Phase;

pub(crate) fn check_counts(counts: &[(&str, usize)]) -> Result<()> {
    for (name, count) in counts {
        require!(
            (1..=10_000).contains(count),
            "the number of {name} is {count}, but must be from 1 to 10000"
        );
    }
    Ok(())
}

/// Refuses too few classes, or any with too few images. `sizes` gives each class's name and size.
pub(crate) fn check_classes(
    ways: usize,
    images: usize,
    origin: &Path,
    sizes: &[(String, usize)],
    allow_small: bool,
) -> Result<()> {
    let origin = origin.display();
    let large = sizes.iter().filter(|class| class.1 >= images).count();
    require!(
        large >= ways,
        "{ways}-way episodes need {ways} classes with at least {images} images each, but {origin} has {large} \
         (of {} classes, the largest with {} images)",
        sizes.len(),
        sizes.iter().map(|class| class.1).max().unwrap_or(0)
    );
    if let Some((name, size)) = sizes.iter().find(|class| class.1 < images) {
        let small = sizes.len() - large;
        let message = format!(
            "episodes need {images} images of each class, but {small} classes of {origin} have fewer, such as {name} with {size}"
        );
        require!(allow_small, "{message}; ask for fewer shots or queries");
        warning!("{message}; they are left out");
    }
    Ok(())
}

/// The errors of the images that a bank lacks, by id. They are reported when an episode draws one.
pub(crate) struct Unreadable(HashMap<usize, Error>);

impl Unreadable {
    /// Keeps the errors that the policy skips, and fails on the first that it does not. The ids count from `first`.
    pub(crate) fn of(first: usize, outcomes: Vec<Result<()>>, settings: &Settings) -> Result<Self> {
        let errors = (first..).zip(outcomes).filter_map(|(id, outcome)| Some((id, outcome.err()?)));
        let kept =
            errors.map(|(id, error)| if settings.skips(&error) { Ok((id, error)) } else { Err(error) });
        kept.collect::<Result<_>>().map(Self)
    }

    pub(crate) fn check(&self, id: usize) -> Result<()> {
        self.0.get(&id).map_or(Ok(()), |error| Err(error.duplicate()))
    }
}

/// The first of the candidates that `read` accepts. Only training under the skip policy goes past
/// one that fails.
pub(crate) fn readable(
    candidates: &mut impl Iterator<Item = usize>,
    settings: &Settings,
    job: &mut Job,
    mut read: impl FnMut(usize, &mut Job) -> Result<()>,
) -> Result<usize> {
    let mut last = None;
    for id in candidates {
        match read(id, job) {
            Err(error) if settings.skips(&error) && settings.phase == Phase::Train => {
                job.skip(&error);
                last = Some(error);
            }
            outcome => return outcome.map(|()| id),
        }
    }
    let last = last.unwrap_or_else(|| Error::data("an earlier image could not be read"));
    Err(last.hint("its class has no other image left to take its place"))
}
