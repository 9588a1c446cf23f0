//! The settings that an index depends on.

use serde::{Deserialize, Serialize};

/// What is to be taken from a tar file. An index is made for one selection.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// `cls`, `txt`, or a key of the JSON member.
    pub label: Option<String>,
    /// What follows the key in the image's name.
    pub image: Option<String>,
    /// Whether it is a tree of files, even if it could be read as samples.
    pub is_tree: bool,
    /// The endings of members that are further columns, and so neither the image nor the label.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    /// The columns of numbers. A set needs all their rows when it is listed, so the index gathers them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub numbers: Vec<String>,
}
