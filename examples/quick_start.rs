//! From nothing to a validated TorchScript model: draws an image set, trains on it, exports the
//! network, validates the file and writes a contact sheet.
//!
//! `cargo run --release --example quick_start -- [--device cpu|cuda:N] [FOLDER]`

mod common;

use std::path::PathBuf;

use anyhow::Context;
use tch_feed::distributed::Launch;
use tch_feed::eval::{self, Model};
use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::pixels::Geometry;
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::{Device, tch};

/// The device and the folder. The default device is the GPU of `LOCAL_RANK`, or else the CPU.
fn arguments() -> anyhow::Result<(Device, PathBuf)> {
    let mut words = std::env::args().skip(1).peekable();
    let named = words.next_if_eq("--device").map(|_| words.next().unwrap_or_default());
    let device = match named.as_deref() {
        None => Launch::from_env()?.device()?,
        Some("cpu") => Device::Cpu,
        Some("cuda") => Launch::from_env()?.cuda_device()?,
        Some(name) => {
            Device::Cuda(name.trim_start_matches("cuda:").parse().context("use cpu, cuda or cuda:N")?)
        }
    };
    Ok((device, words.next().unwrap_or("target/quick-start".into()).into()))
}

fn main() -> anyhow::Result<()> {
    let (device, folder) = arguments()?;
    common::shapes::draw(&folder.join("train"), 300, 1)?;
    common::shapes::draw(&folder.join("val"), 50, 2)?;

    let set = ImageSet::folder(folder.join("train"))?;
    let held_out = ImageSet::folder(folder.join("val"))?;
    println!("training on {} images of {:?}, on {device:?}", set.len(), set.classes());

    let classes = set.class_count();
    let crop = Geometry::random_resized_crop_with(48, 0.5..=1.0, 0.8..=1.25);
    let train =
        ImageReader::train(set, 48).geometry(crop).loader().batch_size(36).seed(7).device(device).build()?;
    let validation = ImageReader::eval(held_out, 48).loader().device(device).build()?;

    tch::manual_seed(0);
    let mut store = nn::VarStore::new(device);
    let net = common::classifier(&store, classes);
    let mut optimizer = nn::Adam::default().build(&store, 2e-3)?;

    for epoch in 0..6 {
        optimizer.set_lr(2e-3 * (1.0 - epoch as f64 / 6.0));
        for batch in train.epoch(epoch) {
            let batch = batch?;
            optimizer
                .backward_step(&net.forward_t(&batch.images, true).cross_entropy_for_logits(&batch.labels));
        }
        let report = eval::classify(&validation, |images| Ok(net.forward_t(images, false)))?;
        println!("epoch {epoch}: top-1 {:.1}%, loss {:.3}", 100.0 * report.top1(), report.loss());
    }
    println!("training waited for data {:.1}% of the time", 100.0 * train.stats().waiting_share());

    let model = folder.join("model.pt");
    let sheet = folder.join("batch.png");
    let batch = train.epoch(0).next().expect("an epoch has a batch")?;
    batch.preview()?.save(&sheet)?;
    common::export(&mut store, &[batch.images], &model, |inputs| net.forward_t(&inputs[0], false))?;
    println!("\n{}\n{}", model.display(), Model::load(&model, device)?.classify(&validation)?);
    println!("\na training batch as the network sees it: {}", sheet.display());
    Ok(())
}
