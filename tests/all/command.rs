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

pub fn run(folder: &Folder, shell: &str, arguments: &str) -> String {
    let Output { status, stdout, stderr } = command(folder, shell, arguments).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Whether it succeeded, and what it wrote to standard error.
pub fn attempt(folder: &Folder, shell: &str, arguments: &str) -> (bool, String) {
    let output = command(folder, shell, arguments).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{arguments}: {output:?}");
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

pub fn json(folder: &Folder, shell: &str, arguments: &str) -> Value {
    serde_json::from_str(&run(folder, shell, &format!("{arguments} --json"))).unwrap()
}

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
