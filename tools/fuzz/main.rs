//! Feeds files to one of our parsers, and aborts on a panic or a wrong result. `scripts/fuzz` builds it with
//! coverage and libFuzzer.
//!
//! `fuzz TARGET FILE...` reads each file once. `fuzz TARGET --seeds FOLDER` writes sound ones to start from.

#[path = "../../tests/all/fixtures/mod.rs"]
mod fixtures;
#[cfg(fuzzing)]
mod libfuzzer;
mod targets;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, rest @ ..] = &arguments[..] else {
        bail!("usage: fuzz TARGET FILE... | fuzz TARGET --seeds FOLDER")
    };
    let target = targets::named(name).with_context(|| format!("there is no target {name}"))?;
    abort_on_our_panics();
    match rest {
        [flag, folder] if flag == "--seeds" => {
            fs::create_dir_all(folder)?;
            for (number, seed) in target.seeds().iter().enumerate() {
                target.read(seed).with_context(|| format!("seed {number} is not sound"))?;
                fs::write(Path::new(folder).join(format!("seed-{number}")), seed)?;
            }
        }
        #[cfg(fuzzing)]
        flags => libfuzzer::run(target, flags),
        #[cfg(not(fuzzing))]
        files => {
            for file in files {
                println!("{file}: {:?}", target.read(&fs::read(file)?));
            }
        }
    }
    Ok(())
}

/// The loader turns panics into errors, which would hide them. A dependency's panic counts only if the
/// library did not blame it on the file; the targets see to that.
fn abort_on_our_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.location().is_none_or(|place| !place.file().contains("/registry/")) {
            print(panic);
            std::process::abort();
        }
    }));
}
