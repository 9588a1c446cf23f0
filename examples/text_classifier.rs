//! Trains a bag-of-words classifier on banking77, exports it and validates the file.
//!
//! `cargo run --release --example text_classifier BANKING77`, where the folder holds `train.csv`
//! and `test.csv` with the columns `text,category`.

mod common;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tch_feed::eval::Model;
use tch_feed::provider::{Index, ProviderBatch, ProviderReader, Seq, Slot};
use tch_feed::tch::Tensor;
use tch_feed::tch::nn::{self, OptimizerConfig};
use tch_feed::{Device, Phase, tch};

#[derive(Default)]
struct Vocabulary {
    /// Numbered from 1, because 0 stands for an unknown word.
    words: HashMap<String, usize>,
    classes: HashMap<String, usize>,
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn rows(path: &Path) -> Result<impl Iterator<Item = csv::Result<(String, String)>> + use<>> {
    Ok(csv::Reader::from_path(path).with_context(|| path.display().to_string())?.into_deserialize())
}

fn learn(files: &[PathBuf]) -> Result<Vocabulary> {
    let mut vocabulary = Vocabulary::default();
    for file in files {
        for row in rows(file)? {
            let (text, class) = row?;
            for word in words(&text) {
                let next = vocabulary.words.len() + 1;
                vocabulary.words.entry(word).or_insert(next);
            }
            let next = vocabulary.classes.len();
            vocabulary.classes.entry(class).or_insert(next);
        }
    }
    Ok(vocabulary)
}

type Sample = (Vec<usize>, usize);

fn samples(path: &Path, vocabulary: Arc<Vocabulary>) -> Result<impl Iterator<Item = Result<Sample>> + use<>> {
    Ok(rows(path)?.map(move |row| {
        let (text, class) = row?;
        let tokens = words(&text).map(|word| vocabulary.words.get(&word).copied().unwrap_or(0));
        Ok((
            tokens.collect(),
            *vocabulary.classes.get(&class).context("the class is not in the training set")?,
        ))
    }))
}

fn inputs(batch: &ProviderBatch) -> Result<Vec<Tensor>> {
    let bag = batch["words"].bag()?;
    Ok(vec![bag.indices, bag.offsets])
}

fn main() -> Result<()> {
    let folder = PathBuf::from(common::argument(1).context("usage: text_classifier BANKING77")?);
    let device = Device::cuda_if_available();
    let slots = |v: &Vocabulary| {
        (Seq(Index(v.words.len() + 1)).named("words"), Index(v.classes.len()).named("class"))
    };
    let init = |files: &[PathBuf], _| learn(files).map(|vocabulary| (slots(&vocabulary), vocabulary));
    let (train, vocabulary) =
        ProviderReader::with_init([folder.join("train.csv")], Phase::Train, init, samples)?;
    // A batch is about 1,000 tokens, and only the first epoch reads the file.
    let train = train
        .cost(|(tokens, _)| tokens.len())
        .loader()
        .batch_size(1000)
        .cache_bytes(64 << 20)
        .device(device)
        .build()?;

    tch::manual_seed(0);
    let mut store = nn::VarStore::new(device);
    let table = store.root().randn("words", &[vocabulary.words.len() as i64 + 1, 128], 0.0, 0.05);
    let head = nn::linear(store.root() / "head", 128, vocabulary.classes.len() as i64, Default::default());
    let model = |inputs: &[Tensor], train: bool| {
        let (mean, ..) =
            Tensor::embedding_bag(&table, &inputs[0], &inputs[1], false, 1, false, None::<Tensor>, false);
        mean.dropout(0.3, train).apply(&head)
    };
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    for epoch in 0..10 {
        optimizer.set_lr(1e-2 * (1.0 - epoch as f64 / 10.0));
        for batch in train.epoch(epoch) {
            let batch = batch?;
            optimizer.backward_step(
                &model(&inputs(&batch)?, true).cross_entropy_for_logits(batch["class"].data()?),
            );
        }
    }

    let test = ProviderReader::eval([folder.join("test.csv")], slots(&vocabulary), move |path| {
        samples(path, vocabulary.clone())
    });
    let test = test.loader().batch_size(256).device(device).build()?;
    let path = Path::new("target/banking77.pt");
    common::export(&mut store, &inputs(&test.epoch(0).next().context("no batch")??)?, path, |inputs| {
        model(inputs, false)
    })?;
    println!("{}\n{}", path.display(), Model::load(path, device)?.provider(&test, "class", inputs)?);
    Ok(())
}
