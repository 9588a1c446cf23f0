//! What each format has to provide.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::listing::tables::layout::TableSettings;
use crate::set::ImageSet;

pub(in crate::listing) trait Format: Sync {
    /// Whether a file is of this format, by its name in lower case.
    fn claims(&self, name: &str) -> bool;

    fn grouping(&self) -> Grouping {
        Grouping::Pattern
    }

    /// The set that the files hold. It is `None` if they hold folders, which it has then mounted in the storage.
    fn read(&self, found: Found, tables: &mut TableSettings) -> Result<Option<ImageSet>>;

    fn has(&self, file: &Path) -> bool {
        file.file_name().is_some_and(|name| self.claims(&name.to_string_lossy().to_lowercase()))
    }
}

/// How a user may name the files of one set.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::listing) enum Grouping {
    /// Each file is a set of its own, so a folder of them does not say which is meant.
    OneFile,
    /// By one file, or by their folder.
    #[cfg(feature = "numpy")]
    Folder,
    /// By a pattern such as `train-{000..146}.tar` too.
    Pattern,
}

/// The files of one format that a path stands for.
pub(in crate::listing) struct Found<'a> {
    pub path: &'a Path,
    /// In their order. There is at least one.
    pub files: Vec<PathBuf>,
    pub is_folder: bool,
}

/// A format that is known only so that its error can say what to do.
pub(in crate::listing) struct Refused {
    pub claims: fn(&str) -> bool,
    pub error: fn(&Found) -> Error,
}

impl Format for Refused {
    fn claims(&self, name: &str) -> bool {
        (self.claims)(name)
    }

    fn read(&self, found: Found, _: &mut TableSettings) -> Result<Option<ImageSet>> {
        Err((self.error)(&found))
    }
}
