//! The metrics beyond accuracy: against scikit-learn, over shards, and on each device.

use tch_feed::dataset::{DatasetBatch, DatasetReader, Tensors};
use tch_feed::eval::{
    self, MultiLabelReport, RegressionReport, Report, Segmentable, SegmentationReport, Validation,
};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Device, LoaderBuilder, Rng, Shard};

use crate::fixtures::cuda::{on_each_device, waiting_at_most};
use crate::fixtures::*;

/// Its first field is the model's output, and its second the truth.
struct Masked(DatasetBatch);

impl Segmentable for Masked {
    fn images_and_masks(&self) -> anyhow::Result<(&Tensor, &Tensor)> {
        Ok((&self.0.tensors[0], &self.0.tensors[1]))
    }
}

fn echo(outputs: &Tensor) -> anyhow::Result<Tensor> {
    Ok(outputs.shallow_clone())
}

fn loader(outputs: &Tensor, truth: &Tensor) -> LoaderBuilder<DatasetBatch> {
    DatasetReader::eval(Tensors::new([("outputs", outputs), ("truth", truth)]).unwrap()).loader()
}

fn masked(loader: LoaderBuilder<DatasetBatch>) -> tch_feed::Loader<Masked> {
    loader.map(|batch, _| Ok(Masked(batch))).build().unwrap()
}

/// Outputs and truths of each task, with ties, and with classes that never occur.
fn cases() -> [[Tensor; 2]; 4] {
    let mut rng = Rng::new(1);
    let mut below = |bound: usize, shape: &[i64]| {
        let values: Vec<i64> = (0..shape.iter().product()).map(|_: i64| rng.below(bound) as i64).collect();
        Tensor::from_slice(&values).view(shape)
    };
    let classes = below(4, &[90]);
    let flags =
        below(3, &[90, 5]).eq(0).to_kind(Kind::Float) * Tensor::from_slice(&[1f32, 1.0, 1.0, 1.0, 0.0]);
    let values = below(1000, &[90, 2]) * Tensor::from_slice(&[1e-9f32, 1e7]);
    let masks = below(4, &[90, 6, 7]);
    [
        [below(100_000, &[90, 5]) / 4e4 + classes.onehot(5), classes],
        [below(5, &[90, 5]) - 2.5 + &flags, flags],
        [&values * (below(100, &[90, 2]) / 50.0), values],
        [
            below(100, &[90, 4, 6, 7]) / 50.0 + masks.onehot(4).movedim([3], [1]),
            masks.masked_fill(&masks.eq(3), 255),
        ],
    ]
}

type Reports = (Report, MultiLabelReport, RegressionReport, SegmentationReport);

fn reports(configure: impl Fn(LoaderBuilder<DatasetBatch>) -> LoaderBuilder<DatasetBatch>) -> Reports {
    let [classes, flags, values, masks] = cases().map(|[outputs, truth]| configure(loader(&outputs, &truth)));
    (
        eval::classify(&classes.build().unwrap(), echo).unwrap(),
        eval::multi_label(&flags.build().unwrap(), echo).unwrap(),
        eval::regress(&values.build().unwrap(), echo).unwrap(),
        eval::segment(&masked(masks), echo).unwrap(),
    )
}

fn numbers((classes, flags, values, masks): &Reports) -> Vec<f64> {
    let classes = [classes.balanced_accuracy(), classes.f1(), classes.auroc()];
    let flags = [flags.mean_average_precision(), flags.auroc(), flags.f1(), flags.loss()];
    let values = [values.mae(), values.rmse(), values.maes()[0], values.rmses()[0]];
    [&classes[..], &flags, &values, &[masks.mean_iou(), masks.dice(), masks.pixel_accuracy()]].concat()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    let are_close = found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-6);
    assert!(are_close && found.len() == expected.len(), "{found:?}\n{expected:?}");
}

