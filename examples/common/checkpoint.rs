//! Checkpoints that survive a kill, and the proof that they do.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tch_feed::Position;
use tch_feed::tch::Tensor;
use tch_feed::tch::nn::VarStore;

/// The weights and the position go in one file, so that a kill cannot come between them.
pub fn save(store: &VarStore, position: &Position, file: &Path) -> Result<()> {
    let mut tensors: Vec<_> = store.variables().into_iter().collect();
    tensors.push(("position".into(), Tensor::from_slice(position.to_json().as_bytes())));
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(tch_feed::write_atomically(file, |partial| Ok(Tensor::save_multi(&tensors, partial)?))?)
}

/// Loads the weights and gives the position, if the file exists.
pub fn load(store: &mut VarStore, file: &Path) -> Result<Option<Position>> {
    if !file.exists() {
        return Ok(None);
    }
    store.load(file)?;
    let (_, saved) =
        Tensor::load_multi(file)?.into_iter().find(|(name, _)| name == "position").context("no position")?;
    let position = Position::from_json(&String::from_utf8(Vec::try_from(saved)?)?)?;
    eprintln!("resuming in epoch {}, after {} samples", position.epoch(), position.delivered());
    Ok(Some(position))
}

/// Runs this program with the arguments and a checkpoint's path: once to its end, and then killing it twice. It
/// must print a line after each save.
pub fn compare_killed_with_unbroken(arguments: &[&Path]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [unbroken, broken] = ["unbroken.ot", "broken.ot"].map(|name| folder.path().join(name));
    let run = |file: &Path, kill_after: Option<usize>| -> Result<()> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(arguments)
            .arg(file)
            .stdout(Stdio::piped())
            .spawn()?;
        let mut saves = BufReader::new(child.stdout.take().context("no output")?).lines();
        if saves.nth(kill_after.unwrap_or(usize::MAX)).is_some() {
            child.kill()?;
        }
        let status = child.wait()?;
        ensure!(status.success() == kill_after.is_none(), "the run ended with {status}");
        Ok(())
    };
    run(&unbroken, None)?;
    [Some(1), Some(2), None].into_iter().try_for_each(|kill_after| run(&broken, kill_after))?;
    ensure!(Tensor::load_multi(&unbroken)? == Tensor::load_multi(&broken)?, "the weights differ");
    println!("killed twice, and the weights equal those of the unbroken run");
    Ok(())
}
