//! An exported model, as the validation loop calls it.

use std::path::{Path, PathBuf};

use tch::{CModule, Device, IValue, Tensor, TrainableCModule};

use super::batches::{Classifiable, Segmentable};
use super::detection::{DetectionReport, Detections, single_images};
use super::episode_report::EpisodeReport;
use super::multi_label::MultiLabelReport;
use super::regression::RegressionReport;
use super::report::Report;
use super::segmentation::SegmentationReport;
use super::slot_inputs::slot_inputs;
use super::survival::SurvivalReport;
use super::validation::Validation;
#[cfg(feature = "slides")]
use crate::bags::BagBatch;
use crate::episodes::EpisodeBatch;
use crate::error::{Error, ErrorKind, Result};
use crate::images::ImageBatch;
use crate::loader::Loader;
use crate::model::{FirstAxis, Program, Script};
use crate::omniglot::OmniglotBatch;
use crate::provider::ProviderBatch;

/// A TorchScript model or an AOTInductor package. Each call runs it in eval mode without gradients.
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
    program: Program,
    path: Option<PathBuf>,
    file_digest: Option<u64>,
    output: Option<String>,
    validation: Validation,
}

impl Model {
    /// Loads a file that `torch.jit.save`, tch's `CModule::save` or `aoti_compile_and_package` wrote. A package that was
    /// compiled for one batch size takes any: batches are cut to that, or filled up.
    pub fn load(path: impl AsRef<Path>, device: Device) -> Result<Self> {
        let path = path.as_ref();
        let (program, file_digest) = Program::load(path, device)?;
        Ok(Self { path: Some(path.into()), file_digest, ..Self::of(program) })
    }

    /// A module that is already loaded.
    pub fn new(module: CModule) -> Self {
        Self::of(Program::Script(Script::new(module)))
    }

    /// A module that you are training. The two share their weights but not their mode, so a
    /// validation never takes your module out of training mode, on any thread.
    pub fn live(module: &TrainableCModule) -> Result<Self> {
        Script::live(module).map(Program::Script).map(Self::of)
    }

    fn of(program: Program) -> Self {
        Self { program, path: None, file_digest: None, output: None, validation: Validation::new() }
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
        self.evaluate(|model| model.call(inputs).map_err(Error::callback))
    }

    /// As [`Validation::classify`].
    pub fn classify<B: Classifiable>(&mut self, loader: &Loader<B>) -> Result<Report> {
        self.validate(loader, |model| model.validation.classify(loader, |input| model.call(&[input])))
    }

    /// As [`Validation::multi_label`].
    pub fn multi_label<B: Classifiable>(&mut self, loader: &Loader<B>) -> Result<MultiLabelReport> {
        self.validate(loader, |model| model.validation.multi_label(loader, |input| model.call(&[input])))
    }

    /// As [`Validation::regress`].
    pub fn regress<B: Classifiable>(&mut self, loader: &Loader<B>) -> Result<RegressionReport> {
        self.validate(loader, |model| model.validation.regress(loader, |input| model.call(&[input])))
    }

    /// As [`Validation::segment`].
    pub fn segment<B: Segmentable>(&mut self, loader: &Loader<B>) -> Result<SegmentationReport> {
        self.validate(loader, |model| model.validation.segment(loader, |input| model.call(&[input])))
    }

    /// As [`Validation::detect`], for a model that gives `[n, k, 6]` or torchvision's dicts. One of torchvision's own
    /// resizes and normalises its images itself. So it gets them one at a time, at their own size and from 0 to 1, whatever
    /// the reader's size, mean and std.
    pub fn detect(&mut self, loader: &Loader<ImageBatch>) -> Result<DetectionReport> {
        self.validate(loader, |model| {
            let takes_list =
                model.program.arguments()?.first().is_some_and(|first| first.annotation.starts_with("List"));
            let is_torchvisions = takes_list && model.program.may_be_torchvisions_detector();
            let answer = |input: IValue| {
                let output = model.program.call_for_all(&[input], FirstAxis::Samples)?;
                Detections::of_output(output, model.output.as_deref())
            };
            model.validation.detect_in(loader, |batch, lend| {
                if is_torchvisions {
                    // It pads the images of one call to the same size, which changes their boxes.
                    let mut answers = Vec::new();
                    for image in single_images(batch, loader.is_mapped(), lend)? {
                        answers.push((answer(IValue::TensorList(vec![image.pixels]))?, image.place));
                    }
                    return Ok(Detections::of_single_images(answers)?);
                }
                let images = lend(&batch.images)?;
                let input =
                    if takes_list { IValue::TensorList(images.f_unbind(0)?) } else { IValue::Tensor(images) };
                Ok(answer(input)?)
            })
        })
    }

    /// As [`Validation::bags`]. A `forward` whose second argument is called `mask` or `offsets` gets the batch's. Any
    /// other gets only the features, and so needs batches of one bag.
    #[cfg(feature = "slides")]
    pub fn bags(&mut self, loader: &Loader<BagBatch>) -> Result<Report> {
        self.validate(loader, |model| model.validation.bags(loader, model.of_bags()?))
    }

