//! The one error type.

use std::any::Any;
use std::fmt::{self, Debug, Display, Write};
use std::io;
use std::path::{Path, PathBuf};

use crate::cure::{Cure, Message};
use crate::printable::{path_without_secrets, printable};

/// The result of a call into this crate.
///
/// See the [example of `Error`](crate::Error).
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, on which file or sample, and what to do about it.
///
/// Its text is one complete line that includes the underlying cause.
///
/// ```
/// use tch_feed::ErrorKind;
/// use tch_feed::images::ImageSet;
///
/// let error = ImageSet::folder("no/such/folder").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Io);
/// assert_eq!(error.path(), Some("no/such/folder".as_ref()));
/// ```
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    cause: anyhow::Error,
    path: Option<PathBuf>,
    line: Option<u64>,
    sample: Option<u64>,
    /// The cures that the cause names.
    cures: Vec<Cure>,
    hint: Option<Message>,
    /// Whether the machine or the network is at fault, so that another try may go well.
    is_trouble: bool,
}

/// The broad class of an [`Error`].
///
/// See the [example of `Error`](crate::Error).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is invalid, or impossible with this data.
    Settings,
    /// A file could not be read or written.
    Io,
    /// A file or sample is corrupt, ambiguous or past a limit.
    Data,
    /// The device is unusable, or libtorch refused an operation.
    Device,
    /// The model could not be loaded or run, or its output has the wrong shape.
    Model,
    /// Your closure, generator or data set returned an error.
    Callback,
    /// A worker panicked. A panic is never skipped.
    Panic,
    /// Another rank died or could not be reached.
    Distributed,
}

impl Error {
    /// The broad class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file or folder at fault, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The line of [`path`](Self::path) at fault, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The id of the sample at fault. For the provider it counts from 0 within the file.
    pub fn sample(&self) -> Option<u64> {
        self.0.sample
    }

    /// The settings that the message advises, in its order. Several may be alternatives, and the message says
    /// when each is right. There are none if only the data or the machine can be mended.
    pub fn cures(&self) -> impl Iterator<Item = &Cure> {
        self.0.cures.iter().chain(self.0.hint.iter().flat_map(|hint| &hint.cures))
    }

    /// The underlying cause if it has type `E`: a [`std::io::Error`], say, or your own error.
    pub fn downcast_ref<E: Display + Debug + Send + Sync + 'static>(&self) -> Option<&E> {
        self.0.cause.downcast_ref()
    }

    fn caused(kind: ErrorKind, cause: anyhow::Error) -> Self {
        let is_trouble = cause.chain().any(is_trouble);
        Self(Box::new(Details {
            kind,
            cause,
            path: None,
            line: None,
            sample: None,
            cures: Vec::new(),
            hint: None,
            is_trouble,
        }))
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Message>) -> Self {
        let message = message.into();
        let mut error = Self::caused(kind, anyhow::Error::msg(message.text));
        error.0.cures = message.cures;
        error
    }

    pub(crate) fn settings(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    pub(crate) fn data(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn model(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Model, message)
    }

    /// A failure of the machine that has no error number.
    pub(crate) fn trouble(message: impl Into<Message>) -> Self {
        let mut error = Self::new(ErrorKind::Io, message);
        error.0.is_trouble = true;
        error
    }

    /// The work was given up because its run was stopped. Nobody is left to be told.
    #[cfg(feature = "object-store")]
    pub(crate) fn cancelled() -> Self {
        Self::caused(ErrorKind::Io, io::Error::from(io::ErrorKind::Interrupted).into())
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::Interrupted)
    }

    /// A failure to read, for a caller that adds the path. One of our own that passed through a reader stays as it is.
    pub(crate) fn reading(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::caused(ErrorKind::Data, error.into()))
    }

    pub(crate) fn io(path: &Path, error: io::Error) -> Self {
        Self::caused(ErrorKind::Io, error.into()).at(path)
    }

    /// One of our own errors that passed through a user's `?` keeps its kind and place.
    pub(crate) fn callback(error: anyhow::Error) -> Self {
        let bare = error.chain().count() == 1 && error.is::<Self>();
        let own = if bare { error.downcast() } else { Err(error) };
        own.unwrap_or_else(|error| Self::caused(ErrorKind::Callback, error))
    }

    pub(crate) fn at(mut self, path: &Path) -> Self {
        self.0.path.get_or_insert_with(|| path.into());
        self
    }

    /// Blames `path` in place of the file and line that it names.
    pub(crate) fn moved_to(mut self, path: &Path) -> Self {
        self.0.path = Some(path.into());
        self.0.line = None;
        self
    }

    pub(crate) fn on_line(mut self, line: u64) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    pub(crate) fn of_sample(mut self, sample: usize) -> Self {
        self.0.sample.get_or_insert(sample as u64);
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<Message>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub(crate) fn has_hint(&self) -> bool {
        self.0.hint.is_some()
    }

    /// Puts `context` before the cause.
    pub(crate) fn context(mut self, context: impl Display) -> Self {
        self.0.cause = self.0.cause.context(context.to_string());
        self
    }

    /// A copy with the cause as text, for an error that is met once and reported many times.
    pub(crate) fn duplicate(&self) -> Self {
        let cause = anyhow::Error::msg(format!("{:#}", self.0.cause));
        Self(Box::new(Details {
            cause,
            path: self.0.path.clone(),
            cures: self.0.cures.clone(),
            hint: self.0.hint.clone(),
            ..*self.0
        }))
    }

    /// Whether the data is at fault, so that the skip policy may pass over it.
    pub(crate) fn is_skippable(&self) -> bool {
        !self.0.is_trouble && matches!(self.kind(), ErrorKind::Io | ErrorKind::Data | ErrorKind::Callback)
    }
}

