//! The command line, as a process.

use tch_feed::images::ImageReader;
use tch_feed::tch::Kind;

use crate::command::*;
use crate::fixtures::*;

#[test]
fn every_reader_dumps_its_tensors_and_previews() {
    let photos = Folder::photos(3, 4);
    let drawings = Folder::omniglot();
    let images = dump(&photos, "images . --train --size 16 --seed 3 --batch-size 5");
    assert_eq!(images["images"], first(ImageReader::train(photos.set(), 16).loader().seed(3)).images);
    let half = dump(
        &photos,
        "images . --stretch --size 8 --dtype f16 --batches 1 --batch-size 4 --shard 1/3 --mean 0,0,0 --std 1 --channel-order BGR",
    );
    assert_eq!((half["images"].kind(), ints(&half["ids"])), (Kind::Half, vec![1, 4, 7, 10]));
    let episodes = "episodes . --ways 2 --shots 1 --queries 3 --size 8 --episodes 5";
    assert_eq!(dump(&photos, episodes)["query"].size(), [5, 2, 3, 3, 8, 8]);
    let few = ["has 30 characters, not 1623"];
    run_telling(
        &drawings,
        "",
        "dump omniglot . --steps 2 --batch-size 3 --within-alphabet --out d.npz",
        &few,
    );
    assert_eq!(saved(&drawings)["x"].size(), [26, 6, 784]);
    photos.write("rows", "1 1:1 3:2\n-1 2:5\n1 3:1\n");
    let rows = dump(&photos, "libsvm rows rows --dim 3 --batch-size 4");
    assert_eq!(
        [&rows["features.offsets"], &rows["labels"]].map(ints),
        [vec![0, 2, 3, 4, 6, 7, 8], vec![1, -1, 1, 1, -1, 1]]
    );
    for (folder, reader, size, told) in [
        (&photos, episodes, (50, 22), &[][..]),
        (&photos, "images . --train --size 8", (42, 32), &[]),
        (&drawings, "omniglot .", (190, 152), &few),
    ] {
        run_telling(folder, "", &format!("preview {reader} --out p.png"), told);
        assert_eq!(image::image_dimensions(folder.path("p.png")).unwrap(), size);
        std::fs::remove_file(folder.path("p.png")).unwrap();
    }
}

#[test]
fn a_failure_is_one_message_and_leaves_no_output() {
    let folder = Folder::photos(4, 2);
    save_model(&folder);
    folder.write("c1/01.jpg", "");
    let cases = [
        ("dump images . --out d.npz", "c1/01.jpg: the file is empty (sample 3)"),
        ("dump images . --size 0 --out d.npz", "size is 0"),
        ("dump images . --std 0 --out d.npz", "std"),
        ("dump images . --train --size 8192 --out d.npz", "limit of 4294967296"),
        ("dump images .", "--out is required"),
        ("eval images . --model c0/00.jpg", "not a TorchScript model"),
        (
            "eval images . --model m.pt --skip-errors --batch-size 2",
            "m.pt: the model scores 3 classes, but the data has 4",
        ),
    ];
    for (arguments, cause) in cases {
        let output = command(&folder, "ulimit -d 2000000", arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1)
                && output.stdout.is_empty()
                && message.lines().count() == 1
                && message.contains(cause),
            "{message}"
        );
    }
    assert!(!folder.path("d.npz").exists());
}

#[test]
fn a_bounded_pool_keeps_memory_flat_and_descriptors_few() {
    let folder = Folder::new();
    let peak = |rows: usize| {
        folder.write("rows", "1 1:1 2:2 3:3 4:4 5:5 6:6 7:7 8:8\n".repeat(rows));
        json(
            &folder,
            "",
            "bench libsvm rows --dim 8 --train --pool-size 2000 --batch-size 500 --epochs 1 --threads 2",
        )["peak_rss_bytes"]
            .as_u64()
            .unwrap()
    };
    assert!(peak(1_000_000) < peak(100_000) + (16 << 20));
    (0..5000).for_each(|file| drop(folder.write(&format!("parts/{file}"), "1 1:1\n-1 2:1\n")));
    assert_eq!(
        json(&folder, "ulimit -n 256", "bench libsvm parts/* --train --threads 64 --epochs 1")["samples"],
        10_000
    );
}

