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
    command
}

pub fn run(folder: &Folder, shell: &str, arguments: &str) -> String {
    let Output { status, stdout, stderr } = command(folder, shell, arguments).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

pub fn json(folder: &Folder, shell: &str, arguments: &str) -> Value {
    serde_json::from_str(&run(folder, shell, &format!("{arguments} --json"))).unwrap()
}

pub fn dump(folder: &Folder, arguments: &str) -> HashMap<String, Tensor> {
    run(folder, "", &format!("dump {arguments} --out d.npz"));
    Tensor::read_npz(folder.path("d.npz")).unwrap().into_iter().collect()
}

/// A model that scores three classes by the mean of each channel.
pub fn save_model(folder: &Folder) {
    let mut means = |inputs: &[Tensor]| vec![inputs[0].mean_dim(&[2, 3][..], false, Kind::Float)];
    let module = CModule::create_by_tracing(
        "Means",
        "forward",
        &[Tensor::zeros([1, 3, 4, 4], kind::FLOAT_CPU)],
        &mut means,
    );
    module.unwrap().save(folder.path("m.pt")).unwrap();
}