/// Whether a cause says nothing about the data: descriptors, memory, the disk or the network failed.
fn is_trouble(cause: &(dyn std::error::Error + 'static)) -> bool {
    use io::ErrorKind::*;
    const NUMBERS: [i32; 5] = [libc::EMFILE, libc::ENFILE, libc::EIO, libc::ENOBUFS, libc::EHOSTDOWN];
    if let Some(own) = cause.downcast_ref::<Error>() {
        return own.0.is_trouble;
    }
    let Some(error) = cause.downcast_ref::<io::Error>() else { return false };
    let lacks_room = matches!(error.kind(), OutOfMemory | StorageFull | QuotaExceeded);
    let gave_up =
        matches!(error.kind(), TimedOut | Interrupted | WouldBlock | ResourceBusy | StaleNetworkFileHandle);
    let is_cut_off = matches!(
        error.kind(),
        ConnectionRefused
            | ConnectionReset
            | ConnectionAborted
            | NotConnected
            | BrokenPipe
            | NetworkDown
            | NetworkUnreachable
            | HostUnreachable
    );
    lacks_room
        || gave_up
        || is_cut_off
        || error.raw_os_error().is_some_and(|number| NUMBERS.contains(&number))
}

/// Runs `work`, and turns a panic in it into an error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(
        |payload: Box<dyn Any + Send>| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(Error::new(ErrorKind::Panic, format!("panicked: {text}")))
        },
    )
}

/// Runs a decoder. Its panic comes of what is in the file, so it is that file's error and may be skipped.
pub(crate) fn blaming_the_data<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(decode).map_err(|error| match error.kind() {
        ErrorKind::Panic => Error::data(format!("the data cannot be decoded: its decoder {error}")),
        _ => error,
    })
}

/// Returns a [`ErrorKind::Settings`] error unless the condition holds. It takes what `format!` does, or a message.
macro_rules! require {
    ($condition:expr, $text:literal $($arguments:tt)*) => {
        $crate::error::require!($condition, format!($text $($arguments)*))
    };
    ($condition:expr, $message:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::settings($message));
        }
    };
}

/// Returns a [`ErrorKind::Data`] error. It takes what `format!` does, or a message.
macro_rules! bad_data {
    ($text:literal $($arguments:tt)*) => {
        $crate::error::bad_data!(format!($text $($arguments)*))
    };
    ($message:expr) => {
        return Err($crate::Error::data($message))
    };
}

pub(crate) use {bad_data, require};

/// The one line of a libtorch error that gives the cause, without its C++ or TorchScript trace.
pub(crate) fn torch_message(error: &impl Display) -> String {
    let text = error.to_string();
    let text = text.trim_start_matches("Internal torch error: ");
    let raised = text.lines().rev().find(|line| {
        line.split_once(": ").is_some_and(|(name, _)| name.ends_with("Error") && !name.contains(' '))
    });
    let line = raised.or_else(|| text.lines().find(|line| !line.trim().is_empty())).unwrap_or(text);
    line.trim_start_matches("RuntimeError: ").trim().to_owned()
}

impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        Self::new(ErrorKind::Device, torch_message(&error))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        if let Some(path) = self.path() {
            write!(text, "{}: ", path_without_secrets(path).display())?;
        }
        if let Some(line) = self.line() {
            write!(text, "line {line}: ")?;
        }
        write!(text, "{:#}", self.0.cause)?;
        if let Some(sample) = self.sample() {
            write!(text, " (sample {sample})")?;
        }
        if let Some(hint) = &self.0.hint {
            write!(text, "; {}", hint.text)?;
        }
        f.write_str(&printable(&text))
    }
}

// `main` and `unwrap` print this form, so it reads as the message does.
impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
