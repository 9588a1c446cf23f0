//! Times a backward pass that does next to no work and the averaging of ResNet-50's gradients, on one of several ranks.

use std::time::Instant;

use tch_feed::distributed::Launch;
use tch_feed::tch::nn::{self, OptimizerConfig};
use tch_feed::tch::{self, Tensor};

fn main() -> anyhow::Result<()> {
    let launch = Launch::from_env()?;
    let mut group = launch.connect()?;
    let store = nn::VarStore::new(tch::Device::Cpu);
    let _net = tch::vision::resnet::resnet50(&store.root(), 1000);
    let mut optimizer = nn::Sgd::default().build(&store, 0.0)?;
    let mut seconds = Vec::new();
    for _ in 0..25 {
        optimizer.zero_grad();
        let loss: Tensor = store.trainable_variables().iter().map(|variable| variable.sum(None)).sum();
        group.barrier()?;
        let started = Instant::now();
        loss.backward();
        group.average_gradients(&store)?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    if launch.shard().rank() == 0 {
        println!("{:?}", &seconds[5..]);
    }
    Ok(())
}
