//! The saved position, and the fingerprint that ties it to its data and settings.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bad_data, require};
use crate::random::mix;
use crate::storage;

const VERSION: u64 = 1;
const LARGEST_FILE: u64 = 128 << 20;
/// Entries whose lack says nothing, because earlier releases saved none under the setting that they now stand for.
const ADDED_LATER: [&str; 2] = ["cost", "exif_orientation"];
/// What earlier releases saved for a setting that is now the default, and so has no entry.
const NOW_DEFAULT: [(&str, &str); 1] = [("exif_orientation", "on")];

/// An epoch, and how many of its global positions are behind us.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub epoch: u64,
    pub delivered: u64,
    /// A stream's own note of a place a little before this, which spares it the replay from the epoch's start.
    pub bookmark: Option<Arc<str>>,
}

impl Cursor {
    pub(crate) fn start(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    pub(crate) fn next_epoch(&self) -> Self {
        Self::start(self.epoch.wrapping_add(1))
    }
}

/// A hash that is the same in every release, which the standard library's is not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Digest(u64);

impl Digest {
    pub(crate) fn of(numbers: impl IntoIterator<Item = u64>) -> Self {
        numbers.into_iter().fold(Self::default(), Self::number)
    }

    pub(crate) fn number(self, number: u64) -> Self {
        Self(mix(self.0 ^ number))
    }

    pub(crate) fn bytes(self, bytes: &[u8]) -> Self {
        let word = |chunk: &[u8]| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        bytes.chunks(8).map(word).fold(self.number(bytes.len() as u64), Self::number)
    }

    pub(crate) fn value(self) -> u64 {
        self.0
    }

    /// Takes in a file's name but not its folder, so that data may move.
    pub(crate) fn file_name(self, path: &Path) -> Self {
        self.bytes(path.file_name().unwrap_or_default().as_encoded_bytes())
    }
}

impl Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Everything that decides the batches, by name, so that a refusal can say what differs.
///
/// Users store these texts. Never reword one, and leave a new setting out at its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Fingerprint {
    entries: BTreeMap<String, String>,
    /// For an entry that holds the size of images, its text with [`ANY_SIZE`] in place of each size.
    #[serde(skip)]
    patterns: BTreeMap<String, String>,
    /// For an entry whose default has been corrected, how to resume a position that was saved before that.
    #[serde(skip)]
    advice: BTreeMap<String, &'static str>,
}

pub(crate) const ANY_SIZE: &str = "#";

impl Fingerprint {
    pub(crate) fn set(&mut self, name: &str, value: impl Display) {
        self.entries.insert(name.into(), value.to_string());
    }

    pub(crate) fn set_sized(&mut self, name: &str, value: impl Display, pattern: String) {
        self.set(name, value);
        self.patterns.insert(name.into(), pattern);
    }

    pub(crate) fn advise(&mut self, name: &str, cure: &'static str) {
        self.advice.insert(name.into(), cure);
    }

    /// This one, with `other`'s entries wherever they differ only in sizes.
    fn with_sizes_of(&self, other: &Self) -> Self {
        let mut resized = self.clone();
        for (name, pattern) in &self.patterns {
            let Some(theirs) = other.entries.get(name) else { continue };
            let [wanted, words] = [pattern, theirs].map(|text| text.split(' ').collect::<Vec<_>>());
            if wanted.len() == words.len()
                && wanted.iter().zip(words).all(|(&wanted, word)| wanted == word || wanted == ANY_SIZE)
            {
                resized.set(name, theirs);
            }
        }
        resized
    }

    /// The first entry that differs, with its value in each. The reader comes before its settings.
    pub(crate) fn difference<'a>(&'a self, other: &'a Self) -> Option<(&'a str, [&'a str; 2])> {
        let names = self.entries.keys().chain(other.entries.keys()).map(String::as_str);
        ["reader"].into_iter().chain(names).find_map(|name| {
            let values = [self, other].map(|each| each.entries.get(name).map_or("none", String::as_str));
            (values[0] != values[1]).then_some((name, values))
        })
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.entries.remove(name);
    }

