//! A training run that survives being killed. It trains once without a break, then again in child
//! processes that it kills in mid-epoch, and checks that both end with the same weights.
//!
//! `cargo run --release --example resume`

mod common;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::tch::{Reduction, Tensor};
use tch_feed::{Device, Position, tch};

/// Trains for three epochs, going on from `checkpoint` if it exists.
fn train(images: &Path, checkpoint: &Path) -> Result<()> {
    let reader = ImageReader::train(ImageSet::folder(images)?, 32);
    let loader =
        reader.loader().batch_size(16).seed(7).map(|batch, rng| Ok(batch.mixup(0.2, rng)?)).build()?;
    tch::manual_seed(0);
    let mut store = nn::VarStore::new(Device::Cpu);
    let net = common::classifier(&store, 4);
    // Plain SGD has no state of its own to save.
    let mut optimizer = nn::Sgd::default().build(&store, 0.05)?;

    let mut first_epoch = 0;
    if checkpoint.exists() {
        store.load(checkpoint)?;
        let (_, saved) = Tensor::load_multi(checkpoint)?
            .into_iter()
            .find(|(name, _)| name == "position")
            .context("no position")?;
        let position = Position::from_json(&String::from_utf8(Vec::try_from(saved)?)?)?;
        eprintln!("resuming in epoch {}, after {} samples", position.epoch(), position.delivered());
        first_epoch = loader.resume(&position)?;
    }
    for epoch in first_epoch..3 {
        for (step, batch) in loader.epoch(epoch).enumerate() {
            let batch = batch?;
            let logits = net.forward_t(&batch.images, true);
            optimizer.backward_step(&logits.cross_entropy_loss(
                &batch.labels,
                None::<Tensor>,
                Reduction::Mean,
                -100,
                0.0,
            ));
            if step % 5 == 4 {
                save(&store, &loader.position(), checkpoint)?;
                println!("saved");
            }
        }
    }
    save(&store, &loader.position(), checkpoint)
}

/// The weights and the position go in one file, so that a kill cannot come between them.
fn save(store: &nn::VarStore, position: &Position, checkpoint: &Path) -> Result<()> {
    let mut tensors: Vec<_> = store.variables().into_iter().collect();
    tensors.push(("position".into(), Tensor::from_slice(position.to_json().as_bytes())));
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(tch_feed::write_atomically(checkpoint, |partial| Ok(Tensor::save_multi(&tensors, partial)?))?)
}

fn main() -> Result<()> {
    if let (Some(images), Some(checkpoint)) = (common::argument(1), common::argument(2)) {
        return train(images.as_ref(), checkpoint.as_ref());
    }
    let folder = tempfile::tempdir()?;
    let [images, unbroken, broken] =
        ["images", "unbroken.ot", "broken.ot"].map(|name| folder.path().join(name));
    common::shapes::draw(&images, 90, 1)?;
    let run = |checkpoint: &Path, kill_after: Option<usize>| -> Result<()> {
        let mut child = Command::new(std::env::current_exe()?)
            .args([&images, checkpoint])
            .stdout(Stdio::piped())
            .spawn()?;
        let mut saves = BufReader::new(child.stdout.take().context("no output")?).lines();
        if saves.nth(kill_after.unwrap_or(usize::MAX)).is_some() {
            child.kill()?;
        }
        eprintln!("the run ended with {}", child.wait()?);
        Ok(())
    };
    run(&unbroken, None)?;
    [Some(2), Some(3), None].into_iter().try_for_each(|kill_after| run(&broken, kill_after))?;
    ensure!(Tensor::load_multi(&unbroken)? == Tensor::load_multi(&broken)?, "the weights differ");
    println!("killed twice, and the weights equal those of the unbroken run");
    Ok(())
}
