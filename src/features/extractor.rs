//! The settings that every extraction has.

use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::encoder::{Encode, Encoder};
use super::pooling::Pooling;
use crate::error::{Error, Result};
use crate::storage;

/// Runs an encoder over some input without gradients, and writes its features to HDF5 as float32. A file appears
/// whole or not at all. An encoder in training mode is refused, and so are features that are NaN or infinite.
///
/// Make one through the alias for your input: [`ImageExtraction`](crate::eval::ImageExtraction),
/// `slides::Extraction` or `slides::CohortExtraction`.
///
/// See the [example of `ImageExtraction`](crate::eval::ImageExtraction).
#[derive(Clone, Debug)]
#[must_use]
pub struct Extractor<Input> {
    pub(crate) input: Input,
    /// The file or the folder that is written.
    pub(crate) out: PathBuf,
    encoder_file: Option<PathBuf>,
    encoder_name: Option<String>,
    pooling: Option<Pooling>,
    shows_progress: bool,
}

impl<Input> Extractor<Input> {
    pub(crate) fn of(input: Input, out: &Path) -> Self {
        Self {
            input,
            out: out.into(),
            encoder_file: None,
            encoder_name: None,
            pooling: None,
            shows_progress: true,
        }
    }

    /// Has each file hold the SHA-256 of the encoder's file. A folder with slides of another encoder is refused.
    pub fn encoder_file(mut self, path: impl AsRef<Path>) -> Self {
        self.encoder_file = Some(path.as_ref().into());
        self
    }

    /// As [`encoder_file`](Self::encoder_file), or beside it, with a name of yours.
    pub fn encoder_name(mut self, name: impl Into<String>) -> Self {
        self.encoder_name = Some(name.into());
        self
    }

    /// Makes one vector of an encoder's tokens. That counts as part of the encoder.
    pub fn pool(mut self, pooling: Pooling) -> Self {
        self.pooling = Some(pooling);
        self
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress(mut self, show: bool) -> Self {
        self.shows_progress = show;
        self
    }

    /// The user's closure, under these settings.
    pub(crate) fn encoder<'a>(&self, encode: Encode<'a>) -> Result<Encoder<'a>> {
        let hash = self.encoder_file.as_deref().map(sha256).transpose()?;
        let pooled = self.pooling.map(|pooling| format!("pooled as {}", pooling.describe()));
        let parts: Vec<String> = [hash, self.encoder_name.clone(), pooled].into_iter().flatten().collect();
        let name = (!parts.is_empty()).then(|| parts.join(", "));
        Ok(Encoder { encode, name, pooling: self.pooling, width: None, shows_progress: self.shows_progress })
    }
}

fn sha256(path: &Path) -> Result<String> {
    let (mut file, _) = storage::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 20];
    while let len @ 1.. = file.read(&mut buffer).map_err(|e| Error::io(path, e))? {
        hasher.update(&buffer[..len]);
    }
    Ok(hasher.finalize().iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}")))
}