    #[cfg(feature = "slides")]
    pub(crate) fn digest(&self) -> Digest {
        self.entries.iter().fold(Digest::default(), |digest, (name, value)| {
            digest.bytes(name.as_bytes()).bytes(value.as_bytes())
        })
    }
}

/// How far a loader has come, to be saved beside a checkpoint.
///
/// It counts the batches you received, not those prefetched. All training ranks have the same
/// position after the same step, so one of them can save it for all.
///
/// ```no_run
/// # let loader: tch_feed::Loader<tch_feed::images::ImageBatch> = todo!();
/// use tch_feed::Position;
///
/// loader.position().save("position.json")?;
/// // In the next run:
/// let first_epoch = loader.resume(&Position::load("position.json")?)?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position(Saved);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Saved {
    version: u64,
    seed: u64,
    epoch: u64,
    delivered: u64,
    fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bookmark: Option<String>,
}

impl Position {
    pub(crate) fn new(
        seed: u64,
        Cursor { epoch, delivered, bookmark }: Cursor,
        fingerprint: Fingerprint,
    ) -> Self {
        let bookmark = bookmark.as_deref().map(String::from);
        let fingerprint = Fingerprint { entries: fingerprint.entries, ..Fingerprint::default() };
        Self(Saved { version: VERSION, seed, epoch, delivered, fingerprint, bookmark })
    }

    /// The epoch that the next batch belongs to.
    pub fn epoch(&self) -> u64 {
        self.0.epoch
    }

    /// The samples of that epoch delivered so far, over all ranks. The provider counts batches.
    pub fn delivered(&self) -> u64 {
        self.0.delivered
    }

    /// The position as JSON, to keep inside a checkpoint of your own.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.0).expect("numbers and strings serialise")
    }

    /// Reads what [`to_json`](Self::to_json) wrote, in this or any earlier release.
    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u64,
        }
        let invalid = |e| Error::data(format!("this is not a saved position: {e}"));
        let Head { version } = serde_json::from_str(text).map_err(invalid)?;
        if version != VERSION {
            bad_data!("the position has format version {version}, but this release reads version {VERSION}");
        }
        serde_json::from_str(text).map(Self).map_err(invalid)
    }

    /// Writes the position as JSON, atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        storage::write(path.as_ref(), |out| writeln!(out, "{}", self.to_json()))
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(&storage::read_text(path, LARGEST_FILE)?).map_err(|e| e.at(path))
    }

    /// Where to go on, if this position belongs to a loader with that seed and fingerprint.
    pub(crate) fn cursor(&self, seed: u64, own: &Fingerprint) -> Result<Cursor> {
        require!(
            seed == self.0.seed,
            "the position was saved with seed {}, but this loader has seed {seed}",
            self.0.seed
        );
        let mut saved = self.0.fingerprint.clone();
        for (name, value) in ADDED_LATER.iter().filter_map(|&name| own.entries.get_key_value(name)) {
            saved.entries.entry(name.clone()).or_insert_with(|| value.clone());
        }
        saved.entries.retain(|name, value| !NOW_DEFAULT.contains(&(name, value)));
        let resized = own.with_sizes_of(&saved);
        let is_between_epochs = self.0.delivered == 0;
        if let Some((name, [then, now])) = saved.difference(if is_between_epochs { &resized } else { own }) {
            let error = Error::settings(format!(
                "the position was saved with other {name} ({then}) than this loader has ({now})"
            ));
            let only_sizes_differ = saved.difference(&resized).is_none();
            return Err(match own.advice.get(name) {
                _ if only_sizes_differ => error.hint("the size may change only at an epoch's end"),
                Some(cure) => error.hint(cure),
                None => error,
            });
        }
        let bookmark = self.0.bookmark.as_deref().map(Arc::from);
        Ok(Cursor { epoch: self.0.epoch, delivered: self.0.delivered, bookmark })
    }
}
