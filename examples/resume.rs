//! A training run that survives being killed. It trains once without a break, then again in child
//! processes that it kills in mid-epoch, and checks that both end with the same weights.
//!
//! For a network that comes from TorchScript, see `fine_tune.rs`.
//!
//! `cargo run --release --example resume`

mod common;

use std::path::Path;

use anyhow::Result;
use common::checkpoint;
use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::tch::{Reduction, Tensor};
use tch_feed::{Device, tch};

/// Trains for three epochs, going on from the checkpoint in `file` if there is one.
fn train(images: &Path, file: &Path) -> Result<()> {
    let reader = ImageReader::train(ImageSet::folder(images)?, 32);
    let loader =
        reader.loader().batch_size(16).seed(7).map(|batch, rng| Ok(batch.mixup(0.2, rng)?)).build()?;
    tch::manual_seed(0);
    let mut store = nn::VarStore::new(Device::Cpu);
    let net = common::classifier(&store, 4);
    // Plain SGD has no state of its own to save.
    let mut optimizer = nn::Sgd::default().build(&store, 0.05)?;

    let first_epoch =
        checkpoint::load(&mut store, file)?.map_or(Ok(0), |position| loader.resume(&position))?;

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
                checkpoint::save(&store, &loader.position(), file)?;
                println!("saved");
            }
        }
    }
    checkpoint::save(&store, &loader.position(), file)
}

fn main() -> Result<()> {
    if let (Some(images), Some(checkpoint)) = (common::argument(1), common::argument(2)) {
        return train(images.as_ref(), checkpoint.as_ref());
    }
    let folder = tempfile::tempdir()?;
    let images = folder.path().join("images");
    common::shapes::draw(&images, 90, 1)?;
    checkpoint::compare_killed_with_unbroken(&[&images])
}
