//! Several processes of the command line. Those under torchrun are in `tests/reference`.

use std::process::{Child, Stdio};

use serde_json::Value;

use crate::command::*;
use crate::fixtures::*;

#[test]
fn three_ranks_print_one_report_equal_to_a_single_process() {
    let folder = Folder::photos(3, 5);
    save_model(&folder);
    folder.write("c2/01.jpg", "");
    let alone = merged_as_alone(&folder, ". --skip-errors");
    assert_eq!((&alone["samples"], &alone["skipped"], &alone["top5"]), (&14.into(), &1.into(), &1.0.into()));

    folder.write("t.csv", "path,a,b,c\nc0/00.jpg,1,0,1\nc0/01.jpg,0,1,1\nc1/00.jpg,0,0,0\nc1/01.jpg,1,1,0");
    assert!(merged_as_alone(&folder, "t.csv --targets multi-label")["map"].is_f64());
    assert!(merged_as_alone(&folder, "t.csv --targets values")["rmse"].is_f64());
}

/// The report, once three ranks have given the same one and the same predictions.
fn merged_as_alone(folder: &Folder, data: &str) -> Value {
    let eval = |name| format!("eval images {data} --model m.pt --batch-size 2 --predictions {name}");
    let alone = json(folder, "", &eval("alone.csv"));
    let port = free_port();
    let rank = |rank| {
        let variables = format!(
            "export SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=3 MASTER_ADDR=127.0.0.1 MASTER_PORT={port}"
        );
        run(folder, &variables, &eval("merged.csv --json"))
    };
    let printed = std::thread::scope(|scope| {
        [0, 1, 2].map(|number| scope.spawn(move || rank(number))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(serde_json::from_str::<Value>(&printed.concat()).unwrap(), alone);
    assert_eq!(
        std::fs::read(folder.path("merged.csv")).unwrap(),
        std::fs::read(folder.path("alone.csv")).unwrap()
    );
    alone
}

const EVAL: &str = "eval images . --model m.pt --json";

fn scored_folder() -> Folder {
    let folder = Folder::photos(3, 4);
    save_model(&folder);
    folder
}

fn start(folder: &Folder, rank: usize, world: usize, port: u16, arguments: &str) -> Child {
    let variables = format!("export RANK={rank} WORLD_SIZE={world} MASTER_ADDR=127.0.0.1 MASTER_PORT={port}");
    command(folder, &variables, arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The error of a rank that says its place, then fails with one line and prints no report.
#[track_caller]
fn failure(rank: Child) -> String {
    let output = rank.wait_with_output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    let lines: Vec<_> = message.lines().collect();
    assert!(output.status.code() == Some(1) && output.stdout.is_empty() && lines.len() == 2, "{message}");
    assert!(lines[0].starts_with("this is rank"), "{message}");
    lines[1].to_owned()
}

#[test]
fn ranks_with_other_data_or_settings_are_not_merged() {
    let folder = scored_folder();
    folder.write("some.txt", "c0/00.jpg 0\nc1/00.jpg 1\nc2/00.jpg 2\n");
    let cases = [
        (EVAL.replace(" . ", " some.txt "), "other data (3 images"),
        (format!("{EVAL} --resize 240"), "other geometry (center_crop 240"),
        (format!("{EVAL} --mean 0.5"), "other format"),
    ];
    for (other, cause) in cases {
        let port = free_port();
        for rank in [start(&folder, 0, 2, port, EVAL), start(&folder, 1, 2, port, &other)] {
            let error = failure(rank);
            assert!(error.contains("not merged: rank 1 has") && error.contains(cause), "{error}");
        }
    }
}

#[test]
fn ranks_that_shuffle_by_other_seeds_are_not_merged() {
    let folder = scored_folder();
    let port = free_port();
    for rank in [0, 1].map(|rank| start(&folder, rank, 2, port, &format!("{EVAL} --train --seed {rank}"))) {
        let output = rank.wait_with_output().unwrap();
        assert!(!output.status.success());
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("rank 1 has other seed (1) than rank 0 (0)")
        );
    }
}

#[test]
fn a_rank_0_that_never_starts_is_named_with_the_time_waited() {
    let port = free_port();
    let error = failure(start(&scored_folder(), 1, 2, port, &format!("{EVAL} --rank-timeout 1")));
    assert!(
        error.contains(&format!("rank 0 has not opened its store at 127.0.0.1:{port} within 1s")),
        "{error}"
    );
}

#[test]
fn the_death_of_rank_0_is_one_line_on_the_others() {
    let folder = scored_folder();
    let port = free_port();
    // Rank 2 never comes, so the others stay in the merge.
    let mut leader = start(&folder, 0, 3, port, EVAL);
    let other = start(&folder, 1, 3, port, EVAL);
    let has_connected = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", other.id())).unwrap().flatten();
        threads
            .flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")))
            .any(|name| name.contains("beat"))
    };
    while !has_connected() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    leader.kill().unwrap();
    leader.wait().unwrap();
    let error = failure(other);
    assert!(error.contains("rank 0 has died or cannot be reached"), "{error}");
}

#[cfg(feature = "slides")]
#[test]
fn a_process_in_a_shell_of_srun_says_that_it_takes_a_share_and_how_to_take_all() {
    let folder = scored_folder();
    for slide in 0..4 {
        folder.write(&format!("slides/{slide}.svs"), pyramid::Pyramid::default().bytes());
    }
    let step = "export SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=0";
    let extract = "extract slides slides --min-tissue 0 --model m.pt --out features";
    let share = command(&folder, step, extract).output().unwrap();
    let said = String::from_utf8(share.stderr).unwrap();
    for words in ["rank 0 of 4", "SLURM_PROCID and SLURM_STEP_NUM_TASKS", "give --shard 0/1"] {
        assert!(said.contains(words) && said.lines().count() == 1, "{said}");
    }
    assert!(String::from_utf8(share.stdout).unwrap().contains("1 files written"));

    let all = command(&folder, step, &format!("{extract} --shard 0/1")).output().unwrap();
    assert!(all.stderr.is_empty());
    assert!(String::from_utf8(all.stdout).unwrap().contains("3 files written, 1 already finished"));
}
