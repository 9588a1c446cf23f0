//! The `tch-feed` command: argument parsing and printing over the library.

mod actions;
mod arguments;
mod doctor;
mod dump;
mod readers;
#[cfg(feature = "slides")]
mod slides;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("tch_feed")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let prefix = if record.level() <= log::Level::Warn { "warning: " } else { "" };
            // With standard error closed there is nobody to tell.
            let _ = writeln!(io::stderr(), "{prefix}{}", record.args());
        }
    }

    fn flush(&self) {}
}

/// Prints a result. Unlike `println!`, it does not panic on a closed pipe.
fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn main() -> ExitCode {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
    match actions::run(arguments::Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
