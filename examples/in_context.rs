//! Trains a small transformer to classify Omniglot in context: it sees 25 labelled drawings and one
//! query in a single sequence, and is validated on characters that it has never seen.
//!
//! `cargo run --release --example in_context OMNIGLOT [STEPS]`

mod common;

use anyhow::Context;
use tch_feed::omniglot::{OmniglotReader, OmniglotSet};
use tch_feed::tch::nn::{self, ModuleT, OptimizerConfig};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Device, eval, tch};

const WAYS: i64 = 5;
/// A token is 64 numbers for its drawing, followed by 32 for its label.
const DRAWING: i64 = 64;
const LABEL: i64 = 32;
const WIDTH: i64 = DRAWING + LABEL;

struct Block {
    norms: [nn::LayerNorm; 2],
    /// Serves for both queries and keys, so attention starts out preferring similar drawings.
    compare: nn::Linear,
    value: nn::Linear,
    feed_forward: nn::Sequential,
}

impl Block {
    fn new(path: nn::Path) -> Self {
        let linear = |name, from, to| {
            let ws_init = nn::Init::Randn { mean: 0.0, stdev: (from as f64).powf(-0.5) };
            nn::linear(&path / name, from, to, nn::LinearConfig { ws_init, ..Default::default() })
        };
        Self {
            norms: [0, 1].map(|i| nn::layer_norm(&path / "norm" / i, vec![WIDTH], Default::default())),
            compare: linear("compare", WIDTH, WIDTH),
            value: linear("value", WIDTH, WIDTH),
            feed_forward: nn::seq().add(linear("up", WIDTH, 2 * WIDTH)).add_fn(Tensor::relu).add(linear(
                "down",
                2 * WIDTH,
                WIDTH,
            )),
        }
    }

    /// Every token of `[B, S, WIDTH]` attends to the first `labelled` ones.
    fn forward(&self, tokens: &Tensor, labelled: i64) -> Tensor {
        let normed = tokens.apply(&self.norms[0]);
        let keys = normed.apply(&self.compare);
        let values = normed.narrow(1, 0, labelled).apply(&self.value);
        let attention = keys.matmul(&keys.narrow(1, 0, labelled).transpose(1, 2)) / (WIDTH as f64).sqrt();
        let tokens = tokens + attention.softmax(-1, Kind::Float).matmul(&values);
        tokens.apply(&self.norms[1]).apply(&self.feed_forward) + tokens
    }
}

fn main() -> anyhow::Result<()> {
    let root = common::argument(1).context("usage: in_context OMNIGLOT [STEPS]")?;
    let steps = common::argument(2).map_or(Ok(1500), |steps| steps.parse())?;
    let device = Device::cuda_if_available();
    let reader = OmniglotReader::train(OmniglotSet::folder(root)?, 28).ways(WAYS as usize).shots(5);
    let test = reader.for_eval().steps(20).loader().device(device).build()?;
    let train = reader.loader().batch_size(16).device(device).build()?;

    tch::manual_seed(0);
    let store = nn::VarStore::new(device);
    let drawing = common::convolutions(&store.root(), &[1, 16, 32, 64, DRAWING]);
    let label = nn::embedding(store.root() / "label", WAYS, LABEL, Default::default());
    let blocks = [0, 1].map(|i| Block::new(store.root() / "block" / i));
    let head = nn::linear(store.root() / "head", WIDTH, WAYS, Default::default());
    // The logits of the rows from `position` on, whose labels are hidden: `[S - position, B, N]`.
    let model = |x: &Tensor, y: &Tensor, position: i64, train: bool| {
        let rows = x.size()[0];
        let episodes = x.size()[1];
        let drawings = drawing.forward_t(&x.view([-1, 1, 28, 28]), train).view([rows, episodes, DRAWING]);
        let labels =
            y.narrow(0, 0, position).apply(&label).constant_pad_nd([0, 0, 0, 0, 0, rows - position]) * 0.5;
        let tokens = Tensor::cat(&[drawings, labels], -1).transpose(0, 1);
        let tokens = blocks.iter().fold(tokens, |tokens, block| block.forward(&tokens, position));
        tokens.transpose(0, 1).narrow(0, position, rows - position).apply(&head)
    };

    let mut optimizer = nn::Adam::default().build(&store, 0.0)?;
    for (step, batch) in train.endless().take(steps).enumerate() {
        let batch = batch?;
        // Hiding the labels of the last support rows too gives eleven answers an episode to learn from.
        let answers = Tensor::cat(&[batch.y.narrow(0, 15, 10), batch.target.narrow(0, 25, 1)], 0);
        let loss =
            model(&batch.x, &batch.y, 15, true).flatten(0, 1).cross_entropy_for_logits(&answers.view([-1]));
        optimizer.set_lr(common::rate(2e-3, step, steps));
        optimizer.backward_step_clip_norm(&loss, 1.0);
        if step % 100 == 0 {
            println!("step {step}: loss {:.3}", loss.double_value(&[]));
        }
    }
    println!("{}", eval::omniglot(&test, |x, y, position| Ok(model(x, y, position, false)))?);
    Ok(())
}