    /// As [`Validation::regress_bags`]. The model is called as by [`bags`](Self::bags).
    #[cfg(feature = "slides")]
    pub fn regress_bags(&mut self, loader: &Loader<BagBatch>) -> Result<RegressionReport> {
        self.validate(loader, |model| model.validation.regress_bags(loader, model.of_bags()?))
    }

    /// As [`Validation::survival_of_bags`]. The model is called as by [`bags`](Self::bags).
    #[cfg(feature = "slides")]
    pub fn survival_of_bags(&mut self, loader: &Loader<BagBatch>) -> Result<SurvivalReport> {
        self.validate(loader, |model| model.validation.survival_of_bags(loader, model.of_bags()?))
    }

    #[cfg(feature = "slides")]
    fn of_bags(&self) -> Result<impl Fn(&BagBatch) -> anyhow::Result<Tensor>> {
        let second = self.program.arguments()?.into_iter().nth(1).map(|argument| argument.name);
        Ok(move |batch: &BagBatch| {
            let extents = match (second.as_deref(), &batch.mask) {
                (Some("mask"), Some(mask)) => Some(mask),
                (Some("offsets"), None) => Some(&batch.offsets),
                _ => None,
            };
            anyhow::ensure!(
                extents.is_some() || batch.ids.numel() == 1,
                "the model cannot tell a batch's bags apart; use a batch size of 1, or give its forward a second \
                 argument, called mask for padded bags or offsets for others"
            );
            let inputs: Vec<&Tensor> = [&batch.features].into_iter().chain(extents).collect();
            self.call_whole(&tensors(&inputs))
        })
    }

    /// As [`Validation::survival`].
    pub fn survival<B: Classifiable>(&mut self, loader: &Loader<B>) -> Result<SurvivalReport> {
        self.validate(loader, |model| model.validation.survival(loader, |input| model.call(&[input])))
    }

    /// As [`Validation::episodes`].
    pub fn episodes(&mut self, loader: &Loader<EpisodeBatch>) -> Result<EpisodeReport> {
        self.validate(loader, |model| {
            model.validation.episodes(loader, |support, labels, query| model.call(&[support, labels, query]))
        })
    }

    /// As [`Validation::omniglot`], for `forward((x, y), single_eval_pos)` with or without an
    /// optional mask between the two, or `forward(x, y)` as tracing makes it.
    pub fn omniglot(&mut self, loader: &Loader<OmniglotBatch>) -> Result<EpisodeReport> {
        self.validate(loader, |model| {
            let arguments = model.program.arguments()?;
            let is_int = |annotation: &str| matches!(annotation, "int" | "Optional[int]");
            let position = arguments
                .iter()
                .position(|argument| argument.name == "single_eval_pos" || is_int(&argument.annotation));
            let paired = arguments.first().is_some_and(|first| first.annotation.starts_with("Tuple"));
            model.validation.omniglot(loader, |x, y, at| {
                let mut inputs =
                    if paired { vec![IValue::Tuple(tensors(&[x, y]))] } else { tensors(&[x, y]) };
                if let Some(position) = position {
                    inputs.resize_with(position.max(inputs.len()), || IValue::None);
                    let takes_int = is_int(&arguments[position].annotation);
                    inputs.push(if takes_int { IValue::Int(at) } else { IValue::Tensor(at.into()) });
                }
                model.call_whole(&inputs)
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
        self.validate(loader, |model| {
            model.validation.provider(loader, label, |batch| {
                model.call_whole(&inputs(batch)?.into_iter().map(IValue::Tensor).collect::<Vec<_>>())
            })
        })
    }

    /// As [`provider`](Self::provider), with the other slots as the arguments of `forward`: by their names, or else in
    /// order. Sequences are padded with 0, and an argument whose name ends in `mask` or `lengths` gets those of the
    /// sequence before it. A model with no such argument takes only batches that need no padding.
    pub fn slots(&mut self, loader: &Loader<ProviderBatch>, label: &str) -> Result<Report> {
        let arguments: Vec<_> = self.program.arguments()?.into_iter().map(|argument| argument.name).collect();
        self.provider(loader, label, |batch| slot_inputs(batch, label, &arguments))
    }

    fn validate<B, T>(&mut self, loader: &Loader<B>, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        // A module's weights have to come to the host for that, which only a merge of ranks is worth.
        let is_compared = loader.shard().world() > 1;
        self.validation.model = match self.file_digest {
            None if is_compared => self.program.digest_of_weights()?,
            known => known,
        };
        self.validation.is_exported = !self.program.is_live();
        self.evaluate(work)
    }

    fn evaluate<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let outcome = self.program.enter_eval_mode().and_then(|()| work(self));
        outcome.map_err(|error| match &self.path {
            Some(path) if error.kind() == ErrorKind::Model => error.at(path),
            _ => error,
        })
    }

    fn call(&self, inputs: &[&Tensor]) -> anyhow::Result<Tensor> {
        Ok(self.program.call(&tensors(inputs), self.output.as_deref(), FirstAxis::Samples)?)
    }

    fn call_whole(&self, inputs: &[IValue]) -> anyhow::Result<Tensor> {
        Ok(self.program.call(inputs, self.output.as_deref(), FirstAxis::Other)?)
    }
}

fn tensors(inputs: &[&Tensor]) -> Vec<IValue> {
    inputs.iter().map(|tensor| IValue::Tensor(tensor.shallow_clone())).collect()
}
