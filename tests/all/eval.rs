//! The validation loop over closures, against figures worked out by hand or plainly.

use tch_feed::dataset::{DatasetReader, Tensors};
use tch_feed::episodes::EpisodeReader;
use tch_feed::eval::{self, Model, Validation};
use tch_feed::images::{ImageReader, ImageSet};
use tch_feed::provider::Libsvm;
use tch_feed::tch::{Kind, Tensor, kind};
use tch_feed::{Device, ErrorKind, Rng, Shard};

use crate::fixtures::*;

/// A reader whose inputs are the logits themselves.
fn answers(logits: &Tensor, labels: &[i64]) -> DatasetReader {
    DatasetReader::eval(Tensors::new([("logits", logits), ("labels", &Tensor::from_slice(labels))]).unwrap())
}

fn identity(logits: &Tensor) -> anyhow::Result<Tensor> {
    Ok(logits.shallow_clone())
}

#[test]
fn metrics_equal_those_worked_out_on_paper() {
    let logits = Tensor::from_slice2(&[[4f32, 2., 2.], [1., 2., 5.], [2., 2., 4.], [3., 3., 2.]]).log();
    let loader = answers(&logits, &[0, 1, 1, 1]).loader().batch_size(3).build().unwrap();
    let report = Validation::new().predictions(true).classify(&loader, identity).unwrap();
    assert_eq!([1, 2, 3, 5].map(|k| report.top_k(k)), [0.25, 0.75, 1.0, 1.0]);
    assert!((report.loss() + (0.5f64 * 0.25 * 0.25 * 0.375).ln() / 4.0).abs() < 1e-6);
    assert_eq!(report.confusion().unwrap(), [[1, 0, 0], [1, 0, 2], [0, 0, 0]]);
    assert_eq!(
        report.per_class().iter().map(|c| [c.samples, c.correct, c.predicted]).collect::<Vec<_>>(),
        [[1, 1, 2], [3, 0, 0], [0, 0, 2]]
    );
    let folder = Folder::new();
    report.save_predictions(folder.path("p.csv")).unwrap();
    let expected =
        "id,label,prediction,probability\n0,0,0,0.500000\n1,1,2,0.625000\n2,1,2,0.500000\n3,1,0,0.375000\n";
    assert_eq!(std::fs::read_to_string(folder.path("p.csv")).unwrap(), expected);
}

#[test]
fn merged_shards_equal_the_whole_exactly() {
    let mut rng = Rng::new(1);
    for len in [2, 17, 100] {
        let logits =
            Tensor::from_slice(&(0..len * 7).map(|_| rng.normal() as f32).collect::<Vec<_>>()).view([-1, 7]);
        let labels: Vec<_> = (0..len).map(|_| rng.below(7) as i64).collect();
        let report = |shard, size| {
            let loader = answers(&logits, &labels).loader().batch_size(size).shard(shard).build().unwrap();
            Validation::new().predictions(true).classify(&loader, identity).unwrap()
        };
        let merged = (0..3)
            .map(|rank| report(Shard::new(rank, 3).unwrap(), 4))
            .reduce(|a, b| a.merge(b).unwrap())
            .unwrap();
        assert_eq!(merged, report(Shard::WHOLE, 9));
        let labels = Tensor::from_slice(&labels);
        assert!((merged.loss() - logits.cross_entropy_for_logits(&labels).double_value(&[])).abs() < 1e-5);
        assert!((merged.top1() - logits.accuracy_for_logits(&labels).double_value(&[])).abs() < 1e-6);
    }
}

#[test]
fn gradients_are_off_inside_and_on_again_even_after_a_panic() {
    let weight = Tensor::ones([1], kind::FLOAT_CPU).set_requires_grad(true);
    let loader = answers(&Tensor::eye(2, kind::FLOAT_CPU), &[0, 1]).loader().build().unwrap();
    let model = |x: &Tensor| if (x * &weight).requires_grad() { Ok(x * 1) } else { panic!("on purpose") };
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| eval::classify(&loader, model))).is_err()
    );
    assert!((&weight * 2i64).requires_grad());
}

#[test]
fn random_wrong_and_nan_outputs_are_reported() {
    let loader = answers(&Tensor::full([40, 3], 2.0, kind::FLOAT_CPU), &[[0, 2]; 20].concat())
        .loader()
        .build()
        .unwrap();
    let dropout = |x: &Tensor| Ok(x.dropout(0.5, true));
    refused(eval::classify(&loader, dropout), &["dropout is on", "Validation::allow_training_mode"]);
    assert!(
        eval::Validation::new().allow_training_mode(true).classify(&loader, dropout).unwrap().is_random()
    );
    assert!(!eval::classify(&loader, identity).unwrap().is_random());
    assert_eq!(eval::classify(&loader, |x| Ok(x * f64::NAN)).unwrap().top_k(3), 0.0);
    assert_eq!(
        refused(eval::classify(&loader, |x| Ok(x.get(0))), &["[3]", "[32, classes]"]).kind(),
        ErrorKind::Model
    );
    refused(eval::classify(&loader, |x| Ok(x.narrow(1, 0, 2))), &["2 classes", "label 2"]);
    refused(eval::classify(&loader, |_| anyhow::bail!("no luck")), &["no luck"]);
    let folder = Folder::new();
    refused(
        Model::load(folder.write("notes.pt", "text"), Device::Cpu),
        &["notes.pt", "not a TorchScript model"],
    );
    refused(Model::load(folder.path("absent.pt"), Device::Cpu), &["absent.pt", "No such file"]);
}

