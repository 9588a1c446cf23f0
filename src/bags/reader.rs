//! The bag reader's settings.

use tch::Kind;

use super::set::BagSet;
use crate::order::Phase;

/// Reads a [`BagSet`]. A sample is one bag, and a batch has one unless the loader is given another size.
///
/// See the [example of the module](crate::bags).
#[derive(Clone, Debug)]
#[must_use]
pub struct BagReader {
    pub(super) set: BagSet,
    pub(super) phase: Phase,
    pub(super) most_patches: Option<usize>,
    pub(super) is_padded: bool,
    pub(super) kind: Kind,
}

impl BagReader {
    /// Shuffles the bags.
    pub fn train(set: BagSet) -> Self {
        Self::new(set, Phase::Train)
    }

    /// Keeps their order.
    pub fn eval(set: BagSet) -> Self {
        Self::new(set, Phase::Eval)
    }

    /// [`train`](Self::train) or [`eval`](Self::eval), by the phase.
    pub fn new(set: BagSet, phase: Phase) -> Self {
        Self { set, phase, most_patches: None, is_padded: false, kind: Kind::Float }
    }

    /// Takes so many different patches from a larger bag, in their order. Training draws afresh in each epoch, and
    /// evaluation the same ones every time. The default is all.
    pub fn sample(mut self, patches: usize) -> Self {
        self.most_patches = Some(patches);
        self
    }

    /// Whether a batch's bags are padded to its longest, with a mask. By default they lie end to end.
    pub fn padded(mut self, pad: bool) -> Self {
        self.is_padded = pad;
        self
    }

    /// The type of the features: `Float`, which is the default, `Half` or `BFloat16`.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }
}
