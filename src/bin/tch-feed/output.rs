//! Results on standard output, and everything else on standard error.

use std::io::{self, Write};

/// Prints a result. Unlike `println!`, it does not panic on a closed pipe.
pub fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Prints a message in one write, so that ranks do not mix their lines.
pub fn tell(message: &str) {
    let line = tch_feed::printable(message) + "\n";
    // With standard error closed there is nobody to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Ends the process with clap's help or complaint. A complaint may repeat an argument that holds a secret.
pub fn exit_with_usage(error: clap::Error) -> ! {
    let text = error.to_string();
    let lines: Vec<String> = text.lines().map(tch_feed::printable).collect();
    if !error.use_stderr() || text.lines().eq(&lines) {
        error.exit();
    }
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
    std::process::exit(error.exit_code())
}

/// The library's threads turn a panic into an error, which is printed in its turn.
pub fn keep_caught_panics_quiet() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !std::thread::current().name().is_some_and(|name| name.starts_with("tch-feed-")) {
            usual(panic);
        }
    }));
}

pub fn start_log() {
    if log::set_logger(&Log).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

struct Log;

impl log::Log for Log {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("tch_feed")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let prefix = if record.level() <= log::Level::Warn { "warning: " } else { "" };
            tell(&format!("{prefix}{}", record.args()));
        }
    }

    fn flush(&self) {}
}
