//! From an encoder's tokens to one vector for each sample.

use tch::{Kind, Tensor};

use crate::error::{Error, Result};

/// How an output of `[n, tokens, d]` becomes `[n, d]`.
///
/// ```no_run
/// use tch_feed::eval::ImageExtraction;
/// use tch_feed::features::Pooling;
///
/// let extraction = ImageExtraction::new("features.h5").pool(Pooling::Class);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The first token.
    Class,
    /// The mean of the tokens, or of the places in a map of `[n, d, h, w]`.
    Mean {
        /// How many tokens at the start are left out, as class and register tokens often are.
        skip_tokens: usize,
    },
    /// The two side by side, as `[n, 2 d]`. Virchow skips 1 token, and Virchow2 5.
    ClassAndMean {
        /// As for [`Mean`](Self::Mean).
        skip_tokens: usize,
    },
}

impl Pooling {
    pub(super) fn apply(self, output: &Tensor) -> Result<Tensor> {
        let class = || output.f_select(1, 0)?.f_to_kind(Kind::Float);
        let mean = |from: usize| output.f_slice(1, from as i64, None, 1)?.f_mean_dim(1, false, Kind::Float);
        Ok(match (self, &output.size()[..]) {
            (Self::Class, &[_, (1..), _]) => class()?,
            (Self::Mean { skip_tokens: 0 }, [_, _, _, _]) => {
                output.f_mean_dim(&[2, 3][..], false, Kind::Float)?
            }
            (Self::Mean { skip_tokens: from }, &[_, tokens, _]) if from < tokens as usize => mean(from)?,
            (Self::ClassAndMean { skip_tokens: from }, &[_, tokens, _]) if from < tokens as usize => {
                Tensor::f_cat(&[class()?, mean(from)?], 1)?
            }
            (_, size) => {
                let message = format!(
                    "the encoder's output has the shape {size:?}, which has no tokens to pool as {}",
                    self.describe()
                );
                return Err(Error::model(message));
            }
        })
    }

    /// Feature files hold this text.
    pub(super) fn describe(self) -> String {
        match self {
            Self::Class => "class".into(),
            Self::Mean { skip_tokens: from } => format!("mean from {from}"),
            Self::ClassAndMean { skip_tokens: from } => format!("class and mean from {from}"),
        }
    }
}
