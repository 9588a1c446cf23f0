//! From a slide to a patch classifier and its heat map.
//!
//! `cargo run --release --features slides --example slide_classifier SLIDE [ANNOTATIONS]`
//!
//! With QuPath or ASAP annotations it learns their first class. Without, it learns to tell tissue
//! from glass, with the grid's own tissue filter as the teacher.

mod common;

use std::collections::HashSet;

use anyhow::Context;
use tch_feed::pixels::Augment;
use tch_feed::slides::{Annotations, Grid, PatchSet, Slide, SlideReader};
use tch_feed::tch::Kind;
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::{Device, Split, eval, tch};

const SIZE: usize = 64;

fn main() -> anyhow::Result<()> {
    let slides = [Slide::open(common::argument(1).context("usage: slide_classifier SLIDE [ANNOTATIONS]")?)?];
    let device = Device::cuda_if_available();
    let grid = Grid::new(SIZE);
    let all = PatchSet::grid(&slides, &grid.min_tissue(0.0))?;
    let (labelled, shown) = match common::argument(2) {
        Some(path) => {
            let annotations = [Annotations::load(path)?];
            let first =
                annotations[0].classes().first().context("the annotations have no region")?.to_string();
            let set = all.label_by(&annotations, Some("unannotated"))?;
            let shown =
                set.classes().iter().position(|class| *class == first).context("the class is missing")?;
            (set, shown as i64)
        }
        None => {
            let tissue: HashSet<_> =
                PatchSet::grid(&slides, &grid.min_tissue(0.5))?.patches().map(|p| (p.x, p.y)).collect();
            (all.clone().with_labels(all.patches().map(|p| i64::from(tissue.contains(&(p.x, p.y)))))?, 1)
        }
    };

    // Neighbouring patches look alike, so whole blocks of them are held out.
    let split = Split::by_group(labelled.patches().map(|patch| (patch.x / 512, patch.y / 512)), 0.25, 0)?;
    let train = SlideReader::train(labelled.subset(&split.train)?, SIZE)
        .augment(Augment::quarter_turns())
        .augment(Augment::stain(0.05));
    let train = train.loader().balanced().device(device).build()?;
    let validation =
        SlideReader::eval(labelled.subset(&split.validation)?, SIZE).loader().device(device).build()?;

    tch::manual_seed(0);
    let store = nn::VarStore::new(device);
    let net = common::classifier(&store, labelled.class_count());
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    for (step, batch) in train.endless().take(200).enumerate() {
        let batch = batch?;
        optimizer.set_lr(common::rate(2e-3, step, 200));
        optimizer.backward_step(&net.forward_t(&batch.images, true).cross_entropy_for_logits(&batch.labels));
    }
    println!("{}", eval::classify(&validation, |images| Ok(net.forward_t(images, false)))?);

    let _no_grad = tch::no_grad_guard();
    let mut scores = Vec::new();
    for batch in SlideReader::eval(all.clone(), SIZE).loader().device(device).build()?.epoch(0) {
        scores.extend(Vec::<f32>::try_from(
            net.forward_t(&batch?.images, false).softmax(1, Kind::Float).select(1, shown),
        )?);
    }
    all.heat_map(0, &scores, 1024)?.save("target/heat-map.png")?;
    println!("heat map: target/heat-map.png");
    Ok(())
}