#[cfg(feature = "slides")]
#[test]
fn two_thousand_slides_stay_within_descriptors_and_budget() {
    const MIB: u64 = 1 << 20;
    // The slides' records take about 8 MiB. The threads that open them leave up to as much again in the
    // allocator's pools, by how many get started and how many cores the host has.
    const OUTSIDE_THE_BUDGET: u64 = 32 * MIB;
    let folder = Folder::new();
    let slide = folder
        .write("slide", crate::fixtures::pyramid::Pyramid { tile: (256, 256), ..Default::default() }.bytes());
    (0..2000).for_each(|i| std::fs::hard_link(&slide, folder.path(&format!("{i}.svs"))).unwrap());
    let bench = |slides: usize, flags: &str| {
        folder.write(
            "t.csv",
            (0..4000).fold("slide,x,y\n".to_owned(), |table, i| {
                table + &format!("{}.svs,{},9\n", i % slides, i % 13 * 30)
            }),
        );
        json(
            &folder,
            "ulimit -n 256",
            &format!("bench slides t.csv --train --size 32 --threads 4 --epochs 1 {flags}"),
        )
    };
    let base = bench(1, "")["peak_rss_bytes"].as_u64().unwrap();
    // The tiles' budget is large, so that a small error in counting them stands out from the rest.
    for (path, flags, budget) in [("direct", "", 256 * MIB), ("openslide", "--no-direct", 64 * MIB)] {
        let report = bench(2000, &format!("--cache-mb {} {flags}", budget / MIB));
        assert!(report["samples"] == 4000 && report["slides"][1999][path].as_u64() >= Some(2));
        let cached = report["cache_bytes"].as_u64().unwrap();
        assert!((budget - MIB..=budget).contains(&cached), "{path}: {cached} bytes are cached");
        let peak = report["peak_rss_bytes"].as_u64().unwrap();
        let limit = base + budget + OUTSIDE_THE_BUDGET;
        assert!(peak < limit, "{path}: {peak} bytes, and {base} with one slide");
    }
}

#[test]
#[cfg(feature = "slides")]
fn running_out_of_descriptors_never_counts_as_bad_data() {
    let folder = Folder::new();
    let first = folder.write("0.svs", pyramid::Pyramid::default().bytes());
    for number in 1..100 {
        std::fs::hard_link(&first, folder.path(&format!("{number}.svs"))).unwrap();
    }
    let rows: String = (0..100).map(|number| format!("{number}.svs,0,0\n")).collect();
    folder.write("t.csv", format!("slide,x,y\n{rows}"));
    let arguments = "bench slides t.csv --size 16 --epochs 1 --skip-errors";
    assert_eq!(json(&folder, "ulimit -n 64", arguments)["samples"], 100);
    for (limit, path) in (6..14).flat_map(|limit| [(limit, ""), (limit, "--no-direct")]) {
        let mut command =
            command(&folder, &format!("ulimit -n {limit}"), &format!("{arguments} {path} --threads 8"));
        let output = command.output().unwrap();
        let [printed, told] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(printed.contains("samples  100"), output.status.success(), "{printed}{told}");
        assert!(
            !told.contains("skipp") && told.lines().count() == usize::from(!output.status.success()),
            "{limit} {path}: {}, {told}",
            output.status
        );
    }
}

#[test]
fn a_traced_residual_network_runs_clean_in_eval_mode_and_is_refused_in_training_mode() {
    use tch_feed::tch::{Tensor, kind};
    let folder = Folder::photos(3, 2);
    let save = |is_training| {
        save_traced(&folder, &[4, 3, 4, 4], |images| {
            let means = images.mean_dim(&[2, 3][..], false, Kind::Float);
            let [mean, variance] = [0.0, 1.0].map(|value| Some(Tensor::full([3], value, kind::FLOAT_CPU)));
            means.zeros_like() + means.batch_norm(None, None, mean, variance, is_training, 0.1, 1e-5, false)
        })
    };
    save(false);
    assert_eq!(json(&folder, "", "eval images . --model m.pt")["samples"], 6);
    save(true);
    fails(
        &folder,
        "eval images . --model m.pt",
        &["m.pt: batch norm", "export it in eval mode", "--allow-training-mode"],
    );
    assert_eq!(json(&folder, "", "eval images . --model m.pt --allow-training-mode")["samples"], 6);
}
