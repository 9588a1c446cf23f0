//! Checks where output is to go, before the work that makes it.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path};

use anyhow::{Context, Result, bail, ensure};

pub fn is_png(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"))
}

/// A file can be written there, and would replace none of the inputs.
pub fn check_file(path: &Path, inputs: &[&Path]) -> Result<()> {
    let check = || {
        ensure!(
            !path.as_os_str().as_encoded_bytes().ends_with(b"/"),
            "the output must be a file, not a folder"
        );
        match fs::metadata(path) {
            Ok(old) => {
                ensure!(old.is_file(), "the output exists and is not a regular file");
                let is_same = |input: fs::Metadata| input.dev() == old.dev() && input.ino() == old.ino();
                ensure!(
                    !inputs.iter().flat_map(fs::metadata).any(is_same),
                    "the output would replace an input"
                );
            }
            Err(error) if error.kind() == NotFound => {}
            Err(error) => bail!(error),
        }
        try_writing_in(path::absolute(path)?.parent().context("the output must be a file")?)
    };
    check().with_context(|| path.display().to_string())
}

pub fn check_folder(path: &Path) -> Result<()> {
    try_writing_in(&path::absolute(path)?).with_context(|| path.display().to_string())
}

/// Tries the nearest folder that exists, so that a run that then fails leaves no new one.
fn try_writing_in(folder: &Path) -> Result<()> {
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
    tempfile::tempfile_in(nearest)
        .with_context(|| format!("nothing can be written in {}", nearest.display()))?;
    Ok(())
}
