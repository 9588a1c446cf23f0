//! The places that a command writes to.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tch_feed::Destination;

use crate::arguments::Reader;

pub fn required<'a>(flag: &str, value: &'a Option<PathBuf>) -> Result<&'a Path> {
    value.as_deref().with_context(|| format!("--{flag} is required"))
}

pub fn is_png(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"))
}

/// What an action itself writes.
#[derive(Clone, Copy)]
pub enum Output<'a> {
    File(&'a Path),
    /// With the extensions of the files that may be replaced in it. Shards and feature files never are.
    Folder(&'a Path, &'a [&'a str]),
}

/// Fails now if an output could not be written at the end, or is an input that a flag names. `input` is the action's own.
pub fn all_of(reader: &Reader, output: Option<Output>, input: Option<&Path>) -> Result<Vec<Destination>> {
    let mut files = reader.outputs();
    if let Some(Output::File(file)) = output {
        files.insert(0, file);
    }
    let mut destinations = files.iter().map(Destination::file).collect::<Result<Vec<_>, _>>()?;
    if let Some(Output::Folder(folder, extensions)) = output {
        destinations.push(Destination::folder(folder, extensions)?);
    }
    let places = files.iter().map(path::absolute).collect::<Result<Vec<_>, _>>()?;
    for (number, place) in places.iter().enumerate() {
        ensure!(!places[..number].contains(place), "{}: two outputs have this name", files[number].display());
    }
    for destination in &destinations {
        for input in reader.inputs().into_iter().chain(input) {
            destination.spare(input);
        }
        destination.check()?;
    }
    Ok(destinations)
}
