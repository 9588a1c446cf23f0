//! An optimizer whose state can be saved.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use tch::nn::{VarStore, Variables};
use tch::{Kind, Tensor};

use super::average::{MovingAverage, Named};
use super::progress::Progress;
use super::rules::{AdamW, Rule, Sgd, Update};
use super::shim::{self, Tensors};
use crate::error::{Error, ErrorKind, Result, require};
use crate::ffi;
use crate::sync::lock;

impl AdamW {
    /// An optimizer of the store's trainable variables, those that are added later included.
    pub fn build(self, store: &VarStore) -> Result<Optimizer> {
        Optimizer::new(Rule::AdamW(self), store)
    }
}

impl Sgd {
    /// An optimizer of the store's trainable variables, those that are added later included.
    pub fn build(self, store: &VarStore) -> Result<Optimizer> {
        Optimizer::new(Rule::Sgd(self), store)
    }
}

/// [`AdamW`] or [`Sgd`] at work on a `VarStore`. Its methods are called as those of tch's optimizer are, but a
/// [`Checkpoint`](super::Checkpoint) can save its state. None of them waits for the GPU.
///
/// See the [example of the module](super).
pub struct Optimizer {
    pub(super) variables: Arc<Mutex<Variables>>,
    /// As it was built.
    pub(super) rule: Rule,
    pub(super) progress: Progress,
    /// By the variable's position among the store's trainable ones, from its first gradient on.
    pub(super) states: HashMap<usize, Vec<Tensor>>,
    pub(super) average: Option<MovingAverage>,
}

/// One of a store's trainable variables.
pub(super) struct Trainable {
    pub position: usize,
    pub tensor: Tensor,
    group: usize,
}

impl Optimizer {
    fn new(rule: Rule, store: &VarStore) -> Result<Self> {
        rule.check()?;
        let progress = Progress::new(rule.rates());
        Ok(Self {
            variables: store.variables_.clone(),
            rule,
            progress,
            states: HashMap::new(),
            average: None,
        })
    }

    /// Also keeps an exponential moving average of the store's variables and buffers, which often scores better than they
    /// do. Each step keeps this share of it, such as 0.999. [`averaged`](Self::averaged) uses it.
    pub fn with_moving_average(mut self, decay: f64) -> Result<Self> {
        require!(
            (0.0..1.0).contains(&decay),
            "the average's decay is {decay}, but must be from 0 to below 1"
        );
        self.average = Some(MovingAverage { decay, averages: Named::new() });
        Ok(self)
    }

    /// Runs `work`, such as a validation or `store.save`, while the store holds the moving average. The trained values
    /// are back afterwards.
    pub fn averaged<T>(&mut self, work: impl FnOnce() -> T) -> Result<T> {
        let missing =
            || Error::settings("there is no moving average").hint("call Optimizer::with_moving_average");
        self.average.as_ref().ok_or_else(missing)?.stand_in(&self.named(), work)
    }

    /// The steps that have been made, those before a resume included. A schedule of learning rates can go by it.
    pub fn steps(&self) -> u64 {
        self.progress.steps
    }

    /// Sets the learning rate of all variables, those of groups included.
    pub fn set_lr(&mut self, rate: f64) {
        let all = &mut self.progress.now;
        for rates in all.group_rates.values_mut().chain([&mut all.rates]) {
            rates.learning_rate = rate;
        }
    }

    /// Sets the learning rate of the variables that were made under `path.set_group(group)`.
    pub fn set_lr_group(&mut self, group: usize, rate: f64) {
        self.progress.now.of_group_mut(group).learning_rate = rate;
    }

    /// The same for the weight decay, which biases and norms often go without.
    pub fn set_weight_decay_group(&mut self, group: usize, decay: f64) {
        self.progress.now.of_group_mut(group).weight_decay = decay;
    }

    /// Removes the gradients. As in PyTorch, a step passes over a variable that gets no new one.
    pub fn zero_grad(&mut self) {
        for variable in &lock(&self.variables).trainable_variables {
            // SAFETY: the tensor is alive.
            unsafe { shim::tch_feed_forget_gradient(variable.tensor.as_ptr().cast()) }
        }
    }

