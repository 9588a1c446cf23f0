//! Optimizers beside libtorch's own, and checkpoints.

use std::path::Path;

use tch_feed::images::{ImageBatch, ImageReader};
use tch_feed::tch::nn::{self, Init, ModuleT, OptimizerConfig, VarStore};
use tch_feed::tch::{self, Device, Kind, Tensor};
use tch_feed::training::{AdamW, Checkpoint, Optimizer, Sgd};
use tch_feed::{Loader, Shard};

use crate::fixtures::cuda::{on_each_device, waiting_at_most};
use crate::fixtures::*;

/// A variable in a group of its own, one whose memory is transposed, and one that only odd steps use.
fn variables(device: Device) -> (VarStore, impl Fn(usize) -> Tensor) {
    let store = VarStore::new(device);
    let start = Tensor::arange(70, (Kind::Float, device)).view([7, 10]).sin();
    let plain = store.root().set_group(1).var_copy("plain", &start);
    let turned = store.root().add("turned", start.copy().tr(), true);
    let rare = store.root().var("rare", &[3], Init::Const(2.0));
    let loss = move |step: usize| {
        let common = (&plain * (step + 1) as f64).cos().sum(None) + plain.matmul(&turned).square().mean(None);
        if step % 2 == 1 { common + rare.square().sum(None) } else { common }
    };
    (store, loss)
}

/// `reference` is libtorch's C++ optimizer, as tch has it.
fn assert_steps_as(own: impl Fn(&VarStore) -> Optimizer, reference: impl OptimizerConfig, device: Device) {
    let (store, loss) = variables(device);
    let mut optimizer = own(&store);
    optimizer.set_lr_group(1, 0.02);
    let (expected, expected_loss) = variables(Device::Cpu);
    let mut reference = reference.build(&expected, 0.01).unwrap();
    reference.set_lr_group(1, 0.02);
    for step in 0..12 {
        optimizer.zero_grad();
        loss(step).backward();
        waiting_at_most(0, || optimizer.clip_grad_norm(20.0).and_then(|_| optimizer.step())).unwrap();
        reference.zero_grad();
        expected_loss(step).backward();
        reference.clip_grad_norm(20.0);
        reference.step();
    }
    for (name, variable) in store.variables() {
        assert!(gap(&variable, &expected.variables()[&name]) < 1e-5, "{name}");
    }
}

fn assert_optimizers_equal_libtorchs(device: Device) {
    let adamw = AdamW::new(0.01).weight_decay(0.1).betas(0.8, 0.99);
    assert_steps_as(|store| adamw.build(store).unwrap(), nn::adamw(0.8, 0.99, 0.1), device);
    for (momentum, nesterov) in [(0.0, false), (0.9, false), (0.9, true)] {
        let sgd = Sgd::new(0.01).momentum(momentum).nesterov(nesterov).weight_decay(0.05);
        assert_steps_as(|store| sgd.build(store).unwrap(), nn::sgd(momentum, 0.0, 0.05, nesterov), device);
    }
}

#[test]
fn the_optimizers_equal_libtorchs() {
    assert_optimizers_equal_libtorchs(Device::Cpu);
}

#[test]
fn the_moving_average_stands_in_only_for_a_while() {
    let store = VarStore::new(Device::Cpu);
    let weight = store.root().var("weight", &[1], Init::Const(0.0));
    let mut optimizer = Sgd::new(1.0).build(&store).unwrap().with_moving_average(0.75).unwrap();
    for _ in 0..3 {
        optimizer.backward_step(&-weight.sum(None)).unwrap();
    }
    // The weight was 1, 2 and 3, and its average 1, 1.25 and 1.6875.
    assert_eq!(optimizer.averaged(|| floats(&weight)).unwrap(), [1.6875]);
    assert_eq!(floats(&weight), [3.0]);
}

struct Run {
    store: VarStore,
    net: nn::SequentialT,
    optimizer: Optimizer,
    loader: Loader<ImageBatch>,
}

impl Run {
    fn new(photos: &Folder, width: i64, device: Device) -> Self {
        let store = VarStore::new(device);
        let root = store.root();
        let net = nn::seq_t()
            .add_fn(|images| images.flatten(1, -1))
            .add(nn::linear(&root / "first", 3 * 4 * 4, width, Default::default()))
            .add(nn::batch_norm1d(&root / "norm", width, Default::default()))
            .add_fn_t(|features, train| features.dropout(0.5, train))
            .add(nn::linear(&root / "head", width, 3, Default::default()));
        let optimizer = AdamW::new(0.01).build(&store).unwrap().with_moving_average(0.9).unwrap();
        let loader =
            ImageReader::train(photos.set(), 4).loader().batch_size(4).device(device).build().unwrap();
        Self { store, net, optimizer, loader }
    }

    fn save(&self, file: &Path) -> tch_feed::Result<()> {
        Checkpoint::new(file).save(&self.store, &self.optimizer, &self.loader)
    }

    fn resume(&mut self, file: &Path) -> tch_feed::Result<u64> {
        Checkpoint::new(file).resume(&self.store, &mut self.optimizer, &self.loader)
    }

    /// Goes on from the file until so many steps have been made in all, and saves.
    fn train(&mut self, file: &Path, steps: u64) {
        for epoch in self.resume(file).unwrap().. {
            for batch in self.loader.epoch(epoch) {
                let batch = batch.unwrap();
                let loss = self.net.forward_t(&batch.images, true).cross_entropy_for_logits(&batch.labels);
                self.optimizer.backward_step(&loss).unwrap();
                if self.optimizer.steps() == 2 {
                    self.optimizer.set_lr(0.003);
                }
                if self.optimizer.steps() == steps {
                    return self.save(file).unwrap();
                }
            }
            self.optimizer.set_lr(0.002 / (epoch + 1) as f64);
        }
    }
}

