//! A TorchScript module, as the validation loop calls it.

use std::path::{Path, PathBuf};

use tch::{CModule, Device, IValue, Kind, Tensor, TrainableCModule};

use super::{Classifiable, EpisodeReport, Report, Validation};
use crate::device::{self, script};
use crate::episodes::EpisodeBatch;
use crate::error::{Error, ErrorKind, Result, torch_message};
use crate::files;
use crate::loader::Loader;
use crate::omniglot::OmniglotBatch;
use crate::provider::ProviderBatch;

/// The keys under which libraries put logits in a dict.
const USUAL_KEYS: [&str; 4] = ["logits", "out", "output", "scores"];

/// A TorchScript model. Each call runs it in eval mode without gradients, and then gives every
/// submodule its own mode back.
///
/// ```no_run
/// use tch_feed::images::{ImageReader, ImageSet};
/// use tch_feed::{Device, eval::Model};
///
/// let device = Device::cuda_if_available();
/// let loader = ImageReader::eval(ImageSet::folder("data/val")?, 224).loader().device(device).build()?;
/// println!("{}", Model::load("model.pt", device)?.classify(&loader)?);
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
pub struct Model {
    module: CModule,
    path: Option<PathBuf>,
    output: Option<String>,
    validation: Validation,
}

impl Model {
    /// Loads a file that `torch.jit.save` or tch's `CModule::save` wrote.
    pub fn load(path: impl AsRef<Path>, device: Device) -> Result<Self> {
        let path = path.as_ref();
        device::check(device)?;
        files::open(path)?;
        let module = CModule::load_on_device(path, device).map_err(|error| {
            let cause = torch_message(&error);
            let error = Error::model(format!(
                "this is not a TorchScript model ({})",
                cause.split(". ").next().unwrap_or_default()
            ));
            error.at(path).hint("export one with torch.jit.script or torch.jit.trace, not torch.save")
        })?;
        Ok(Self { path: Some(path.into()), ..Self::new(module) })
    }

    /// A module that is already loaded.
    pub fn new(module: CModule) -> Self {
        Self { module, path: None, output: None, validation: Validation::new() }
    }

    /// A module that you are training. The two share their weights and mode, so do not run it on
    /// another thread during a validation.
    pub fn live(module: &TrainableCModule) -> Result<Self> {
        script::share(module).map(Self::new)
    }

    /// Which part of a tuple, list or dict output to use: an index such as `"1"`, or a key. The
    /// default is the first element, a dict's only entry, or its `logits`, `out`, `output` or `scores`.
    #[must_use]
    pub fn output(mut self, key: impl Into<String>) -> Self {
        self.output = Some(key.into());
        self
    }

    /// The settings of its validations.
    #[must_use]
    pub fn validation(mut self, validation: Validation) -> Self {
        self.validation = validation;
        self
    }

    /// Runs the model once.
    pub fn forward(&mut self, inputs: &[&Tensor]) -> Result<Tensor> {
        let _no_grad = tch::no_grad_guard();
        self.evaluate(|model| model.call(&tensors(inputs)))
    }

    /// As [`Validation::classify`].
    pub fn classify<B: Classifiable>(&mut self, loader: &Loader<B>) -> Result<Report> {
        self.evaluate(|model| model.validation.classify(loader, |input| Ok(model.call(&tensors(&[input]))?)))
    }

    /// As [`Validation::episodes`].
    pub fn episodes(&mut self, loader: &Loader<EpisodeBatch>) -> Result<EpisodeReport> {
        self.evaluate(|model| {
            model.validation.episodes(loader, |support, labels, query| {
                Ok(model.call(&tensors(&[support, labels, query]))?)
            })
        })
    }

