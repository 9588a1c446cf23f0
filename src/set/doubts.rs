//! What a set's files leave open.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::cure::Message;

/// What may be wrong with classes that the data alone gave. Numbering the classes settles all of it.
#[derive(Clone, Default)]
pub(crate) struct Doubts {
    /// Whether the numbers came from sorting the names, so that a missing class shifts those after it.
    pub are_sorted: bool,
    /// Why its "classes" are probably something else, such as splits, captions or one folder called `images`.
    pub not_classes: Option<Message>,
    /// The set's own names, if it was numbered by its training sibling's.
    pub own_classes: Option<Arc<[String]>>,
}

/// What was found when the set was listed, and stays true however it is numbered.
#[derive(Clone, Default)]
pub(crate) struct Findings {
    /// Whether it is the training split only because no other was asked for.
    pub(crate) is_training_by_default: bool,
    /// The splits of its table's rows, until one is chosen.
    pub(crate) split_column: Option<Arc<SplitRows>>,
    /// Whether labels were looked for, and none were found.
    pub(crate) lacks_labels: bool,
    /// The training split beside it, and how many of this set's classes that has too.
    pub(crate) shared_with_training: Option<(PathBuf, usize)>,
    /// What to say of images that its annotations name, and that are not there.
    pub(crate) absent_images: Option<String>,
    /// How to get the numbers that an earlier release gave it, if those were others.
    pub(crate) earlier_numbering: Option<&'static str>,
}

/// The rows of each split of a table, by the split's name.
pub(crate) type SplitRows = BTreeMap<String, Vec<usize>>;
