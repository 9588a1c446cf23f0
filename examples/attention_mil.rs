//! From a cohort to attention-based multiple-instance learning, its AUROC over five folds, and a heat map.
//!
//! `cargo run --release --features slides --example attention_mil [COHORT.csv ENCODER.pt]`
//!
//! The table needs the columns `slide`, `label` and `patient`, and its slides under its folder. With no arguments
//! it makes up a cohort, and describes each patch by its colours.

mod common;

use std::path::{Path, PathBuf};

use anyhow::Context;
use tch_feed::bags::{BagBatch, BagReader, BagSet};
use tch_feed::eval::{Model, Report, Validation};
use tch_feed::slides::{Cohort, CohortExtraction, Grid, PatchSet};
use tch_feed::tch::nn::{self, OptimizerConfig};
use tch_feed::tch::{self, Kind, Tensor};
use tch_feed::{Device, Loader, OnError};

const FOLDS: usize = 5;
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

fn train(bags: BagSet, device: Device) -> anyhow::Result<Network> {
    let classes = bags.class_count() as i64;
    let reader = BagReader::train(bags).sample(512).padded(true);
    let loader = reader.loader().batch_size(8).balanced().on_error(OnError::Skip).device(device).build()?;
    let features = loader.epoch(0).next().context("there is no bag")??.features.size()[2];

    tch::manual_seed(0);
    let store = nn::VarStore::new(device);
    let net = Network::new(&store.root(), features, classes);
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    for (step, batch) in loader.endless().take(STEPS).enumerate() {
        let batch = batch?;
        optimizer.set_lr(common::rate(2e-3, step, STEPS));
        optimizer.backward_step(&net.forward(&batch)?.0.cross_entropy_for_logits(&batch.labels));
    }
    Ok(net)
}

fn whole_bags(bags: BagSet, device: Device) -> tch_feed::Result<Loader<BagBatch>> {
    BagReader::eval(bags).padded(true).loader().on_error(OnError::Skip).device(device).build()
}

/// Each patient counts once, by the mean of their slides' probabilities.
fn score_patients(net: &Network, bags: &BagSet, device: Device) -> anyhow::Result<Report> {
    let loader = whole_bags(bags.clone(), device)?;
    let of_slides = Validation::new().details(true).bags(&loader, |batch| Ok(net.forward(batch)?.0))?;
    Ok(of_slides.by_group(|id| bags.patient(id).ok_or(id))?)
}

/// Draws the attention over a slide of the last class.
fn draw_attention(
    net: &Network,
    bags: &BagSet,
    slides: &Path,
    file: &Path,
    device: Device,
) -> anyhow::Result<()> {
    let with_files = (0..bags.len()).zip(bags.labels()).filter(|&(id, _)| bags.files()[id].exists());
    let (id, _) = with_files.max_by_key(|&(_, label)| label).context("no slide is held out")?;
    let bag = whole_bags(bags.subset(&[id])?, device)?.epoch(0).next().context("there is no bag")??;
    let attention = tch::no_grad(|| net.forward(&bag))?.1.get(0);
    let scores = Vec::<f32>::try_from(&attention / attention.max())?;
    let patches = PatchSet::import(&bags.files()[id], slides)?;
    patches.heat_map(0, &scores, 1024)?.save(file)?;
    println!("attention over {}: {}", patches.slides()[0].display(), file.display());
    Ok(())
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

    let mut reports = Vec::new();
    for (number, fold) in bags.folds(FOLDS, 0)?.iter().enumerate() {
        let net = train(bags.subset(&fold.train)?, device)?;
        let held_out = bags.subset(&fold.validation)?;
        let report = score_patients(&net, &held_out, device)?;
        println!("fold {number}: AUROC {:.3} on {} patients", report.auroc(), report.samples());
        reports.push(report);
        if number == 0 {
            let slides = table.parent().context("the table has no folder")?;
            draw_attention(&net, &held_out, slides, &out.join("attention.png"), device)?;
        }
    }
    println!("{}", Report::over_folds(&reports));
    Ok(())
}
