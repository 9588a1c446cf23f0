//! What a set holds for each sample beside its pixels.
//!
//! A *kind* of column is one file here. It says how its rows are stored, which tensors they become, how they follow
//! the sample's crop and warps, what a saved position knows of them, and how shards hold them. Outside that file,
//! only the list in `unpack.rs` names the kinds.

mod boxes;
mod class_names;
mod column;
mod integers;
mod join;
mod labels;
mod lists;
mod masks;
mod named;
mod packed;
mod reader_facts;
mod text;
mod tokens;
mod unpack;

pub(crate) use boxes::{BoxColumn, BoxNotes, LabelledBox};
pub use column::Column;
pub(crate) use column::RenderedSample;
#[cfg(feature = "slides")]
pub(crate) use column::{ColumnKind, FindTensor};
pub(crate) use labels::Labels;
pub(crate) use masks::{MaskColumn, MaskIds};
pub(crate) use named::{BOXES, Columns, LABELS, MASKS};
pub(crate) use packed::{Cell, JSON, JsonObject, PackedColumn, PackedIn, PackedRows, TXT};
pub use reader_facts::DrawnOn;
pub(crate) use reader_facts::ReaderFacts;
pub(crate) use text::TEXT_ENDING;
