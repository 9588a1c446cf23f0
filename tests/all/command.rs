//! Runs the command line for the tests.

use std::collections::HashMap;
use std::process::{Command, Output};

use serde_json::Value;
use tch_feed::tch::{CModule, Kind, Tensor, kind};

use crate::fixtures::Folder;

/// The command on the CPU. `shell` runs first, for limits and variables.
pub fn command(folder: &Folder, shell: &str, arguments: &str) -> Command {
    command_as_given(folder, shell, &format!("{arguments} --device cpu"))
}

pub fn command_as_given(folder: &Folder, shell: &str, arguments: &str) -> Command {
    let program = std::env::var("TCH_FEED").unwrap_or(env!("CARGO_BIN_EXE_tch-feed").into());
    let mut command = Command::new("bash");
    command.args(["-c", &format!("{shell}\nexec \"$0\" {arguments}"), &program]).current_dir(folder.root());
    command.env("XDG_CACHE_HOME", folder.path(".cache"));
    command
}

/// The lines of standard error, but for those that the arguments themselves ask for and those that hold one of
/// the `expected` phrases. Each of these must be there.
#[track_caller]
pub fn other_lines(stderr: &[u8], arguments: &str, expected: &[&str]) -> Vec<String> {
    /// A word among the arguments, and how the lines that it asks for begin.
    const ASKED_FOR: [(&str, &str); 7] = [
        ("--skip-errors", "warning: skipped "),
        ("--shard", "this is rank "),
        ("RANK=", "this is rank "),
        ("SLURM_PROCID=", "this is rank "),
        (" slides ", "classes: "),
        ("t.csv --targets", "t.csv: the labels are in the columns "),
        ("--annotation-masks", "ids of the masks: "),
    ];
    let told = String::from_utf8(stderr.into()).unwrap();
    assert!(
        expected.iter().all(|phrase| told.contains(phrase)),
        "{arguments}: {told:?} lacks one of {expected:?}"
    );
    let is_expected = |line: &&str| {
        ASKED_FOR.iter().any(|(word, start)| arguments.contains(word) && line.starts_with(start))
            || expected.iter().any(|phrase| line.contains(phrase))
    };
    told.lines().filter(|line| !is_expected(line)).map(Into::into).collect()
}

/// The standard output of a run that succeeds, and says nothing unexpected on standard error.
#[track_caller]
pub fn run(folder: &Folder, shell: &str, arguments: &str) -> String {
    run_telling(folder, shell, arguments, &[])
}

/// As [`run`], where lines with these phrases are expected.
#[track_caller]
pub fn run_telling(folder: &Folder, shell: &str, arguments: &str, expected: &[&str]) -> String {
    let Output { status, stdout, stderr } = command(folder, shell, arguments).output().unwrap();
    let others = other_lines(&stderr, &format!("{shell} {arguments}"), expected);
    assert!(status.success() && others.is_empty(), "{arguments}: {status}, {others:#?}");
    String::from_utf8(stdout).unwrap()
}

/// Whether it succeeded, and what it wrote to standard error. That may be one error or one warning, which the
/// caller looks at, and nothing else that is unexpected.
#[track_caller]
pub fn attempt(folder: &Folder, shell: &str, arguments: &str) -> (bool, String) {
    attempt_telling(folder, shell, arguments, &[])
}

/// As [`attempt`], where lines with these phrases are expected too.
#[track_caller]
pub fn attempt_telling(folder: &Folder, shell: &str, arguments: &str, expected: &[&str]) -> (bool, String) {
    let output = command(folder, shell, arguments).output().unwrap();
    let others = other_lines(&output.stderr, &format!("{shell} {arguments}"), expected);
    let is_one_message = match (output.status.code(), &others[..]) {
        (Some(0), []) => true,
        (Some(0), [line]) => line.starts_with("warning: "),
        (Some(1), [line]) => line.starts_with("error: "),
        _ => false,
    };
    assert!(is_one_message, "{arguments}: {}, {others:#?}", output.status);
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

/// Asserts that it fails with one error that holds all the words, and gives that.
#[track_caller]
pub fn fails(folder: &Folder, arguments: &str, words: &[&str]) -> String {
    let (has_run, told) = attempt(folder, "", arguments);
    assert!(
        !has_run && words.iter().all(|word| told.contains(word)),
        "{arguments}: {told:?} lacks one of {words:?}"
    );
    told
}

#[track_caller]
pub fn json(folder: &Folder, shell: &str, arguments: &str) -> Value {
    serde_json::from_str(&run(folder, shell, &format!("{arguments} --json"))).unwrap()
}

#[track_caller]
pub fn dump(folder: &Folder, arguments: &str) -> HashMap<String, Tensor> {
    run(folder, "", &format!("dump {arguments} --out d.npz"));
    saved(folder)
}

pub fn saved(folder: &Folder) -> HashMap<String, Tensor> {
    Tensor::read_npz(folder.path("d.npz")).unwrap().into_iter().collect()
}

/// A model that scores three classes by the mean of each channel.
pub fn save_model(folder: &Folder) {
    save_traced(folder, &[1, 3, 4, 4], |images| images.mean_dim(&[2, 3][..], false, Kind::Float));
}

/// Saves `m.pt`, traced on an input of this shape.
pub fn save_traced(folder: &Folder, shape: &[i64], forward: impl Fn(&Tensor) -> Tensor) {
    let input = Tensor::zeros(shape, kind::FLOAT_CPU);
    let module =
        CModule::create_by_tracing("Traced", "forward", &[input], &mut |inputs| vec![forward(&inputs[0])]);
    module.unwrap().save(folder.path("m.pt")).unwrap();
}
