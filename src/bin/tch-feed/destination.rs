//! The places that a command writes to.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tch_feed::Destination;

use crate::arguments::{Action, Command, Reader};

pub fn required<'a>(flag: &str, value: &'a Option<PathBuf>) -> Result<&'a Path> {
    value.as_deref().with_context(|| format!("--{flag} is required"))
}

pub fn is_png(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"))
}

/// What a command's flags name, other than its reader's.
#[derive(Default)]
struct Named<'a> {
    file: Option<&'a Path>,
    /// With the extensions of the files that may be replaced in it. Shards and feature files never are.
    folder: Option<(&'a Path, &'a [&'a str])>,
    input: Option<&'a Path>,
}

fn named(command: &Command) -> Result<Option<(&Reader, Named<'_>)>> {
    let nothing = Named::default();
    Ok(Some(match command {
        Command::Doctor(_) | Command::Index(_) => return Ok(None),
        Command::Bench(Action { reader, .. }) => (reader, nothing),
        Command::Eval(Action { reader, own, .. }) => {
            (reader, Named { file: own.predictions.as_deref(), input: own.model.path.as_deref(), ..nothing })
        }
        Command::Dump(Action { reader, own, .. }) => (reader, Named { file: own.out.as_deref(), ..nothing }),
        Command::Pack(Action { reader, own, .. }) => {
            (reader, Named { folder: Some((required("out", &own.out)?, &[])), ..nothing })
        }
        Command::Preview(Action { reader, own, .. }) => {
            let out = required("out", &own.out)?;
            let input = own.heat_map.as_deref();
            if own.shows_slides() && (out.is_dir() || out.extension().is_none()) {
                (reader, Named { folder: Some((out, &["png"])), input, ..nothing })
            } else {
                (reader, Named { file: Some(out), input, ..nothing })
            }
        }
        Command::Extract(Action { reader, own, .. }) => {
            let out = required("out", &own.out)?;
            let input = own.model.path.as_deref();
            match reader {
                Reader::Images(_) => (reader, Named { file: Some(out), input, ..nothing }),
                _ => (reader, Named { folder: Some((out, &[])), input, ..nothing }),
            }
        }
    }))
}

/// Fails now if an output could not be written at the end, or is an input that a flag names.
pub fn all_of(command: &Command) -> Result<Vec<Destination>> {
    let Some((reader, named)) = named(command)? else { return Ok(Vec::new()) };
    let files: Vec<&Path> = named.file.into_iter().chain(reader.outputs()).collect();
    let mut destinations = files.iter().map(Destination::file).collect::<Result<Vec<_>, _>>()?;
    if let Some((folder, extensions)) = named.folder {
        destinations.push(Destination::folder(folder, extensions)?);
    }
    if let (Command::Preview(_), Some(out)) = (command, named.file) {
        ensure!(is_png(out), "{}: pictures are saved as PNG, so the name must end in .png", out.display());
    }
    let places = files.iter().map(path::absolute).collect::<Result<Vec<_>, _>>()?;
    for (number, place) in places.iter().enumerate() {
        ensure!(!places[..number].contains(place), "{}: two outputs have this name", files[number].display());
    }
    for destination in &destinations {
        for input in reader.inputs().into_iter().chain(named.input) {
            destination.spare(input);
        }
        destination.check()?;
    }
    Ok(destinations)
}
