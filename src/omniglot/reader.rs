//! The Omniglot reader's settings.

use tch::Kind;

use super::OmniglotSet;
use crate::error::{Result, require};
use crate::order::Phase;

/// How classes are split and drawn. The splits of different protocols overlap, so train and test under the same.
///
/// See the [example of the module](crate::omniglot).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Trains on the first 1,200 characters and tests on the last 423. An episode has any N
    /// characters, each turned by its own multiple of 90 degrees, and its support is shuffled.
    #[default]
    AcrossAlphabets,
    /// Trains on the 30 background alphabets and tests on the 20 others. An episode has the first N
    /// characters of one alphabet, not turned, and its support is grouped by label. In evaluation
    /// the support is always the first K drawings.
    WithinAlphabet,
    /// As [`AcrossAlphabets`](Self::AcrossAlphabets), but with the three splits of Vinyals and others. The 172 characters of
    /// Armenian, Bengali, Early Aramaic, Hebrew and Mkhedruli are [for validation](OmniglotReader::for_validation), which leaves
    /// 1,028 for training.
    Vinyals,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Characters {
    Training,
    Validation,
    Test,
}

/// Draws sequences from Omniglot. The defaults are [`Protocol::AcrossAlphabets`], 5 ways, 5 shots,
/// 10,000 episodes an epoch and 100 a batch.
///
/// See the [example of the module](crate::omniglot).
#[derive(Clone, Debug)]
#[must_use]
pub struct OmniglotReader {
    pub(super) set: OmniglotSet,
    pub(super) phase: Phase,
    pub(super) split: Characters,
    pub(super) size: usize,
    pub(super) protocol: Protocol,
    pub(super) ways: usize,
    pub(super) shots: usize,
    pub(super) episodes: usize,
    /// Overrides `episodes`.
    pub(super) steps: Option<usize>,
    pub(super) kind: Kind,
    pub(super) classes_used: Option<usize>,
    pub(super) split_by_half: bool,
    pub(super) translate: bool,
    pub(super) rotate: Option<bool>,
    pub(super) shuffle_support: Option<bool>,
    pub(super) first_characters: bool,
    pub(super) fixed_support: bool,
}

impl OmniglotReader {
    /// New episodes in each epoch from the training characters, resized to `size` and translated.
    pub fn train(set: OmniglotSet, size: usize) -> Self {
        Self {
            set,
            phase: Phase::Train,
            split: Characters::Training,
            size,
            protocol: Protocol::default(),
            ways: 5,
            shots: 5,
            episodes: 10_000,
            steps: None,
            kind: Kind::Float,
            classes_used: None,
            split_by_half: false,
            translate: true,
            rotate: None,
            shuffle_support: None,
            first_characters: true,
            fixed_support: true,
        }
    }

    /// The same episodes every time from the test characters, not translated.
    pub fn eval(set: OmniglotSet, size: usize) -> Self {
        Self::train(set, size).for_eval()
    }

    /// [`train`](Self::train) or [`eval`](Self::eval), by the phase.
    pub fn new(set: OmniglotSet, phase: Phase, size: usize) -> Self {
        if phase == Phase::Train { Self::train(set, size) } else { Self::eval(set, size) }
    }

    /// The evaluation that goes with this reader: the same protocol, split and shape.
    pub fn for_eval(&self) -> Self {
        Self { phase: Phase::Eval, split: Characters::Test, translate: false, ..self.clone() }
    }

    /// How classes are split and drawn.
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// Draws from the characters of that phase's split, such as to evaluate on the training ones.
    pub fn characters_of(mut self, split: Phase) -> Self {
        self.split = if split == Phase::Train { Characters::Training } else { Characters::Test };
        self
    }

    /// As [`for_eval`](Self::for_eval), on the characters that [`Protocol::Vinyals`] keeps for validation. The other
    /// protocols have none.
    pub fn for_validation(&self) -> Self {
        Self { split: Characters::Validation, ..self.for_eval() }
    }

    /// The classes in an episode.
    pub fn ways(mut self, classes: usize) -> Self {
        self.ways = classes;
        self
    }

    /// The support drawings of each class.
    pub fn shots(mut self, drawings: usize) -> Self {
        self.shots = drawings;
        self
    }

    /// Sets the shots, size and ways as prior-fitted networks name them. Fails unless
    /// `num_features` is a square and `seq_len - 1` a positive multiple of `num_outputs`.
    pub fn sequence(self, seq_len: usize, num_features: usize, num_outputs: usize) -> Result<Self> {
        let size = num_features.isqrt();
        require!(
            size * size == num_features,
            "num_features is {num_features}, which is not the square of a side"
        );
        require!(
            seq_len > 1 && (seq_len - 1).is_multiple_of(num_outputs),
            "seq_len is {seq_len}, but seq_len - 1 must be a positive multiple of num_outputs, which is {num_outputs}"
        );
        Ok(Self { size, ways: num_outputs, shots: (seq_len - 1) / num_outputs, ..self })
    }

    /// The episodes in an epoch, over all ranks.
    pub fn episodes(self, episodes: usize) -> Self {
        Self { episodes, steps: None, ..self }
    }

    /// Sets the epoch's length in batches instead: on each rank in training, and over all ranks in
    /// evaluation. The episodes then depend on the batch size, and so does a saved position.
    pub fn steps(mut self, batches: usize) -> Self {
        self.steps = Some(batches);
        self
    }

    /// The type of `x`: `Float` (the default), `Half`, `BFloat16` or `Uint8`.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    /// Across alphabets: trains on only the first `characters` of the training split.
    pub fn classes_used(mut self, characters: usize) -> Self {
        self.classes_used = Some(characters);
        self
    }

    /// Across alphabets: whether to split into the official halves of 964 and 659 characters, in
    /// place of 1,200 and 423. The default is no.
    pub fn split_by_half(mut self, official: bool) -> Self {
        self.split_by_half = official;
        self
    }

    /// Whether each drawing is moved at random, as far as keeps all its ink in the frame. The
    /// default is yes in training only.
    pub fn translate(mut self, translate: bool) -> Self {
        self.translate = translate;
        self
    }

    /// Whether each class of an episode gets a random quarter turn. The default is the protocol's,
    /// in both phases.
    pub fn rotate(mut self, rotate: bool) -> Self {
        self.rotate = Some(rotate);
        self
    }

    /// Whether the support is shuffled or grouped by label. The default is the protocol's.
    pub fn shuffle_support(mut self, shuffle: bool) -> Self {
        self.shuffle_support = Some(shuffle);
        self
    }

    /// Within an alphabet: whether an episode has its first N characters (the default) or any N.
    pub fn first_characters(mut self, first: bool) -> Self {
        self.first_characters = first;
        self
    }

    /// Within an alphabet: whether evaluation's support is the first K drawings (the default) or any K.
    pub fn fixed_support(mut self, fixed: bool) -> Self {
        self.fixed_support = fixed;
        self
    }
}
