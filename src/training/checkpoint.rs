//! Saving all that a run needs to go on, and restoring it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tch::Tensor;
use tch::nn::VarStore;

use super::average::{Named, kind_of_average};
use super::file::{Facts, Saved, damaged, require_replaceable};
use super::generators::Generators;
use super::optimizer::{Optimizer, Trainable};
use crate::error::{Error, Result, bad_data, require};
use crate::loader::Loader;
use crate::logging::notice;
use crate::order::Position;
use crate::random::mix;
use crate::storage;

/// What the names of all tensors but the store's own begin with.
const OURS: &str = "tch-feed/";

/// One file with all that a run needs to go on as if it had never stopped: the store's variables and buffers, the
/// optimizer's state and moving average, libtorch's random generators, and the loader's position.
///
/// It is replaced atomically, so a kill leaves the last whole one. It is a safetensors file in which the variables
/// have their own names. Give it that extension, and `VarStore::load` reads the weights alone.
///
/// See the [example of the module](super).
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub(super) path: PathBuf,
}

impl Checkpoint {
    /// Nothing is read or written yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into() }
    }

    /// Call it after a step, in mid-epoch or at the end. It refuses weights that are not finite, so that a run which has
    /// diverged keeps its last good checkpoint.
    pub fn save<B>(&self, store: &VarStore, optimizer: &Optimizer, loader: &Loader<B>) -> Result<()> {
        require_one_process(loader, "save")?;
        self.write(store, optimizer, loader, &[Generators::now(store.device())?])
    }

    /// Goes back to the checkpoint, and gives the epoch to go on with. If there is no file yet it changes nothing, and
    /// gives 0. Call it just before the loop, once the model has all its variables.
    ///
    /// A checkpoint of another model, optimizer or data set is refused, and nothing is changed.
    pub fn resume<B>(&self, store: &VarStore, optimizer: &mut Optimizer, loader: &Loader<B>) -> Result<u64> {
        require_one_process(loader, "resume")?;
        optimizer.progress.note_given_rates();
        let Some(bytes) = self.read()? else { return Ok(0) };
        self.restore(&bytes, store, optimizer, loader, 0)
    }

    /// It is `None` if there is no file yet.
    pub(super) fn read(&self) -> Result<Option<Vec<u8>>> {
        storage::require_local_output(&self.path)?;
        storage::remove_leftovers([self.file()]);
        // Only a file that is surely not there is a fresh start, and not one that we may not look at.
        if !self.path.try_exists().map_err(|e| Error::io(&self.path, e))? {
            return Ok(None);
        }
        let bytes = storage::read(&self.path, u64::MAX)?;
        if bytes.is_empty() {
            return Err(damaged().at(&self.path));
        }
        Ok(Some(bytes))
    }

    /// Where the path leads. A link stays one, since it may lead to the only storage that lasts.
    fn file(&self) -> PathBuf {
        const MOST_LINKS: usize = 40;
        let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        std::iter::successors(Some(self.path.clone()), follow).take(MOST_LINKS).last().unwrap_or_default()
    }

    /// `generators` has those of each rank.
    pub(super) fn write<B>(
        &self,
        store: &VarStore,
        optimizer: &Optimizer,
        loader: &Loader<B>,
        generators: &[Generators],
    ) -> Result<()> {
        require_own_store(store, optimizer)?;
        require_replaceable(&self.path)?;
        let _no_grad = tch::no_grad_guard();
        let mut tensors = optimizer.named();
        for (name, variable) in trainable_by_name(optimizer) {
            if variable.tensor.f_isfinite()?.f_all()?.f_int64_value(&[])? == 0 {
                let cause = format!(
                    "{name} is not finite, so training has diverged, and the checkpoint was left as it was"
                );
                return Err(Error::model(cause).at(&self.path));
            }
            let state = optimizer.states.get(&variable.position).into_iter().flatten();
            for (part, tensor) in optimizer.rule.state_names().iter().zip(state) {
                tensors.insert(state_name(&name, part), tensor.shallow_clone());
            }
        }
        for (name, average) in optimizer.average.iter().flat_map(|average| &average.averages) {
            tensors.insert(average_name(name), average.shallow_clone());
        }
        for (rank, own) in generators.iter().enumerate() {
            for (device, state) in [("cpu", &own.cpu), ("cuda", &own.cuda)] {
                if let Some(state) = state {
                    tensors.insert(generator_name(rank, device), Tensor::f_from_slice(state)?);
                }
            }
        }
        let facts = Facts {
            position: loader.position().to_json(),
            is_ending_epoch: loader.is_ending_epoch(),
            rule: optimizer.rule,
            progress: optimizer.progress.clone(),
            has_average: optimizer.average.is_some(),
        };
        Saved { facts, tensors }.write(&self.file())
    }

    pub(super) fn restore<B>(
        &self,
        bytes: &[u8],
        store: &VarStore,
        optimizer: &mut Optimizer,
        loader: &Loader<B>,
        rank: usize,
    ) -> Result<u64> {
        require_own_store(store, optimizer)?;
        let _no_grad = tch::no_grad_guard();
        let at_file = |error: Error| error.at(&self.path);
        let of_another_run = |error: Error| match error.has_hint() {
            true => at_file(error),
            false => at_file(error).hint("to start afresh, move it away or give the new run another file"),
        };
        let Saved { facts, tensors } = Saved::parse(bytes).map_err(at_file)?;
        let variables = optimizer.named();
        check_variables(&variables, &tensors).map_err(of_another_run)?;
        check_optimizer(&facts, optimizer).map_err(of_another_run)?;
        let states = saved_states(optimizer, &tensors)?;
        let position = Position::from_json(&facts.position).map_err(at_file)?;
        let resume = if facts.is_ending_epoch { Loader::resume_at_end_of_epoch } else { Loader::resume };
        let epoch = resume(loader, &position).map_err(of_another_run)?;

        for (name, variable) in &variables {
            variable.f_detach()?.f_copy_(&tensors[name])?;
        }
        optimizer.states = states;
        if let Some(average) = &mut optimizer.average {
            average.averages.clear();
            for (name, variable) in &variables {
                if let Some(saved) = tensors.get(&average_name(name)) {
                    let placed =
                        saved.f_to_kind(kind_of_average(variable))?.f_to_device(variable.device())?;
                    average.averages.insert(name.clone(), placed);
                }
            }
        }
        let are_rates_new = optimizer.progress.take_up(&facts.progress, facts.rule.rates());
        let state_of = |device| tensors.get(&generator_name(rank, device)).map(Vec::try_from).transpose();
        let generators = Generators { cpu: state_of("cpu")?, cuda: state_of("cuda")? };
        generators.restore(store.device(), mix(mix(optimizer.steps()) ^ rank as u64))?;
        if rank == 0 {
            let rates =
                if are_rates_new { ", with the rates that the program has been changed to" } else { "" };
            notice!(
                "{}: resuming in epoch {epoch}, after {} steps{rates}",
                self.path.display(),
                optimizer.steps()
            );
        }
        Ok(epoch)
    }
}

