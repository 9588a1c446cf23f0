//! The command line on each CUDA device.

use crate::command::*;
use crate::fixtures::cuda::*;
use crate::fixtures::*;

fn on_gpu(folder: &Folder, gpu: usize, arguments: &str) -> Watched {
    watched(folder, "", &format!("{arguments} --device cuda:{gpu}"), &[])
}

/// `expected` is what it may say on standard error.
fn watched(folder: &Folder, shell: &str, arguments: &str, expected: &[&str]) -> Watched {
    let run = Watched::run(&mut command_as_given(folder, shell, arguments));
    assert_eq!(other_lines(&run.output.stderr, &format!("{shell} {arguments}"), expected), [""; 0]);
    run
}

fn waits(run: &Watched) -> u64 {
    run.counts().get("host syncs").copied().unwrap_or(0)
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_eval_and_dump_equal_the_cpus() {
    let folder = Folder::photos(3, 10);
    save_model(&folder);
    folder.write("c1/03.jpg", "broken");
    let reader = "images . --stretch --size 16 --batch-size 1 --skip-errors";
    let expected = json(&folder, "", &format!("eval {reader} --model m.pt"));
    let expected_images = dump(&folder, reader).remove("images").unwrap();
    for gpu in gpus() {
        let run = on_gpu(&folder, gpu, &format!("eval {reader} --model m.pt --json"));
        let found: serde_json::Value = serde_json::from_str(&run.assert_clean(&[gpu])).unwrap();
        assert!(found["top1"] == expected["top1"] && found["samples"] == 29 && found["skipped"] == 1);
        assert!((found["loss"].as_f64().unwrap() - expected["loss"].as_f64().unwrap()).abs() < 1e-5);
        assert!(waits(&run) <= 6, "{}", run.report);
        assert!(run.counts().get("kernels") < Some(&(20 * 29)), "{}", run.report);

        on_gpu(&folder, gpu, &format!("dump {reader} --out gpu.npz")).assert_clean(&[gpu]);
        let dumped = tch_feed::tch::Tensor::read_npz(folder.path("gpu.npz")).unwrap();
        assert!(gap(&dumped[0].1, &expected_images) <= 1e-6);
    }
}

#[cfg(feature = "slides")]
#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_extract_equals_the_cpus_with_no_wait_for_each_batch() {
    let folder = Folder::new();
    save_model(&folder);
    folder.write("slides/a.svs", pyramid::Pyramid::default().bytes());
    folder.write("slides/b.svs", pyramid::Pyramid { corrupt: vec![9], ..Default::default() }.bytes());
    let extract =
        "extract slides slides --size 64 --min-tissue 0 --batch-size 2 --skip-errors --model m.pt --out";
    let read = |out: &str, slide: &str| {
        let file = rust_hdf5::H5File::open(folder.path(&format!("{out}/{slide}.h5"))).unwrap();
        let features = file.dataset("features").unwrap().read_raw::<f32>().unwrap();
        (
            tch_feed::tch::Tensor::from_slice(&features),
            file.dataset("coords").unwrap().read_raw::<i64>().unwrap(),
        )
    };
    run(&folder, "", &format!("{extract} cpu"));
    for gpu in gpus() {
        let out = format!("gpu{gpu}");
        let run = on_gpu(&folder, gpu, &format!("{extract} {out}"));
        assert!(run.assert_clean(&[gpu]).contains("2 files written, 0 already finished, 1 patches skipped"));
        assert!(waits(&run) <= 6, "{}", run.report);
        for slide in ["a", "b"] {
            let (features, coords) = read(&out, slide);
            let (expected_features, expected_coords) = read("cpu", slide);
            assert!(coords == expected_coords && gap(&features, &expected_features) <= 1e-5);
        }
    }
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_doctor_checks_every_device_or_the_one_named() {
    let folder = Folder::new();
    let all: Vec<_> = gpus().collect();
    let printed = watched(&folder, "", "doctor --test", &[]).assert_clean(&all);
    for gpu in gpus() {
        assert!(printed.contains(&format!("cuda:{gpu}    omniglot    ok")), "{printed}");
        assert!(printed.contains(&format!("cuda:{gpu}    upload")), "{printed}");
    }
    let last = gpus().end - 1;
    on_gpu(&folder, last, "doctor --test").assert_clean(&[last]);
}

#[test]
#[ignore = "needs the simulated GPU"]
fn simulated_ranks_take_the_device_named_or_else_their_own() {
    assert!(is_simulated());
    let folder = Folder::photos(1, 4);
    for (flag, gpu) in [("--device cuda:0", 0), ("--device cuda", 1), ("", 1)] {
        let variables = "export RANK=1 WORLD_SIZE=2 LOCAL_RANK=1";
        let device: &[&str] = if flag.is_empty() { &["device: cuda:1"] } else { &[] };
        watched(&folder, variables, &format!("bench images . --epochs 1 {flag}"), device)
            .assert_clean(&[gpu]);
    }
}

#[test]
fn without_a_gpu_every_rank_says_why_it_is_on_the_cpu() {
    let folder = Folder::photos(1, 4);
    let variables = "export RANK=1 WORLD_SIZE=2 CUDA_VISIBLE_DEVICES= SIMULATED_CUDA_DEVICES=0";
    let outcome = |arguments| command_as_given(&folder, variables, arguments).output().unwrap();
    let bench = outcome("bench images . --epochs 1");
    assert!(bench.status.success());
    assert_eq!(other_lines(&bench.stderr, variables, &["device: cpu, because CUDA is not usable"]), [""; 0]);
    assert!(String::from_utf8_lossy(&outcome("doctor --test").stdout).contains("No GPU was tested"));
    for arguments in ["bench images . --device cuda", "doctor --test --device cuda"] {
        let refusal = outcome(arguments);
        assert_eq!(refusal.status.code(), Some(1));
        assert_eq!(other_lines(&refusal.stderr, variables, &["error: "]), [""; 0]);
    }
}