    /// As [`Validation::omniglot`], for `forward((x, y), single_eval_pos)` with or without an
    /// optional mask between the two, or `forward(x, y)` as tracing makes it.
    pub fn omniglot(&mut self, loader: &Loader<OmniglotBatch>) -> Result<EpisodeReport> {
        self.evaluate(|model| {
            let arguments = script::arguments(&model.module)?;
            let is_int = |kind: &str| matches!(kind, "int" | "Optional[int]");
            let position =
                arguments.iter().position(|(name, kind)| name == "single_eval_pos" || is_int(kind));
            let paired = arguments.first().is_some_and(|(_, kind)| kind.starts_with("Tuple"));
            model.validation.omniglot(loader, |x, y, at| {
                let mut inputs =
                    if paired { vec![IValue::Tuple(tensors(&[x, y]))] } else { tensors(&[x, y]) };
                if let Some(position) = position {
                    inputs.resize_with(position.max(inputs.len()), || IValue::None);
                    let as_tensor = || IValue::Tensor(at.into());
                    inputs.push(if is_int(&arguments[position].1) { IValue::Int(at) } else { as_tensor() });
                }
                Ok(model.call(&inputs)?)
            })
        })
    }

    /// As [`Validation::provider`]. `inputs` turns a batch into the model's arguments.
    pub fn provider(
        &mut self,
        loader: &Loader<ProviderBatch>,
        label: &str,
        mut inputs: impl FnMut(&ProviderBatch) -> anyhow::Result<Vec<Tensor>>,
    ) -> Result<Report> {
        self.evaluate(|model| {
            model.validation.provider(loader, label, |batch| {
                Ok(model.call(&inputs(batch)?.into_iter().map(IValue::Tensor).collect::<Vec<_>>())?)
            })
        })
    }

    fn evaluate<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let outcome = script::EvalMode::new(&mut self.module).and_then(|_mode| work(self));
        outcome.map_err(|error| match &self.path {
            Some(path) if error.kind() == ErrorKind::Model => error.at(path),
            _ => error,
        })
    }

    fn call(&self, inputs: &[IValue]) -> Result<Tensor> {
        let output = self.module.forward_is(inputs).map_err(|error| {
            let shapes: Vec<_> = inputs.iter().map(describe).collect();
            Error::model(format!(
                "the model failed on the input {}: {}",
                shapes.join(", "),
                torch_message(&error)
            ))
        })?;
        pick(output, self.output.as_deref())
    }
}

fn tensors(inputs: &[&Tensor]) -> Vec<IValue> {
    inputs.iter().map(|tensor| IValue::Tensor(tensor.shallow_clone())).collect()
}

fn describe(value: &IValue) -> String {
    match value {
        IValue::Tensor(tensor) => format!("{:?}{:?}", tensor.f_kind().unwrap_or(Kind::Float), tensor.size()),
        IValue::Tuple(parts) => format!("({})", parts.iter().map(describe).collect::<Vec<_>>().join(", ")),
        other => format!("{other:?}"),
    }
}

fn pick(output: IValue, key: Option<&str>) -> Result<Tensor> {
    let numbered =
        |parts: Vec<IValue>| parts.into_iter().enumerate().map(|(i, part)| (i.to_string(), part)).collect();
    let (mut parts, is_dict): (Vec<(String, IValue)>, _) = match output {
        IValue::Tensor(tensor) if key.is_none() => return Ok(tensor),
        IValue::Tuple(parts) | IValue::GenericList(parts) => (numbered(parts), false),
        IValue::TensorList(parts) => (numbered(parts.into_iter().map(IValue::Tensor).collect()), false),
        IValue::GenericDict(parts) => {
            let name = |key| match key {
                IValue::String(name) => name,
                IValue::Int(number) => number.to_string(),
                other => describe(&other),
            };
            (parts.into_iter().map(|(key, part)| (name(key), part)).collect(), true)
        }
        other => {
            let wanted = key.map_or("a tensor".into(), |key| format!("something with a part {key:?}"));
            return Err(Error::model(format!("the model's output is {}, not {wanted}", describe(&other))));
        }
    };
    let find = |key: &str| parts.iter().position(|(name, _)| name == key);
    let chosen = match key {
        Some(key) => find(key),
        None if is_dict && parts.len() != 1 => USUAL_KEYS.into_iter().find_map(find),
        None => (!parts.is_empty()).then_some(0),
    };
    let Some(chosen) = chosen else {
        let names: Vec<_> = parts.iter().map(|(name, _)| name).collect();
        return Err(Error::model(format!("the model's output has the parts {names:?}"))
            .hint("choose one with Model::output, or --output"));
    };
    pick(parts.swap_remove(chosen).1, None)
}
