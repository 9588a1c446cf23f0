//! The library on each CUDA device. Every reader's batches are compared in `src/tests/device.rs`.

use tch_feed::dataset::{DatasetBatch, DatasetReader, Tensors};
use tch_feed::episodes::EpisodeReader;
use tch_feed::eval::{self, Validation};
use tch_feed::images::ImageReader;
use tch_feed::omniglot::{OmniglotReader, OmniglotSet, translate, translate_by};
use tch_feed::provider::Libsvm;
use tch_feed::tch::{Kind, Tensor, kind};
use tch_feed::{Device, OnError, Rng};

use crate::fixtures::cuda::*;
use crate::fixtures::*;

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_translation_equals_the_cpus_and_never_waits() {
    on_each_device(|device| {
        let images = Tensor::rand([50, 9, 9], kind::FLOAT_CPU).gt(0.97).to_kind(Kind::Float);
        let offsets = Tensor::randint_low(-3, 4, [50, 2], kind::INT64_CPU);
        let moved = |images: &Tensor| {
            [translate(images, 0.0, &mut Rng::new(1)).unwrap(), translate_by(images, &offsets, 0.0).unwrap()]
        };
        let uploaded = images.to_device(device);
        for (found, expected) in waiting_at_most(0, || moved(&uploaded)).iter().zip(moved(&images)) {
            assert_eq!(gap(found, &expected), 0.0);
        }
    });
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_validation_equals_the_cpus_in_few_kernels_and_waits() {
    const BATCHES: u64 = 600;
    on_each_device(|device| {
        // Few different values make ties, and a label of -1 is none.
        let logits = Tensor::randint(4, [3 * BATCHES as i64, 5], kind::FLOAT_CPU);
        let _ = logits.get(7).get(2).fill_(f64::NAN);
        let labels = Tensor::randint_low(-1, 5, [3 * BATCHES as i64], kind::INT64_CPU);
        let _ = labels.get(7).fill_(-1);
        let data = Tensors::new([("logits", &logits), ("labels", &labels)]).unwrap();
        let validate = |device| {
            let loader =
                DatasetReader::eval(data.clone()).loader().batch_size(3).device(device).build().unwrap();
            Validation::new()
                .predictions(true)
                .classify(&loader, |logits| Ok(logits.shallow_clone()))
                .unwrap()
        };
        let (found, kernels) = rise("kernels", || waiting_at_most(4, || validate(device)));
        assert!(kernels < Some(16 * BATCHES), "{kernels:?}");

        let expected = validate(Device::Cpu);
        assert_eq!(found.confusion(), expected.confusion());
        assert_eq!([1, 2, 3].map(|k| found.top_k(k)), [1, 2, 3].map(|k| expected.top_k(k)));
        assert!((found.loss() - expected.loss()).abs() < 1e-5);
        assert!(found.predictions().map(|p| p.prediction).eq(expected.predictions().map(|p| p.prediction)));
    });
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_episodes_sequences_and_rows_are_scored_as_on_the_cpu() {
    on_each_device(|device| {
        let photos = Folder::photos(3, 5);
        let drawings = Folder::omniglot();
        let rows = photos.write("rows", "+1 1:2\n-1 1:-3\n-1 1:1\n".repeat(20));
        let episodes = |device| {
            let reader =
                EpisodeReader::eval(photos.set(), 4).ways(3).shots(1).queries(2).episodes(40).format(raw());
            let loader = reader.loader().device(device).build().unwrap();
            let model = |_: &_, _: &_, query: &Tensor| Ok(query.select(-1, 0).select(-1, 0) / 64.0);
            waiting_at_most(4, || eval::episodes(&loader, model)).unwrap().accuracy()
        };
        let sequences = |device| {
            let reader = OmniglotReader::eval(OmniglotSet::folder(drawings.root()).unwrap(), 6).steps(10);
            let loader = reader.kind(Kind::Uint8).loader().device(device).build().unwrap();
            let model = |x: &Tensor, _: &_, _| Ok(x.narrow(2, 13, 5) / 64.0 - 2.0);
            waiting_at_most(4, || eval::omniglot(&loader, model)).unwrap().accuracy()
        };
        let libsvm = |device| {
            let loader =
                Libsvm::new([&rows]).eval().unwrap().loader().batch_size(4).device(device).build().unwrap();
            let validate = || eval::provider(&loader, "labels", |batch| Ok(batch["features"].to_dense()?));
            waiting_at_most(4, validate).unwrap().top1()
        };
        let all = |device| [episodes(device), sequences(device), libsvm(device)];
        assert_eq!(all(device), all(Device::Cpu));
    });
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_loaders_resume_skip_and_are_dropped_in_mid_epoch() {
    on_each_device(|device| {
        let photos = Folder::photos(3, 10);
        photos.write("c1/03.jpg", "broken");
        for reader in [ImageReader::train, ImageReader::eval] {
            let build = |device| {
                let builder = reader(photos.set(), 9).loader().batch_size(4).on_error(OnError::Skip);
                builder.prefetch(4).device(device).build().unwrap()
            };
            let interrupted = build(device);
            let mut found: Vec<_> =
                interrupted.epoch(1).take(3).map(|batch| batch.unwrap().images + 0).collect();
            let position = interrupted.position();
            drop(interrupted);

            let resumed = build(device);
            let epoch_number = resumed.resume(&position).unwrap();
            found.extend(
                waiting_at_most(1, || epoch(&resumed, epoch_number)).into_iter().map(|batch| batch.images),
            );
            drop(resumed);

            let expected: Vec<_> =
                epoch(&build(Device::Cpu), 1).into_iter().map(|batch| batch.images).collect();
            assert!(gap(&Tensor::cat(&found, 0), &Tensor::cat(&expected, 0)) <= 1e-6);
        }
    });
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_batches_stay_intact_under_a_busy_consumer() {
    on_each_device(|device| {
        let rows = Tensor::arange(512, kind::FLOAT_CPU).view([-1, 1]).repeat([1, 1 << 14]);
        let reader = DatasetReader::train(Tensors::new([("x", &rows)]).unwrap());
        let loader = reader.loader().batch_size(8).prefetch(8).device(device).build().unwrap();
        let matrix = Tensor::ones([4096, 4096], (Kind::Float, device));
        let error = |batch: &DatasetBatch| (&batch["x"] - batch.ids.view([-1, 1])).abs().max();
        let mut held = Vec::new();
        let mut errors = Vec::new();
        waiting_at_most(1, || {
            for (step, batch) in loader.endless().take(if is_simulated() { 30 } else { 300 }).enumerate() {
                let batch = batch.unwrap();
                // The batch is read behind a long queue, and mostly dropped before that read has run.
                drop(matrix.matmul(&matrix));
                errors.push(error(&batch));
                if step % 10 == 0 {
                    held.push(batch);
                }
            }
        });
        drop(loader);
        errors.extend(held.iter().map(error));
        assert_eq!(Tensor::stack(&errors, 0).max().double_value(&[]), 0.0);
    });
}

#[test]
#[ignore = "needs the simulated GPU"]
fn simulated_runs_fail_without_the_stream_wait_or_record_stream() {
    assert!(is_simulated());
    let tests = [
        "cuda_batches_stay_intact_under_a_busy_consumer",
        "cuda_validation_equals_the_cpus_in_few_kernels_and_waits",
    ];
    for (call, violation) in [("wait", "race: a read"), ("record_stream", "early reuse")] {
        for test in tests {
            let run = Watched::run(test_on(1, &format!("cuda::{test}")).env("SIMULATED_CUDA_IGNORE", call));
            assert!(!run.output.status.success() && run.report.contains(violation), "{test}: {}", run.report);
        }
    }
}
