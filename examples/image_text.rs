//! Packs pictures with captions into shards, and trains two small encoders to match each picture with its caption, as
//! CLIP does.
//!
//! `cargo run --release --example image_text`

mod common;

use std::fmt::Write;
use std::path::Path;

use common::shapes::{self, SHAPES};
use tch_feed::images::{ImageBatch, ImageReader, Listing, Pack};
use tch_feed::pixels::Geometry;
use tch_feed::tch::nn::{self, Module, ModuleT, OptimizerConfig};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Device, Phase, Rng, Split, tch};

const COLOURS: [&str; 3] = ["red", "green", "blue"];
const OPENINGS: [&str; 3] = ["a", "a drawing of a", "this is a small"];
const CAPTION: &str = "caption";
const PAD: i64 = 0;
const VOCABULARY: i64 = 1024;
const WIDTH: i64 = 32;

/// Draws tinted shapes, and gives the text of a table of their files and captions.
fn draw(folder: &Path) -> anyhow::Result<String> {
    let mut rng = Rng::new(1);
    let mut table = format!("image,{CAPTION}\n");
    for number in 0..2400 {
        let (shape, colour) = (rng.below(SHAPES.len()), rng.below(COLOURS.len()));
        let (mut picture, _) = shapes::picture(shape, &mut rng);
        for pixel in picture.pixels_mut() {
            *pixel = std::array::from_fn(
                |channel| if channel == colour { pixel[channel] } else { pixel[channel] / 3 },
            );
        }
        picture.save(folder.join(format!("{number:04}.png")))?;
        let opening = OPENINGS[rng.below(OPENINGS.len())];
        writeln!(table, "{number:04}.png,{opening} {} {}", COLOURS[colour], SHAPES[shape].0)?;
    }
    Ok(table)
}

/// Each word's id is a hash of its letters, so it needs no list of words. A real tokenizer goes in its place.
fn tokenize(text: &str) -> anyhow::Result<Vec<i64>> {
    let hash =
        |word: &str| word.bytes().fold(0, |hash, letter| (31 * hash + i64::from(letter)) % (VOCABULARY - 1));
    Ok(text.split_whitespace().map(|word| 1 + hash(word)).collect())
}

/// What a caption is about: its colour and its shape.
fn subject(caption: &str) -> Vec<&str> {
    caption.rsplit(' ').take(2).collect()
}

struct Encoders {
    images: nn::SequentialT,
    words: nn::Embedding,
}

impl Encoders {
    /// `[n, n]`: how well each image goes with each caption.
    fn similarities(&self, batch: &ImageBatch, train: bool) -> Tensor {
        let is_word = batch["caption.mask"].unsqueeze(-1);
        let texts = (self.words.forward(&batch[CAPTION]) * is_word).sum_dim_intlist(1, false, Kind::Float);
        let images = self.images.forward_t(&batch.images, train);
        let unit = |rows: Tensor| &rows / rows.norm_scalaropt_dim(2, [1], true);
        10.0 * unit(images).matmul(&unit(texts).tr())
    }
}

fn main() -> anyhow::Result<()> {
    let [pictures, shards] = ["pictures", "shards"].map(|name| Path::new("target/image_text").join(name));
    let table = pictures.join("captions.csv");
    std::fs::write(&table, draw(&pictures)?)?;
    Pack::new(Listing::new(table).text(CAPTION).read()?, &shards).shard_size(500).run()?;

    // img2dataset's shards are read by the same line.
    let set = Listing::new(shards).text(CAPTION).read()?.with_tokens(CAPTION, PAD, tokenize)?;
    let device = Device::cuda_if_available();
    let split = Split::random(set.len(), 0.1, 7)?;
    let loader = |ids, phase| {
        let reader = ImageReader::new(set.subset(ids)?, phase, Geometry::stretch(32, 32));
        reader.loader().batch_size(48).device(device).build()
    };
    let train = loader(&split.train, Phase::Train)?;
    let validation = loader(&split.validation, Phase::Eval)?;

    tch::manual_seed(0);
    let store = nn::VarStore::new(device);
    let encoders = Encoders {
        images: common::classifier(&store, WIDTH as usize),
        words: nn::embedding(store.root() / "words", VOCABULARY, WIDTH, Default::default()),
    };
    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    let steps = 500;
    for (step, batch) in train.endless().take(steps).enumerate() {
        let similarities = encoders.similarities(&batch?, true);
        let own = Tensor::arange(similarities.size()[0], (Kind::Int64, device));
        let loss =
            similarities.cross_entropy_for_logits(&own) + similarities.tr().cross_entropy_for_logits(&own);
        optimizer.set_lr(common::rate(1e-2, step, steps));
        optimizer.backward_step(&loss);
    }

    let mut right = 0;
    for batch in validation.epoch(0) {
        let batch = batch?;
        let captions = batch.text(CAPTION)?;
        let best =
            Vec::<i64>::try_from(tch::no_grad(|| encoders.similarities(&batch, false)).argmax(1, false))?;
        let is_right = |&(own, best): &(&String, i64)| subject(own) == subject(&captions[best as usize]);
        right += captions.iter().zip(best).filter(is_right).count();
    }
    println!(
        "{right} of {} held-out pictures chose a caption with their colour and shape",
        split.validation.len()
    );
    Ok(())
}
