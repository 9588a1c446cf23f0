//! TorchScript models, defined from source.

use tch::{Device, IValue, Tensor, TrainableCModule, nn};

use super::fixtures::*;
use crate::dataset::{DatasetBatch, DatasetReader, Tensors};
use crate::device::script::define;
use crate::eval::Model;
use crate::omniglot::{OmniglotReader, OmniglotSet};
use crate::{ErrorKind, Loader};

/// Each input is the one-hot row of its label.
fn one_hots() -> Loader<DatasetBatch> {
    let labels = Tensor::from_slice(&[0i64, 2, 1, 2]);
    let data =
        Tensors::new([("x", &labels.one_hot(3).to_kind(tch::Kind::Float)), ("labels", &labels)]).unwrap();
    DatasetReader::eval(data).loader().build().unwrap()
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
    refused(returning("{'a': x, 'b': x}").classify(&one_hots()), &["[\"a\", \"b\"]", "--output"]);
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
fn a_live_model_is_scored_in_eval_mode_and_gets_its_mode_back() {
    let (folder, store) = (Folder::new(), nn::VarStore::new(Device::Cpu));
    define("def forward(self, x):\n  return -x if self.training else x\n").save(folder.path("m.pt")).unwrap();
    let mut module = TrainableCModule::load(folder.path("m.pt"), store.root()).unwrap();
    let is_training = |module: &TrainableCModule| {
        module.forward_is(&[IValue::Tensor(1i64.into())]).unwrap() == IValue::Tensor((-1i64).into())
    };
    let mut model = Model::live(&module).unwrap();
    assert_eq!(model.classify(&one_hots()).unwrap().top1(), 1.0);
    assert!(model.forward(&[]).is_err() && is_training(&module));
    module.set_eval();
    assert!(model.classify(&one_hots()).is_ok() && !is_training(&module));
}

#[test]
fn dropout_that_ignores_the_mode_is_noticed() {
    assert!(
        returning("torch.dropout(x.repeat(1, 50), 0.5, True)").classify(&one_hots()).unwrap().is_random()
    );
    assert!(
        !returning("torch.dropout(x.repeat(1, 50), 0.5, self.training)")
            .classify(&one_hots())
            .unwrap()
            .is_random()
    );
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
