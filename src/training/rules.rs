//! The rules by which an optimizer changes variables, each as one fused operation of libtorch.

use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::shim::{self, Tensors};
use crate::error::{ErrorKind, Result, require};

/// Adam with decoupled weight decay, equal to `torch.optim.AdamW`. See the [example of the module](super).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct AdamW {
    rates: Rates,
    betas: [f64; 2],
    epsilon: f64,
}

impl AdamW {
    /// With PyTorch's defaults: a weight decay of 0.01, betas of 0.9 and 0.999, and an epsilon of 1e-8.
    pub fn new(learning_rate: f64) -> Self {
        Self { rates: Rates { learning_rate, weight_decay: 0.01 }, betas: [0.9, 0.999], epsilon: 1e-8 }
    }

    /// Each step shrinks the variables by this share of the learning rate. With 0 this is plain Adam.
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.rates.weight_decay = decay;
        self
    }

    /// How much of the running means of the gradients, and of their squares, each step keeps.
    pub fn betas(mut self, first: f64, second: f64) -> Self {
        self.betas = [first, second];
        self
    }

    /// What is added to the denominator.
    pub fn epsilon(mut self, epsilon: f64) -> Self {
        self.epsilon = epsilon;
        self
    }
}

/// Stochastic gradient descent with momentum, equal to `torch.optim.SGD`.
///
/// ```
/// # let store = tch_feed::tch::nn::VarStore::new(tch_feed::Device::Cpu);
/// let optimizer = tch_feed::training::Sgd::new(0.1).momentum(0.9).weight_decay(1e-4).build(&store)?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Sgd {
    rates: Rates,
    momentum: f64,
    nesterov: bool,
}

impl Sgd {
    /// With no momentum and no weight decay, as in PyTorch.
    pub fn new(learning_rate: f64) -> Self {
        Self { rates: Rates { learning_rate, weight_decay: 0.0 }, momentum: 0.0, nesterov: false }
    }

    /// How much of its velocity a variable keeps from step to step. The usual value is 0.9.
    pub fn momentum(mut self, momentum: f64) -> Self {
        self.momentum = momentum;
        self
    }

    /// Whether the momentum is Nesterov's.
    pub fn nesterov(mut self, nesterov: bool) -> Self {
        self.nesterov = nesterov;
        self
    }

    /// This much of each variable is added to its gradient.
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.rates.weight_decay = decay;
        self
    }
}

/// What may differ between groups of variables, and change during training.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Rates {
    pub learning_rate: f64,
    pub weight_decay: f64,
}

impl Rates {
    pub(super) fn check(self) -> Result<()> {
        for (name, value) in [("learning rate", self.learning_rate), ("weight decay", self.weight_decay)] {
            require!(value.is_finite() && value >= 0.0, "the {name} is {value}, but must be 0 or more");
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Rule {
    AdamW(AdamW),
    Sgd(Sgd),
}

/// A variable that has a gradient, with the rule's state for it.
pub(super) struct Update<'a> {
    pub variable: &'a Tensor,
    pub gradient: Tensor,
    pub state: &'a [Tensor],
}

impl Rule {
    pub(super) fn check(self) -> Result<()> {
        let is_share = |value: f64| (0.0..1.0).contains(&value);
        match self {
            Self::AdamW(AdamW { betas, epsilon, .. }) => {
                require!(
                    betas.into_iter().all(is_share),
                    "the betas are {betas:?}, but must be from 0 to below 1"
                );
                require!(
                    epsilon.is_finite() && epsilon >= 0.0,
                    "epsilon is {epsilon}, but must be 0 or more"
                );
            }
            Self::Sgd(Sgd { momentum, nesterov, .. }) => {
                require!(is_share(momentum), "the momentum is {momentum}, but must be from 0 to below 1");
                require!(!nesterov || momentum > 0.0, "Nesterov's momentum needs a momentum above 0");
            }
        }
        self.rates().check()
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::AdamW(_) => "AdamW",
            Self::Sgd(sgd) if sgd.momentum > 0.0 => "SGD with momentum",
            Self::Sgd(_) => "SGD with no momentum",
        }
    }

    pub(super) fn rates(self) -> Rates {
        match self {
            Self::AdamW(adamw) => adamw.rates,
            Self::Sgd(sgd) => sgd.rates,
        }
    }

    /// The tensors of a variable's state, as PyTorch calls them.
    pub(super) fn state_names(self) -> &'static [&'static str] {
        match self {
            Self::AdamW(_) => &["exp_avg", "exp_avg_sq", "step"],
            Self::Sgd(sgd) if sgd.momentum > 0.0 => &["momentum_buffer"],
            Self::Sgd(_) => &[],
        }
    }

    pub(super) fn first_state(self, variable: &Tensor) -> Result<Vec<Tensor>> {
        let zeros = |&name: &&str| match name {
            "step" => Tensor::f_zeros([0i64; 0], (Kind::Float, variable.device())),
            _ => variable.f_zeros_like(),
        };
        Ok(self.state_names().iter().map(zeros).collect::<Result<_, _>>()?)
    }

    /// The variables are of one type, and on one device.
    pub(super) fn apply(self, updates: &[Update], rates: Rates) -> Result<()> {
        let variables = Tensors::new(updates.iter().map(|update| update.variable));
        let gradients = Tensors::new(updates.iter().map(|update| &update.gradient));
        let state = |part: usize| Tensors::new(updates.iter().filter_map(|update| update.state.get(part)));
        let Rates { learning_rate, weight_decay } = rates;
        let status = match self {
            Self::AdamW(AdamW { betas, epsilon, .. }) => shim::tch_feed_adamw(
                variables.list(),
                gradients.list(),
                state(0).list(),
                state(1).list(),
                state(2).list(),
                learning_rate,
                betas[0],
                betas[1],
                weight_decay,
                epsilon,
            ),
            Self::Sgd(Sgd { momentum, nesterov, .. }) => shim::tch_feed_sgd(
                variables.list(),
                gradients.list(),
                state(0).list(),
                learning_rate,
                momentum,
                weight_decay,
                nesterov,
            ),
        };
        status.check(ErrorKind::Device)
    }
}