#[test]
#[ignore = "needs Python with scikit-learn: scripts/test --reference"]
fn pillow_and_scikit_learn_give_the_same_metrics() {
    let folder = Folder::new();
    for (number, tensor) in cases().as_flattened().iter().enumerate() {
        tensor.contiguous().write_npy(folder.path(&format!("{number}.npy"))).unwrap();
    }
    let script = "
import numpy as np, warnings
from scipy.special import expit, softmax
from sklearn.metrics import *
warnings.simplefilter('ignore')
logits, classes, scores, flags, outputs, values, maps, masks = (np.load(f'{i}.npy').astype(float) for i in range(8))
counted = masks != 255
pixels = masks[counted], maps.argmax(1)[counted]
np.save('expected.npy', [
    balanced_accuracy_score(classes, logits.argmax(1)),
    f1_score(classes, logits.argmax(1), average='macro'),
    roc_auc_score(np.eye(4)[classes.astype(int)], softmax(logits, 1)[:, :4]),
    average_precision_score(flags[:, :4], scores[:, :4]),
    roc_auc_score(flags[:, :4], scores[:, :4]),
    f1_score(flags, scores > 0, average='macro'),
    log_loss(flags.ravel(), expit(scores).ravel()),
    mean_absolute_error(values, outputs),
    root_mean_squared_error(values, outputs),
    mean_absolute_error(values[:, 0], outputs[:, 0]),
    root_mean_squared_error(values[:, 0], outputs[:, 0]),
    jaccard_score(*pixels, average='macro'),
    f1_score(*pixels, average='macro'),
    accuracy_score(*pixels),
])";
    python(&folder, script);
    let expected: Vec<f64> = Tensor::read_npy(folder.path("expected.npy")).unwrap().try_into().unwrap();
    assert_close(&numbers(&reports(|loader| loader)), &expected);
}

#[test]
fn shards_of_any_batch_size_merge_to_the_very_same_numbers() {
    let merge = |a: Reports, b: Reports| {
        (a.0.merge(b.0).unwrap(), a.1.merge(b.1).unwrap(), a.2.merge(b.2).unwrap(), a.3.merge(b.3).unwrap())
    };
    let parts = (0..4)
        .map(|rank| reports(|loader| loader.batch_size(2 + 5 * rank).shard(Shard::new(rank, 4).unwrap())));
    let empty = reports(|loader| loader.shard(Shard::new(95, 100).unwrap()));
    assert!(empty.1.f1().is_nan() && empty.2.mae().is_nan() && empty.3.mean_iou().is_nan());
    assert_eq!(numbers(&parts.fold(empty, merge)), numbers(&reports(|loader| loader)));
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_metrics_equal_the_cpus_with_few_waits() {
    on_each_device(|device: Device| {
        let found = waiting_at_most(4 * 5, || reports(|loader| loader.batch_size(2).device(device)));
        assert_close(&numbers(&found), &numbers(&reports(|loader| loader)));
    });
}

#[test]
fn one_logit_ranks_confident_answers_apart_and_scores_have_a_limit() {
    let loader =
        loader(&Tensor::from_slice(&[90f32, 80.0, 70.0, -5.0]), &Tensor::from_slice(&[1i64, 0, 1, 0]))
            .build()
            .unwrap();
    assert_eq!(eval::classify(&loader, echo).unwrap().auroc(), 0.75);
    assert!(Validation::new().max_scores(7).classify(&loader, echo).unwrap().auroc().is_nan());
}

#[test]
fn outputs_that_do_not_fit_their_targets_are_refused() {
    let masks = Tensor::from_slice(&[0i64, 1, 1, 255]).view([1, 2, 2]);
    let segment = |outputs: &Tensor, masks: &Tensor| eval::segment(&masked(loader(outputs, masks)), echo);
    let one_logit = Tensor::from_slice(&[-1f32, f32::NAN, 2.0, 2.0]).view([1, 1, 2, 2]);
    assert_eq!(segment(&one_logit, &masks).unwrap().mean_iou(), 0.75);
    for strange in [&masks * 2, -&masks] {
        refused(segment(&one_logit, &strange), &["2 classes", "3 pixels", "Masks::remap"]);
    }
    refused(segment(&one_logit.narrow(3, 0, 1), &masks), &["[1, 1, 2, 1]", "[1, classes, 2, 2]"]);

    let [[logits, classes], [_, flags], ..] = cases();
    refused(eval::regress(&loader(&logits, &classes).build().unwrap(), echo), &["class numbers"]);
    refused(
        eval::multi_label(&loader(&logits.narrow(1, 0, 1), &flags).build().unwrap(), echo),
        &["[32, 1]", "[32, 5]"],
    );
}
