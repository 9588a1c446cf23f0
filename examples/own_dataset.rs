//! A data set of your own: windows of a long signal, classified by their frequency. It gets the
//! workers, shuffling, splits and validation of the built-in readers.
//!
//! `cargo run --release --example own_dataset`

use std::sync::Arc;

use tch_feed::dataset::{Dataset, DatasetReader, Field, Row, Subset};
use tch_feed::tch::nn::{self, OptimizerConfig};
use tch_feed::{Device, Rng, Split, eval};

const WINDOW: usize = 64;

struct Tones {
    /// The class of each recording.
    classes: Vec<i64>,
}

impl Dataset for Tones {
    fn len(&self) -> usize {
        self.classes.len()
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::new::<f32>("signal", &[WINDOW]), Field::new::<i64>("class", &[])]
    }

    fn read(&self, index: usize, rng: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
        let pitch = 0.3 * (1 + self.classes[index]) as f64;
        let start = rng.below(1000);
        for (time, value) in (start..).zip(row.get_mut::<f32>("signal")?) {
            *value = ((pitch * time as f64).sin() + 0.5 * rng.normal()) as f32;
        }
        Ok(row.set("class", &[self.classes[index]])?)
    }

    fn class(&self, index: usize) -> Option<i64> {
        Some(self.classes[index])
    }
}

fn main() -> anyhow::Result<()> {
    let device = Device::cuda_if_available();
    // The last class is rare, so training samples the classes evenly.
    let tones = Arc::new(Tones { classes: (0..3000).map(|i| if i % 20 == 0 { 2 } else { i % 2 }).collect() });
    let split = Split::stratified(&tones.classes, 0.2, 0)?;
    let train = DatasetReader::train(Subset::new(tones.clone(), &split.train)?)
        .loader()
        .balanced()
        .device(device)
        .build()?;
    let validation =
        DatasetReader::eval(Subset::new(tones, &split.validation)?).loader().device(device).build()?;

    let store = nn::VarStore::new(device);
    let linear = |name, from, to| nn::linear(store.root() / name, from, to, Default::default());
    let net =
        nn::seq().add(linear("hidden", WINDOW as i64, 64)).add_fn(|x| x.relu()).add(linear("head", 64, 3));
    let mut optimizer = nn::Adam::default().build(&store, 3e-3)?;
    for batch in train.endless().take(300) {
        let batch = batch?;
        optimizer.backward_step(&batch["signal"].apply(&net).cross_entropy_for_logits(&batch["class"]));
    }
    println!("{}\n\n{}", eval::classify(&validation, |signal| Ok(signal.apply(&net)))?, train.stats());
    Ok(())
}
