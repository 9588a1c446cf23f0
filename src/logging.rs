//! What the user has to hear of, though it is no error.

use std::io::{self, Write};

use log::{Level, LevelFilter};

use crate::cure::Message;
use crate::printable::printable;

/// Tells of something that may not be what the user meant.
macro_rules! warning {
    ($text:literal $($arguments:tt)*) => {
        $crate::logging::tell(log::Level::Warn, format!($text $($arguments)*))
    };
    ($message:expr) => {
        $crate::logging::tell(log::Level::Warn, $message)
    };
}

/// Tells of a choice that was made for the user.
macro_rules! notice {
    ($text:literal $($arguments:tt)*) => {
        $crate::logging::tell(log::Level::Info, format!($text $($arguments)*))
    };
    ($message:expr) => {
        $crate::logging::tell(log::Level::Info, $message)
    };
}

pub(crate) use {notice, warning};

/// Most training programs set no logger, and they must not miss a skipped sample.
pub(crate) fn tell(level: Level, message: impl Into<Message>) {
    let message = printable(&message.into().text);
    if log::max_level() != LevelFilter::Off {
        return log::log!(target: "tch_feed", level, "{message}");
    }
    let prefix = if level == Level::Warn { "warning: " } else { "" };
    // In one write, so that ranks do not mix their lines. With standard error closed there is nobody to tell.
    let _ = io::stderr().write_all(format!("tch-feed: {prefix}{message}\n").as_bytes());
}
