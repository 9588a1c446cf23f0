//! A model's answers to one batch.

use tch::Tensor;

use crate::error::Error;

/// The shapes are those of classification. Other tasks have their own.
pub(super) struct Scored {
    /// `[samples * queries, classes]`.
    pub logits: Tensor,
    /// `[samples, queries]`. Outside episodes a sample is one query.
    pub labels: Tensor,
    /// `[samples * queries]`.
    pub ids: Tensor,
}

pub(super) fn wrong_shape(output: &Tensor, expected: String) -> Error {
    Error::model(format!("the model's output has the shape {:?}, but should have {expected}", output.size()))
}
