//! From a cohort to attention-based multiple-instance learning, its AUROC and a heat map.
//!
//! `cargo run --release --example attention_mil [COHORT.csv ENCODER.pt]`
//!
//! The table needs the columns `slide`, `label` and `patient`, and its slides under its folder. With no arguments
//! it makes up a cohort, and describes each patch by its colours.

mod common;

use std::path::{Path, PathBuf};

use anyhow::Context;
use tch_feed::bags::{BagBatch, BagReader, BagSet};
use tch_feed::eval::{self, Model};
use tch_feed::slides::{Cohort, CohortExtraction, Grid, PatchSet};
use tch_feed::tch::nn::{self, OptimizerConfig};
use tch_feed::tch::{self, Kind, Tensor};
use tch_feed::{Device, OnError};

const STEPS: usize = 600;

/// Ilse, Tomczak and Welling's gated attention.
struct Network {
    embed: nn::Linear,
    attend: nn::Linear,
    gate: nn::Linear,
    score: nn::Linear,
    classify: nn::Linear,
}

impl Network {
    fn new(path: &nn::Path, features: i64, classes: i64) -> Self {
        let linear = |name, from, to| nn::linear(path / name, from, to, Default::default());
        Self {
            embed: linear("embed", features, 128),
            attend: linear("attend", 128, 64),
            gate: linear("gate", 128, 64),
            score: linear("score", 64, 1),
            classify: linear("classify", 128, classes),
        }
    }

    /// The logits of a padded batch, and each patch's share of its bag's attention.
    fn forward(&self, batch: &BagBatch) -> anyhow::Result<(Tensor, Tensor)> {
        let is_padding = batch.mask.as_ref().context("the bags are not padded")?.logical_not();
        let patches = batch.features.apply(&self.embed).relu();
        let gated = patches.apply(&self.attend).tanh() * patches.apply(&self.gate).sigmoid();
        let attention =
            gated.apply(&self.score).squeeze_dim(2).masked_fill(&is_padding, -1e9).softmax(1, Kind::Float);
        let bags = attention.unsqueeze(1).matmul(&patches).squeeze_dim(1);
        Ok((bags.apply(&self.classify), attention))
    }
}

/// Gives the folder of the features. A second run finds them finished.
fn extract(cohort: &Cohort, out: &Path, device: Device) -> anyhow::Result<PathBuf> {
    let encoder = common::argument(2);
    let folder = out.join(if encoder.is_some() { "features" } else { "colours" });
    let done = match encoder {
        Some(path) => {
            let mut model = Model::load(&path, device)?;
            let extraction =
                CohortExtraction::new(cohort.clone(), Grid::new(224).mpp(0.5), &folder).encoder_file(path);
            extraction.run(|loader| loader.device(device), |images| Ok(model.forward(&[images])?))?
        }
        None => {
            let extraction = CohortExtraction::new(cohort.clone(), Grid::new(32), &folder);
            extraction.run(
                |loader| loader.device(device),
                |images| Ok(images.mean_dim(&[2, 3][..], false, Kind::Float)),
            )?
        }
    };
    println!("{done}");
    Ok(folder)
}

fn main() -> anyhow::Result<()> {
    let device = Device::cuda_if_available();
    let out = Path::new("target/attention-mil");
    let table = match common::argument(1) {
        Some(table) => std::path::absolute(table)?,
        None => common::slides::write_cohort(&out.join("slides"), 80)?,
    };
    let cohort = Cohort::new(&table).on_error(OnError::Skip);
    let bags = BagSet::folder(extract(&cohort, out, device)?)?.with_cohort(&cohort)?;
    let split = bags.split_by_patient(0.3, 0)?;
    let held_out = bags.subset(&split.validation)?;
    let train = BagReader::train(bags.subset(&split.train)?)
        .sample(512)
        .padded(true)
        .loader()
        .batch_size(8)
        .balanced();
    let train = train.on_error(OnError::Skip).device(device).build()?;
    let validation = BagReader::eval(held_out.clone())
        .padded(true)
        .loader()
        .on_error(OnError::Skip)
        .device(device)
        .build()?;

    tch::manual_seed(0);
    let features = train.epoch(0).next().context("there is no bag")??.features.size()[2];
    let store = nn::VarStore::new(device);
    let net = Network::new(&store.root(), features, bags.class_count() as i64);
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    for (step, batch) in train.endless().take(STEPS).enumerate() {
        let batch = batch?;
        optimizer.set_lr(common::rate(2e-3, step, STEPS));
        optimizer.backward_step(&net.forward(&batch)?.0.cross_entropy_for_logits(&batch.labels));
    }
    let report = eval::bags(&validation, |batch| Ok(net.forward(batch)?.0))?;
    println!("AUROC on {} held-out slides: {:.3}", report.samples(), report.auroc());

    let shown = (0..held_out.len())
        .zip(held_out.labels())
        .filter(|&(id, _)| held_out.files()[id].exists())
        .max_by_key(|&(_, label)| label);
    let shown = held_out.subset(&[shown.context("no slide is held out")?.0])?;
    let bag = BagReader::eval(shown.clone())
        .padded(true)
        .loader()
        .device(device)
        .build()?
        .epoch(0)
        .next()
        .context("there is no bag")??;
    let attention = tch::no_grad(|| net.forward(&bag))?.1.get(0);
    let scores = Vec::<f32>::try_from(&attention / attention.max())?;
    let patches = PatchSet::import(&shown.files()[0], table.parent().context("the table has no folder")?)?;
    patches.heat_map(0, &scores, 1024)?.save(out.join("attention.png"))?;
    println!("attention over {}: {}", patches.slides()[0].display(), out.join("attention.png").display());
    Ok(())
}
