//! A model in either format.

use std::path::Path;
use std::sync::Arc;

use tch::{Device, IValue, Tensor};

use super::file::ModelFile;
use super::input_specs::FirstAxis;
use super::package::Package;
use super::script::{Argument, Script};
use crate::error::{Error, Result};
use crate::{device, storage};

#[derive(Debug)]
pub(crate) enum Program {
    Script(Script),
    Package(Arc<Package>),
}

impl Program {
    /// The format is told by content.
    pub(crate) fn load(path: &Path, device: Device) -> Result<Self> {
        device::check(device)?;
        storage::open(path)?;
        match ModelFile::open(path) {
            Some(file) if file.is_package() => {
                Package::load(path, file, device).map(Arc::new).map(Self::Package)
            }
            Some(file) if file.is_exported_program() => {
                let error =
                    Error::model("this is a program from torch.export.save, which only Python can run");
                Err(error.hint("compile it with torch._inductor.aoti_compile_and_package"))
            }
            _ => Script::load(path, device).map(Self::Script),
        }
        .map_err(|e| e.at(path))
    }

    /// What tells a model's file from that of another model, whatever it is called and whenever it was saved.
    pub(crate) fn digest_of_file(path: &Path) -> Option<u64> {
        Some(ModelFile::open(path)?.digest())
    }

    pub(crate) fn digest_of_weights(&self) -> Result<Option<u64>> {
        match self {
            Self::Script(script) => script.digest_of_weights().map(Some),
            Self::Package(_) => Ok(None),
        }
    }

    /// Whether the user is training it in this process.
    pub(crate) fn is_live(&self) -> bool {
        matches!(self, Self::Script(script) if script.is_live)
    }

    /// A package keeps the mode that it was exported in.
    pub(crate) fn in_eval_mode(&mut self) -> Result<Self> {
        match self {
            Self::Script(script) => script.in_eval_mode().map(Self::Script),
            Self::Package(package) => Ok(Self::Package(package.clone())),
        }
    }

    pub(crate) fn arguments(&self) -> Result<Vec<Argument>> {
        match self {
            Self::Script(script) => script.arguments(),
            Self::Package(package) => Ok(package.arguments()),
        }
    }

    pub(crate) fn call(&self, inputs: &[IValue], key: Option<&str>, first_axis: FirstAxis) -> Result<Tensor> {
        match self {
            Self::Script(script) => script.call(inputs, key),
            Self::Package(package) => package.call(inputs, key, first_axis),
        }
    }
}
