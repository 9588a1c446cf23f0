//! A provider with its settings checked, as every pass sees it.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use tch::Kind;

use super::chunk::{Chunk, Opener};
use super::column::Spec;
use crate::loader::Settings;

pub(super) struct Provider {
    /// Each file with its size.
    pub files: Vec<(PathBuf, usize)>,
    pub open: Opener,
    pub specs: Arc<[Spec]>,
    pub rules: Rules,
    pub steps: Option<usize>,
    pub kind: Kind,
    /// A slot of labels, which stay f32 whatever the kind.
    pub labels: Option<usize>,
    /// What else a saved position has to agree on.
    pub variant: String,
    pub settings: Settings,
    /// Each file's chunks, and their total bytes.
    pub cache: OnceLock<(Vec<Vec<Arc<Chunk>>>, usize)>,
    pub hits: AtomicU64,
    pub misses: AtomicU64,
}

/// Sizes are in cost units.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub batch_size: usize,
    /// What the pool is filled to before each batch.
    pub threshold: usize,
    pub overshoot: bool,
    pub shuffle: bool,
    /// How many batches are sorted by length together.
    pub window: Option<usize>,
}
