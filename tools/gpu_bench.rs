//! On a GPU: the share of time that ResNet-50 training waits for data.
//!
//! `cargo run --release --example gpu_bench [IMAGE_FOLDER]`

#[path = "../examples/common/mod.rs"]
mod common;

use std::time::Instant;

use anyhow::{Context, Result};
use tch_feed::Device;
use tch_feed::images::{ImageBatch, ImageReader, ImageSet};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::tch::{self, Cuda};

const DEVICE: Device = Device::Cuda(0);
const BATCH: usize = 256;
const STEPS: usize = 100;

/// The mean seconds of a step, after some to warm up.
fn time(mut step: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..10).try_for_each(|_| step())?;
    Cuda::synchronize(0);
    let started = Instant::now();
    (0..STEPS).try_for_each(|_| step())?;
    Cuda::synchronize(0);
    Ok(started.elapsed().as_secs_f64() / STEPS as f64)
}

fn main() -> Result<()> {
    let drawn = tempfile::tempdir()?;
    let set = match common::argument(1) {
        Some(folder) => ImageSet::unlabelled(folder)?,
        None => common::shapes::draw(drawn.path(), 64, 1).and_then(|()| Ok(ImageSet::folder(&drawn)?))?,
    };
    let set = ImageSet::from_files((0..BATCH * STEPS).map(|i| (set.path(i % set.len()), (i % 1000) as i64)))?;
    let loader = ImageReader::train(set, 224).loader().batch_size(BATCH).device(DEVICE).build()?;
    let store = nn::VarStore::new(DEVICE);
    let net = tch::vision::resnet::resnet50(&store.root(), 1000);
    let mut optimizer = nn::Sgd::default().build(&store, 1e-3)?;
    let mut step = |batch: &ImageBatch| {
        optimizer.backward_step(&tch::autocast(true, || {
            net.forward_t(&batch.images, true).cross_entropy_for_logits(&batch.labels)
        }));
        Ok(())
    };
    Cuda::cudnn_set_benchmark(true);
    let mut batches = loader.endless();
    let held = batches.next().context("no batch")??;
    // The host runs ahead of the GPU, so its own waiting says little. Compare whole steps instead.
    let alone = time(|| step(&held))?;
    let fed = time(|| step(&batches.next().context("no batch")??))?;
    println!(
        "ResNet-50: {:.0} images a second on one held batch and {:.0} from the loader, so {:.1}% of a step waits for data",
        BATCH as f64 / alone,
        BATCH as f64 / fed,
        100.0 * (1.0 - alone / fed).max(0.0)
    );
    Ok(())
}
