//! Trains a prototypical network on Omniglot's background alphabets, exports it, and validates the
//! file at 5-way 5-shot on the evaluation alphabets.
//!
//! `cargo run --release --example prototypical OMNIGLOT [STEPS]`, where the folder holds the
//! unpacked `images_background` and `images_evaluation`.

mod common;

use std::path::Path;

use anyhow::Context;
use tch_feed::episodes::EpisodeReader;
use tch_feed::eval::Model;
use tch_feed::images::ImageSet;
use tch_feed::pixels::{ChannelOrder, PixelFormat};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Device, tch};

/// Scores each query by its distance from the mean of each class's support: `[B, N, Q, N]`.
fn logits(net: &impl ModuleT, support: &Tensor, query: &Tensor, train: bool) -> Tensor {
    let ways = support.size()[1];
    let shots = support.size()[2];
    let queries = query.size()[2];
    let images = Tensor::cat(&[support, query], 2).flatten(0, 2);
    let points = net.forward_t(&images, train).reshape([-1, ways, shots + queries, 64]);
    let prototypes = points.narrow(2, 0, shots).mean_dim(2, false, Kind::Float);
    let offsets = points.narrow(2, shots, queries).unsqueeze(3) - prototypes.unsqueeze(1).unsqueeze(1);
    -offsets.square().sum_dim_intlist(-1, false, Kind::Float)
}

fn main() -> anyhow::Result<()> {
    let root = common::argument(1).context("usage: prototypical OMNIGLOT [STEPS]")?;
    let steps = common::argument(2).map_or(Ok(400), |steps| steps.parse())?;
    let device = Device::cuda_if_available();
    let half = |name| ImageSet::folder_at_depth(Path::new(&root).join(name), 2);
    let format = PixelFormat::new().channel_order(ChannelOrder::Grey).normalize([1.0; 3], [0.25; 3]);

    // Training on more ways than are tested makes a better embedding.
    let train = EpisodeReader::train(half("images_background")?, 28).ways(20).shots(5).queries(5);
    let train = train.format(format).on_device(true).loader().batch_size(1).device(device).build()?;
    let test = EpisodeReader::eval(half("images_evaluation")?, 28).ways(5).shots(5).queries(15);
    let test = test.format(format).on_device(true).loader().device(device).build()?;

    tch::manual_seed(0);
    let mut store = nn::VarStore::new(device);
    let net = common::convolutions(&store.root(), &[1, 32, 64, 64, 64]);
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    for (step, batch) in train.endless().take(steps).enumerate() {
        let batch = batch?;
        let scores = logits(&net, &batch.support, &batch.query, true).flatten(0, 2);
        let loss = scores.cross_entropy_for_logits(&batch.query_labels.view([-1]));
        optimizer.set_lr(common::rate(3e-3, step, steps));
        optimizer.backward_step(&loss);
        if step % 50 == 0 {
            println!("step {step}: loss {:.3}", loss.double_value(&[]));
        }
    }

    let batch = test.epoch(0).next().context("no episode")??;
    let path = Path::new("target/prototypical.pt");
    let inputs = [batch.support, batch.support_labels, batch.query];
    common::export(&mut store, &inputs, path, |inputs| logits(&net, &inputs[0], &inputs[2], false))?;
    println!("{}\n{}", path.display(), Model::load(path, device)?.episodes(&test)?);
    Ok(())
}
