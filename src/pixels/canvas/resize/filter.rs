//! The resampling filters and their names.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// How pixels are resampled. It parses from and prints as its name in lower case.
///
/// See the [example of the module](crate::pixels).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// Pillow's `BILINEAR`, which is antialiased. Most published models were trained with it.
    #[default]
    Bilinear,
    /// Pillow's `BICUBIC`.
    Bicubic,
    /// Pillow's `LANCZOS`.
    Lanczos,
    /// Pillow's `NEAREST`. It aliases.
    Nearest,
    /// TensorFlow 1's nearest neighbour (`tf-nearest`), which made the miniImageNet data. It aliases.
    TfNearest,
}

pub(super) const NAMES: [(Filter, &str); 5] = [
    (Filter::Bilinear, "bilinear"),
    (Filter::Bicubic, "bicubic"),
    (Filter::Lanczos, "lanczos"),
    (Filter::Nearest, "nearest"),
    (Filter::TfNearest, "tf-nearest"),
];

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text)).map(|entry| entry.0);
        found.ok_or_else(|| {
            Error::settings(format!("the filter {text:?} is not one of {}", NAMES.map(|n| n.1).join(", ")))
        })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize].1)
    }
}

impl Filter {
    /// How far from its centre the filter reaches, before it is widened for antialiasing.
    pub(super) fn support(self) -> f64 {
        match self {
            Self::Bilinear | Self::Nearest | Self::TfNearest => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }
}
