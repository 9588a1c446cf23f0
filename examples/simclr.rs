//! Learns from pairs of views with no labels, as SimCLR does. Labels only measure the result: each held-out
//! image is given the class of its nearest neighbour.
//!
//! `cargo run --release --example simclr`

mod common;

use common::shapes::{self, SHAPES};
use tch_feed::images::{ImageBatch, ImageReader, ImageSet};
use tch_feed::pixels::{Augment, Geometry, Views};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Device, Loader, Rng, eval, tch};

const SIZE: usize = 32;
const TEMPERATURE: f64 = 0.3;

fn shapes(count: usize, first_seed: usize) -> tch_feed::Result<ImageSet> {
    let labels = (0..count).map(|index| (index % SHAPES.len()) as i64);
    ImageSet::from_pixels(labels, move |index| {
        Ok(shapes::picture(index % SHAPES.len(), &mut Rng::new((first_seed + index) as u64)).0)
    })
}

fn unit(rows: &Tensor) -> Tensor {
    rows / rows.norm_scalaropt_dim(2, [1], true)
}

/// Rows 2i and 2i + 1 are a pair, and each has to find the other among all.
fn contrastive_loss(points: &Tensor) -> Tensor {
    let points = unit(points);
    let own = Tensor::arange(points.size()[0], (Kind::Int64, points.device()));
    let is_itself = own.unsqueeze(0).eq_tensor(&own.unsqueeze(1));
    let similarities = points.matmul(&points.tr()).masked_fill(&is_itself, f64::NEG_INFINITY);
    (similarities / TEMPERATURE).cross_entropy_for_logits(&own.bitwise_xor(1))
}

fn neighbour_accuracy(
    net: &impl ModuleT,
    known: &ImageBatch,
    held_out: &Loader<ImageBatch>,
) -> anyhow::Result<f64> {
    let embed = |images: &Tensor| unit(&tch::no_grad(|| net.forward_t(images, false)));
    let points = embed(&known.images);
    let classes = known.labels.onehot(SHAPES.len() as i64);
    let report = eval::classify(held_out, |images| {
        let nearest = embed(images).matmul(&points.tr()).argmax(1, false);
        Ok(classes.index_select(0, &nearest) * 10.0)
    })?;
    Ok(100.0 * report.top1())
}

fn main() -> anyhow::Result<()> {
    let device = Device::cuda_if_available();
    // The shapes fill little of a picture, so crops are larger than those of `Views::simclr`.
    let pair = Views::new(2, Geometry::random_resized_crop_with(SIZE, 0.3..=1.0, 0.75..=1.33))
        .augment(Augment::simclr());
    let train = ImageReader::train(shapes(2048, 0)?, SIZE).views([pair]);
    let train = train.loader().batch_size(64).cache_bytes(1 << 30).device(device).build()?;
    let plain = |set| ImageReader::eval(set, SIZE).loader().batch_size(400).device(device).build();
    let known = plain(shapes(40, 0)?)?.epoch(0).next().expect("an epoch has a batch")?;
    let held_out = plain(shapes(400, 10_000)?)?;

    tch::manual_seed(0);
    let store = nn::VarStore::new(device);
    let net = common::convolutions(&store.root(), &[3, 16, 32, 64])
        .add_fn(|x| x.adaptive_avg_pool2d([1, 1]).flatten(1, -1));
    let projection = nn::linear(store.root() / "projection", 64, 32, Default::default());
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    println!("untrained, with 10 labels a class: {:.1}%", neighbour_accuracy(&net, &known, &held_out)?);
    let steps = 400;
    for (step, batch) in train.endless().take(steps).enumerate() {
        let views = batch?.views[0].flatten(0, 1);
        optimizer.set_lr(common::rate(1e-2, step, steps));
        optimizer.backward_step(&contrastive_loss(&net.forward_t(&views, true).apply(&projection)));
    }
    println!("after {steps} steps on pairs: {:.1}%", neighbour_accuracy(&net, &known, &held_out)?);
    Ok(())
}