fn state_name(variable: &str, part: &str) -> String {
    format!("{OURS}optimizer/{variable}/{part}")
}

fn average_name(variable: &str) -> String {
    format!("{OURS}average/{variable}")
}

fn generator_name(rank: usize, device: &str) -> String {
    format!("{OURS}generator/{rank}/{device}")
}

/// Each rank has generators of its own, and all would write one file.
fn require_one_process<B>(loader: &Loader<B>, method: &str) -> Result<()> {
    let world = loader.shard().world();
    require!(
        world == 1,
        "the loader is one of {world} ranks', so call Checkpoint::{method}_across, which the feature collectives has"
    );
    Ok(())
}

fn require_own_store(store: &VarStore, optimizer: &Optimizer) -> Result<()> {
    require!(
        Arc::ptr_eq(&store.variables_, &optimizer.variables),
        "the optimizer was built for another VarStore"
    );
    Ok(())
}

/// A variable with two names has the first.
fn trainable_by_name(optimizer: &Optimizer) -> Vec<(String, Trainable)> {
    let names: HashMap<_, _> =
        optimizer.named().into_iter().rev().map(|(name, tensor)| (tensor.data_ptr(), name)).collect();
    let named = |variable: Trainable| Some((names.get(&variable.tensor.data_ptr())?.clone(), variable));
    optimizer.trainable().into_iter().filter_map(named).collect()
}

fn check_variables(variables: &Named, saved: &Named) -> Result<()> {
    const OTHER: &str = "the checkpoint is of another model";
    for (name, variable) in variables {
        let Some(own) = saved.get(name) else { bad_data!("{OTHER}: it has no {name}") };
        if own.size() != variable.size() {
            bad_data!("{OTHER}: its {name} has the shape {:?}, and not {:?}", own.size(), variable.size());
        }
    }
    match saved.keys().find(|name| !name.starts_with(OURS) && !variables.contains_key(*name)) {
        Some(name) => bad_data!("{OTHER}: it has {name}, which the VarStore lacks"),
        None => Ok(()),
    }
}

fn check_optimizer(facts: &Facts, optimizer: &Optimizer) -> Result<()> {
    let [saved, own] = [facts.rule, optimizer.rule].map(|rule| rule.name());
    require!(
        saved == own,
        "the checkpoint is of {saved}, but the optimizer is {own}; to take only its weights, call VarStore::load"
    );
    require!(
        !facts.has_average || optimizer.average.is_some(),
        "the checkpoint has a moving average, which the next one would lose; call Optimizer::with_moving_average"
    );
    Ok(())
}

fn saved_states(optimizer: &Optimizer, saved: &Named) -> Result<HashMap<usize, Vec<Tensor>>> {
    let mut states = HashMap::new();
    for (name, variable) in trainable_by_name(optimizer) {
        let parts = optimizer.rule.state_names().iter().map(|part| saved.get(&state_name(&name, part)));
        let Some(parts) = parts.collect::<Option<Vec<_>>>() else { continue };
        let mut state = optimizer.rule.first_state(&variable.tensor)?;
        for (tensor, part) in state.iter_mut().zip(parts) {
            tensor.f_copy_(part)?;
        }
        states.insert(variable.position, state);
    }
    Ok(states)
}
