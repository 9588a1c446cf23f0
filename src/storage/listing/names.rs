//! Many paths in little memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Paths end to end in one allocation, because millions of `PathBuf`s would cost several times more.
#[derive(Default)]
pub(crate) struct Names {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Names {
    pub(crate) fn push(&mut self, name: impl AsRef<OsStr>) {
        self.text.extend(name.as_ref().as_bytes());
        self.ends.push(self.text.len());
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn get(&self, index: usize) -> &Path {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Path::new(OsStr::from_bytes(&self.text[start..self.ends[index]]))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Path> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
    }
}
