//! TorchScript models, defined from source.

use std::sync::Arc;

use tch::{Device, IValue, Tensor, TrainableCModule, nn};

use super::fixtures::*;
use crate::dataset::{DatasetBatch, DatasetReader, Tensors};
use crate::eval::Model;
use crate::omniglot::{OmniglotReader, OmniglotSet};
use crate::{ErrorKind, Loader, LoaderBuilder};

fn define(source: &str) -> tch::CModule {
    crate::model::define(source, None)
}

/// Each input is the one-hot row of its label.
fn one_hot_builder() -> LoaderBuilder<DatasetBatch> {
    let labels = Tensor::from_slice(&[0i64, 2, 1, 2]);
    let data =
        Tensors::new([("x", &labels.one_hot(3).to_kind(tch::Kind::Float)), ("labels", &labels)]).unwrap();
    DatasetReader::eval(data).loader()
}

fn one_hots() -> Loader<DatasetBatch> {
    one_hot_builder().build().unwrap()
}

fn returning(expression: &str) -> Model {
    Model::new(define(&format!("def forward(self, x):\n  return {expression}\n")))
}

#[test]
fn tuple_list_and_dict_outputs_are_understood() {
    for expression in ["x", "(x, -x)", "[x, -x]", "{'aux': -x, 'logits': x}", "{'any': x}", "({'out': x}, 3)"]
    {
        assert_eq!(returning(expression).classify(&one_hots()).unwrap().top1(), 1.0, "{expression}");
    }
    assert_eq!(returning("(-x, x)").output("1").classify(&one_hots()).unwrap().top1(), 1.0);
    refused(returning("{'a': x, 'b': x}").classify(&one_hots()), &["[\"a\", \"b\"]", "Model::output"]);
    refused(returning("3").classify(&one_hots()), &["not a tensor"]);
}

#[test]
fn a_model_that_fails_gives_one_line() {
    let error =
        refused(returning("x @ torch.ones(5, 2)").classify(&one_hots()), &["[4, 3]", "cannot be multiplied"]);
    assert_eq!(error.kind(), ErrorKind::Model);
    refused(
        Model::new(define("def forward(self, x, y):\n  return x\n")).classify(&one_hots()),
        &["missing value for argument 'y'"],
    );
}

#[test]
fn a_live_model_is_scored_in_eval_mode_and_never_leaves_its_own() {
    let folder = Folder::new();
    let store = nn::VarStore::new(Device::Cpu);
    let inner = define("def forward(self, x):\n  return -x if self.training else x\n");
    let outer = crate::model::define("def forward(self, x):\n  return self.inner.forward(x)\n", Some(&inner));
    outer.save(folder.path("m.pt")).unwrap();
    let module = Arc::new(TrainableCModule::load(folder.path("m.pt"), store.root()).unwrap());
    let mut model = Model::live(&module).unwrap();

    // The hook runs in the middle of the validation, as a training thread might.
    let trained = module.clone();
    let watched = one_hot_builder().map(move |batch, _| {
        let output = trained.forward_is(&[IValue::Tensor(1i64.into())])?;
        anyhow::ensure!(output == IValue::Tensor((-1i64).into()), "the module has left training mode");
        Ok(batch)
    });
    assert_eq!(model.classify(&watched.build().unwrap()).unwrap().top1(), 1.0);
}

#[test]
fn dropout_that_ignores_the_mode_is_refused_unless_it_is_meant() {
    let always = || returning("torch.dropout(9 * x.repeat(1, 50), 0.5, True)");
    refused(always().classify(&one_hots()), &["dropout is on", "export it in eval mode"]);
    refused(returning("x + torch.rand_like(x)").classify(&one_hots()), &["two results"]);
    let allowing = crate::eval::Validation::new().allow_training_mode(true);
    assert!(always().validation(allowing).classify(&one_hots()).unwrap().is_random());
    let mut in_training_only = returning("torch.dropout(9 * x.repeat(1, 50), 0.5, self.training)");
    assert!(!in_training_only.classify(&one_hots()).unwrap().is_random());
}

#[test]
fn every_signature_of_a_prior_fitted_network_is_called_correctly() {
    let folder = Folder::omniglot();
    let loader = OmniglotReader::eval(OmniglotSet::folder(folder.root()).unwrap(), 8)
        .steps(1)
        .loader()
        .build()
        .unwrap();
    let zeros = ints(&epoch(&loader, 0)[0].target).iter().filter(|&&label| label == 0).count();
    let signatures = [
        ("src: Tuple[Tensor, Tensor], single_eval_pos: int", "src[1][single_eval_pos:]"),
        (
            "src: Tuple[Tensor, Tensor], src_mask: Optional[Tensor] = None, single_eval_pos: int = 3",
            "src[1][single_eval_pos:]",
        ),
        ("src: Tuple[Tensor, Tensor], p: Optional[int] = None", "src[1]"),
        ("x, y", "y"),
    ];
    for (arguments, labels) in signatures {
        // It answers with the labels that it is shown, and the query's is always 0.
        let mut model = Model::new(define(&format!(
            "def forward(self, {arguments}):\n  return torch.one_hot({labels}, 5).float()\n"
        )));
        assert_eq!(model.omniglot(&loader).unwrap().accuracy(), zeros as f64 / 100.0, "{arguments}");
    }
}

#[test]
fn batch_norm_that_updates_its_statistics_is_noticed() {
    let trains = |statistics: &str, training: &str| {
        // The other branch lies on the interpreter's stack meanwhile, as a residual block's does.
        let source = format!(
            "def forward(self, x):\n  return torch.zeros_like(x) + torch.batch_norm(x, None, None, {statistics}, {training}, 0.1, 1e-5, False)\n"
        );
        let module = define(&source);
        let (output, trains) = crate::model::watching_for_training(|| {
            module.forward_ts(&[Tensor::rand([4, 3], tch::kind::FLOAT_CPU)])
        })
        .unwrap();
        assert_eq!(output.unwrap().size(), [4, 3]);
        trains.is_some()
    };
    let own = "torch.zeros(3), torch.ones(3)";
    assert_eq!(
        [trains(own, "True"), trains(own, "False"), trains("None, None", "True")],
        [true, false, false]
    );
}

#[test]
fn ranks_with_different_models_or_the_same_samples_are_not_merged() {
    let merged = |expressions: [&str; 2], shards: [&str; 2], cause: &str| {
        crate::distributed::ranks(2, std::time::Duration::from_secs(60), |rank, mut group| {
            let folder = Folder::new();
            let source = format!("def forward(self, x):\n  return {}\n", expressions[rank]);
            define(&source).save(folder.path("m.pt")).unwrap();
            let loader = one_hot_builder().shard(shards[rank].parse().unwrap()).build().unwrap();
            let report = Model::load(folder.path("m.pt"), Device::Cpu).unwrap().classify(&loader).unwrap();
            refused(report.merge_across(&mut group), &[cause]);
        });
    };
    merged(["x * 9", "x * -9"], ["0/2", "1/2"], "rank 1 has other weights or code");
    merged(["x * 9", "x * 9"], ["0/1", "0/1"], "count twice");
}
