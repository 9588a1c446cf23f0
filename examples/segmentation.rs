//! Draws shapes with their masks, and trains a small network to give each pixel its shape.
//!
//! `cargo run --release --example segmentation`

mod common;

use std::path::Path;

use common::shapes::{self, SHAPES};
use tch_feed::images::{ImageReader, Listing, Masks};
use tch_feed::pixels::{Affine, Augment, Filter, Geometry};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::tch::{Reduction, Tensor};
use tch_feed::{Device, Phase, Rng, Split, eval, tch};

const SIZE: usize = 48;
const IGNORED: i32 = 255;

/// Coarse features tell which shape it is, and fine ones where it ends.
fn network(path: &nn::Path, classes: i64) -> impl ModuleT + use<> {
    let coarse = common::convolutions(&(path / "coarse"), &[3, 16, 32, 64, 64]);
    let narrow = nn::conv2d(path / "narrow", 64, 16, 1, Default::default());
    let fine = nn::conv2d(path / "fine", 3, 16, 3, nn::ConvConfig { padding: 1, ..Default::default() });
    let head = nn::conv2d(path / "head", 16, classes, 1, Default::default());
    nn::func_t(move |images, train| {
        let context = images.apply_t(&coarse, train).apply(&narrow).upsample_bilinear2d(
            [SIZE as i64; 2],
            false,
            None,
            None,
        );
        (context + images.apply(&fine)).relu().apply(&head)
    })
}

fn main() -> anyhow::Result<()> {
    let folder = Path::new("target/segmentation");
    let mut rng = Rng::new(1);
    for number in 0..1000 {
        let (picture, mask) = shapes::picture(number % SHAPES.len(), &mut rng);
        picture.save(folder.join(format!("images/{number:04}.png")))?;
        mask.save(folder.join(format!("masks/{number:04}.png")))?;
    }

    let device = Device::cuda_if_available();
    let set =
        Listing::new(folder.join("images")).masks(Masks::new(folder.join("masks")).ignore(IGNORED)).read()?;
    let split = Split::random(set.len(), 0.2, 7)?;
    let reader = |ids, phase| {
        anyhow::Ok(ImageReader::new(set.subset(ids)?, phase, Geometry::letterbox(SIZE, SIZE, [0; 3])))
    };
    let warp =
        Affine::new().rotate_clockwise(-15.0..=15.0).translate(-0.1..=0.1, -0.1..=0.1).scale(0.85..=1.15);
    let augmentations = [
        Augment::horizontal_flip(0.5),
        Augment::color_jitter(0.2, 0.2, 0.2, 0.1),
        Augment::affine(warp).with_filter(Filter::Bilinear),
    ];
    let train = reader(&split.train, Phase::Train)?
        .augmentations(augmentations)
        .loader()
        .batch_size(16)
        .device(device)
        .build()?;
    let validation = reader(&split.validation, Phase::Eval)?.loader().device(device).build()?;

    tch::manual_seed(0);
    let store = nn::VarStore::new(device);
    let net = network(&store.root(), SHAPES.len() as i64 + 1);
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    let steps = 600;
    for (step, batch) in train.endless().take(steps).enumerate() {
        let batch = batch?;
        if step == 0 {
            batch.preview()?.save(folder.join("batch.png"))?;
        }
        let masks = batch.masks.expect("the set has masks");
        let logits = net.forward_t(&batch.images, true);
        optimizer.set_lr(common::rate(1e-2, step, steps));
        optimizer.backward_step(&logits.cross_entropy_loss::<Tensor>(
            &masks,
            None,
            Reduction::Mean,
            IGNORED.into(),
            0.0,
        ));
    }
    println!("{}", eval::segment(&validation, |images| Ok(net.forward_t(images, false)))?);
    println!("a training batch with its masks: {}", folder.join("batch.png").display());
    Ok(())
}