    /// Scales the gradients down so that their joint norm is at most this. Gives the norm that they had.
    pub fn clip_grad_norm(&mut self, largest: f64) -> Result<Tensor> {
        require!(largest > 0.0, "the largest norm is {largest}, but must be above 0");
        let _no_grad = tch::no_grad_guard();
        let gradients: Vec<Tensor> =
            self.with_gradients()?.into_iter().map(|(_, gradient)| gradient).collect();
        let gradients = Tensors::new(&gradients);
        let norm =
            ffi::create(ErrorKind::Device, |out| shim::tch_feed_clip_norm(gradients.list(), largest, out))?;
        // SAFETY: the shim made this `at::Tensor` with `new`, as tch does.
        Ok(unsafe { Tensor::from_ptr(norm.cast()) })
    }

    /// Changes each variable that has a gradient.
    pub fn step(&mut self) -> Result<()> {
        let _no_grad = tch::no_grad_guard();
        let pending = self.with_gradients()?;
        for (variable, _) in &pending {
            if !self.states.contains_key(&variable.position) {
                self.states.insert(variable.position, self.rule.first_state(&variable.tensor)?);
            }
        }
        let mut alike = HashMap::<(usize, Kind), Vec<Update>>::new();
        for (variable, gradient) in &pending {
            let state = &self.states[&variable.position];
            let update = update_of(&variable.tensor, gradient, state)?;
            alike.entry((variable.group, variable.tensor.f_kind()?)).or_default().push(update);
        }
        let rates_of = |group: &usize| self.progress.now.of_group(*group);
        alike.keys().try_for_each(|(group, _)| rates_of(group).check())?;
        for ((group, _), updates) in &alike {
            self.rule.apply(updates, rates_of(group))?;
        }
        self.progress.steps += 1;
        if self.average.is_some() {
            let variables = self.named();
            self.average.iter_mut().try_for_each(|average| average.update(&variables))?;
        }
        Ok(())
    }

    /// Removes the old gradients, computes those of the loss, and makes a step.
    pub fn backward_step(&mut self, loss: &Tensor) -> Result<()> {
        self.zero_grad();
        loss.f_backward()?;
        self.step()
    }

    /// A tensor that the store has under two names is here once.
    pub(super) fn trainable(&self) -> Vec<Trainable> {
        let mut seen = HashSet::new();
        let mut trainable = Vec::new();
        for (position, variable) in lock(&self.variables).trainable_variables.iter().enumerate() {
            let tensor = variable.tensor.shallow_clone();
            if tensor.numel() > 0 && seen.insert(tensor.data_ptr()) {
                trainable.push(Trainable { position, tensor, group: variable.group });
            }
        }
        trainable
    }

    pub(super) fn named(&self) -> Named {
        let variables = lock(&self.variables);
        variables
            .named_variables
            .iter()
            .map(|(name, tensor)| (name.clone(), tensor.shallow_clone()))
            .collect()
    }

    fn with_gradients(&self) -> Result<Vec<(Trainable, Tensor)>> {
        let mut found = Vec::new();
        for variable in self.trainable().into_iter().filter(|variable| variable.tensor.requires_grad()) {
            let gradient = variable.tensor.f_grad()?;
            if gradient.defined() {
                require!(!gradient.is_sparse(), "a gradient is sparse, which this optimizer does not take");
                found.push((variable, gradient));
            }
        }
        require!(
            !found.is_empty(),
            "no variable of the optimizer's store has a gradient; call backward first"
        );
        Ok(found)
    }
}

/// The fused operations pass over the memory of their tensors side by side, so all must be laid out alike.
fn update_of<'a>(variable: &'a Tensor, gradient: &Tensor, state: &'a [Tensor]) -> Result<Update<'a>> {
    let is_alike = |other: &Tensor| {
        let strides = variable.stride().into_iter().zip(other.stride());
        let is_in_step = strides.zip(variable.size()).all(|((own, others), len)| own == others || len == 1);
        is_in_step
            && other.size() == variable.size()
            && other.kind() == variable.kind()
            && other.device() == variable.device()
    };
    let gradient = if is_alike(gradient) {
        gradient.shallow_clone()
    } else {
        let mut copy = variable.f_empty_like()?;
        copy.f_copy_(gradient)?;
        copy
    };
    require!(
        is_alike(&gradient) && state.first().is_none_or(is_alike),
        "a variable of the shape {:?} has gaps in its memory, or has changed its type, layout or device since its first step",
        variable.size()
    );
    Ok(Update { variable, gradient, state })
}

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer")
            .field("rule", &self.rule)
            .field("steps", &self.steps())
            .finish_non_exhaustive()
    }
}