/// The generators are the process's, so no other test may run beside this.
fn assert_a_broken_run_ends_as_an_unbroken_one(device: Device) {
    let photos = Folder::photos(3, 4);
    let out = Folder::new();
    let train = |name, seed, steps| {
        tch::manual_seed(seed);
        Run::new(&photos, 5, device).train(&out.path(name), steps);
    };
    train("unbroken.safetensors", 0, 11);
    // The second stop is after an epoch's last batch, and before the change of rate that follows it.
    for (seed, steps) in [(0, 4), (1, 6), (2, 11)] {
        train("broken.safetensors", seed, steps);
    }
    let [unbroken, broken] = ["unbroken.safetensors", "broken.safetensors"].map(|name| {
        let tensors = Tensor::read_safetensors(out.path(name)).unwrap();
        std::collections::BTreeMap::from_iter(tensors)
    });
    assert!(unbroken.contains_key("tch-feed/average/norm.running_mean") && unbroken == broken);
}

#[test]
fn a_run_that_stops_twice_ends_with_the_very_weights_of_an_unbroken_one() {
    const ALONE: &str = "TCH_FEED_TEST_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return assert_a_broken_run_ends_as_an_unbroken_one(Device::Cpu);
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--exact", std::thread::current().name().unwrap()]).env(ALONE, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_optimizers_never_wait_and_a_run_resumes_exactly() {
    on_each_device(|device| {
        assert_optimizers_equal_libtorchs(device);
        assert_a_broken_run_ends_as_an_unbroken_one(device);
    });
}

#[test]
fn a_checkpoint_that_does_not_fit_is_refused_and_changes_nothing() {
    let photos = Folder::photos(3, 4);
    let out = Folder::new();
    let file = out.path("c.safetensors");
    Run::new(&photos, 5, Device::Cpu).train(&file, 2);
    refused(Run::new(&photos, 6, Device::Cpu).resume(&file), &["c.safetensors", "another model", "[5]"]);

    let mut run = Run::new(&Folder::photos(3, 5), 5, Device::Cpu);
    let before = run.store.variables()["head.weight"].copy();
    refused(run.resume(&file), &["c.safetensors", "to start afresh"]);
    assert!(run.store.variables()["head.weight"].equal(&before) && run.optimizer.steps() == 0);

    let mut run = Run::new(&photos, 5, Device::Cpu);
    let bytes = std::fs::read(&file).unwrap();
    let mut flipped = bytes.clone();
    flipped[bytes.len() - 6000] ^= 1;
    for damaged in [&bytes[..bytes.len() - 1], &bytes[..300], &[], &flipped] {
        refused(run.resume(&out.write("damaged", damaged)), &["damaged or cut short"]);
    }
    run.optimizer = AdamW::new(0.01).build(&run.store).unwrap();
    refused(run.resume(&file), &["with_moving_average"]);
    run.optimizer = Sgd::new(0.01).build(&run.store).unwrap();
    refused(run.resume(&file), &["AdamW", "SGD"]);
    run.loader =
        ImageReader::train(photos.set(), 4).loader().shard(Shard::new(0, 2).unwrap()).build().unwrap();
    refused(run.save(&file), &["save_across"]);
    run.store.load(&file).unwrap();
}

#[test]
fn neither_other_weights_nor_the_last_good_checkpoint_are_replaced() {
    let out = Folder::new();
    let photos = Folder::photos(3, 4);
    let mut run = Run::new(&photos, 5, Device::Cpu);
    let [pretrained, file] = ["pretrained.safetensors", "c.safetensors"].map(|name| out.path(name));
    run.store.save(&pretrained).unwrap();
    refused(run.save(&pretrained), &["pretrained.safetensors", "no checkpoint"]);
    refused(run.resume(&pretrained), &["pretrained.safetensors", "VarStore::load"]);

    run.train(&file, 1);
    let good = std::fs::read(&file).unwrap();
    let _ = run.store.variables()["head.bias"].detach().fill_(f64::NAN);
    refused(run.save(&file), &["head.bias", "not finite"]);
    assert_eq!(std::fs::read(&file).unwrap(), good);
}

#[test]
fn a_checkpoint_is_written_where_its_link_leads() {
    let out = Folder::new();
    std::os::unix::fs::symlink("lasting/c", out.path("link")).unwrap();
    let mut run = Run::new(&Folder::photos(3, 4), 5, Device::Cpu);
    run.save(&out.path("link")).unwrap();
    assert!(out.path("link").is_symlink() && run.resume(&out.path("lasting/c")).is_ok());
    assert!(out.path("lasting/c").is_file());
}

/// The fixture is that of `Run::new(&Folder::photos(3, 4), 5, Device::Cpu)` after four steps.
#[test]
fn a_checkpoint_of_version_1_resumes() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/all/fixtures/checkpoint-v1.safetensors");
    let mut run = Run::new(&Folder::photos(3, 4), 5, Device::Cpu);
    assert_eq!((run.resume(&fixture).unwrap(), run.optimizer.steps()), (1, 4));
    let out = Folder::new();
    run.save(&out.path("again")).unwrap();
    let tensors = |file: &Path| {
        let mut tensors = std::collections::BTreeMap::from_iter(Tensor::read_safetensors(file).unwrap());
        // Other tests draw from the generator meanwhile.
        assert!(tensors.remove("tch-feed/generator/0/cpu").is_some());
        tensors
    };
    assert!(tensors(&fixture) == tensors(&out.path("again")));
}