#[test]
fn unlabelled_images_give_predictions_and_no_accuracy() {
    let folder = Folder::photos(1, 3);
    let loader = ImageReader::eval(ImageSet::unlabelled(folder.root()).unwrap(), 4).loader().build().unwrap();
    let report =
        Validation::new().predictions(true).classify(&loader, |images| Ok(images.flatten(1, -1))).unwrap();
    assert_eq!(
        report.predictions().map(|p| (p.id, p.label)).collect::<Vec<_>>(),
        [(0, -1), (1, -1), (2, -1)]
    );
    assert!(report.to_json().contains("\"top1\":null"));
}

#[test]
fn the_interval_is_that_of_the_episodes_accuracies() {
    let folder = Folder::photos(3, 3);
    let loader = EpisodeReader::eval(folder.set(), 4)
        .ways(2)
        .shots(1)
        .queries(2)
        .episodes(4)
        .loader()
        .build()
        .unwrap();
    // The four episodes get 4, 2, 2 and 0 of their four queries right.
    let guesses = Tensor::from_slice2(&[[0i64, 0, 1, 1], [0, 0, 0, 0], [1, 1, 1, 1], [1, 1, 0, 0]])
        .one_hot(2)
        .to_kind(Kind::Float);
    let report = eval::episodes(&loader, |_, _, _| identity(&guesses)).unwrap();
    assert_eq!((report.episodes(), report.accuracy()), (4, 0.5));
    assert!((report.ci95() - 1.96 * 0.125f64.sqrt() / 2.0).abs() < 1e-12);
    refused(eval::episodes(&loader, |_, _, _| Ok(guesses.transpose(1, 2))), &["[4, 2, 4]", "[4, 4, 2]"]);
}

#[test]
fn libsvm_labels_of_plus_and_minus_one_take_one_logit() {
    let folder = Folder::new();
    let score = |text| {
        let loader = Libsvm::new([folder.write("rows", text)]).eval()?.loader().build()?;
        eval::provider(&loader, "labels", |batch| Ok(batch["features"].to_dense()?))
    };
    assert_eq!(score("+1 1:2\n-1 1:-3\n-1 1:1\n+1 1:4\n").unwrap().confusion().unwrap(), [[1, 1], [0, 2]]);
    refused(score("0.5 1:2\n"), &["label"]);
}

#[test]
fn labels_may_be_bytes_and_may_be_remapped() {
    let logits = Tensor::from_slice2(&[[0f32, 5.0], [5.0, 0.0]]);
    let data = Tensors::new([("logits", &logits), ("labels", &Tensor::from_slice(&[1u8, 1]))]).unwrap();
    let loader = DatasetReader::eval(data).loader().build().unwrap();
    assert_eq!(eval::classify(&loader, identity).unwrap().top1(), 0.5);

    let folder = Folder::photos(4, 1);
    let halved = ImageReader::eval(folder.set(), 4).loader().map(|mut batch, _| {
        batch.labels = batch.labels.floor_divide_scalar(2);
        Ok(batch)
    });
    let logits = Tensor::from_slice2(&[[5f32, 0.0], [5.0, 0.0], [0.0, 5.0], [5.0, 0.0]]);
    assert_eq!(eval::classify(&halved.build().unwrap(), |_| identity(&logits)).unwrap().top1(), 0.75);
}

#[test]
fn one_logit_scores_two_classes_of_images() {
    let folder = Folder::photos(2, 2);
    let loader = ImageReader::eval(folder.set(), 4).loader().build().unwrap();
    let logits = Tensor::from_slice(&[-2f32, 3.0, 1.0, 4.0]);
    let labels = Tensor::from_slice(&[0f32, 0.0, 1.0, 1.0]);
    let loss = logits.binary_cross_entropy_with_logits::<Tensor>(
        &labels,
        None,
        None,
        tch_feed::tch::Reduction::Mean,
    );
    for shape in [&[4][..], &[4, 1]] {
        let report = eval::classify(&loader, |_| Ok(logits.view(shape))).unwrap();
        assert!(report.top1() == 0.75 && (report.loss() - loss.double_value(&[])).abs() < 1e-5);
    }
}

#[test]
fn a_model_that_writes_to_its_input_is_not_random() {
    let loader = answers(&Tensor::from_slice2(&[[1f32, 2.0], [4.0, 3.0]]), &[0, 1]).loader().build().unwrap();
    let report = eval::classify(&loader, |logits| Ok(logits.shallow_clone().neg_())).unwrap();
    assert!(report.top1() == 1.0 && !report.is_random());
}

#[test]
fn batch_norm_in_training_mode_is_refused_and_keeps_its_statistics() {
    use tch_feed::tch::nn::{self, ModuleT};
    let loader = answers(&Tensor::rand([8, 3], kind::FLOAT_CPU), &[0; 8]).loader().build().unwrap();
    let store = nn::VarStore::new(tch_feed::Device::Cpu);
    let norm = nn::batch_norm1d(store.root(), 3, Default::default());
    let twice = |x: &Tensor, train| norm.forward_t(&norm.forward_t(x, train), train);
    refused(eval::classify(&loader, |x| Ok(twice(x, true))), &["batch norm", "Model::live"]);
    assert_eq!([&norm.running_mean, &norm.running_var].map(floats), [[0.0; 3], [1.0; 3]]);
    assert_eq!(eval::classify(&loader, |x| Ok(twice(x, false))).unwrap().samples(), 8);
}
