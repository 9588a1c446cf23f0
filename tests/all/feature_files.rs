//! Extracting a cohort: what is redone, what is refused, and what the files say.

use std::fs;

use rust_hdf5::H5File;
use tch_feed::bags::{BagReader, BagSet};
use tch_feed::slides::{
    Cohort, CohortExtraction, Extracted, Extraction, Grid, PatchSet, Pooling, SlideReader,
};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{OnError, Setting, Shard};

use crate::annotations::classed;
use crate::cohorts::{grid, slides};
use crate::command::*;
use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;

fn means(images: &Tensor) -> anyhow::Result<Tensor> {
    Ok(images.mean_dim(&[2, 3][..], false, Kind::Float))
}

fn extraction(folder: &Folder, change: impl FnOnce(Cohort) -> Cohort, grid: Grid) -> CohortExtraction {
    CohortExtraction::new(change(Cohort::new(folder.path("c"))), grid, folder.path("out"))
}

/// The files written and kept, and the slides that failed.
fn counts(outcome: tch_feed::Result<Extracted>) -> [usize; 3] {
    let done = outcome.unwrap();
    [done.written.len(), done.kept.len(), done.failed.len()]
}

#[test]
fn no_slide_is_needed_that_is_finished_or_another_shards() {
    let names: Vec<_> = (0..70).map(|number| format!("c/{number:02}.svs")).collect();
    let folder = slides(&names.join(" "));
    let table = folder.write("cohort.csv", format!("slide\n{}", names.join("\n")));
    let run = |shard: &str| {
        CohortExtraction::new(Cohort::new(&table), grid(), folder.path("out"))
            .shard(shard.parse::<Shard>().unwrap())
            .run(|loader| loader, means)
    };
    let remove = |rank| {
        names.iter().skip(rank).step_by(2).for_each(|name| fs::remove_file(folder.path(name)).unwrap())
    };
    let sound = fs::read(folder.path(&names[0])).unwrap();
    remove(1);
    assert_eq!(counts(run("0/2")), [35, 0, 0]);
    names.iter().for_each(|name| drop(folder.write(name, &sound)));
    remove(0);
    assert_eq!(counts(run("0/1")), [35, 35, 0]);
    remove(1);
    assert_eq!(counts(run("0/1")), [0, 70, 0]);
}

#[test]
fn a_reader_may_repeat_the_grids_mpp_or_leave_it_out() {
    let folder = slides("c/a.svs");
    let grid = || grid().mpp(0.7);
    let run = |mpp: Option<f64>| {
        extraction(&folder, |cohort| cohort, grid())
            .reader(|reader| if let Some(mpp) = mpp { reader.mpp(mpp) } else { reader })
            .run(|loader| loader, means)
    };
    let features = || {
        let loader = BagReader::eval(BagSet::folder(folder.path("out")).unwrap()).loader().build().unwrap();
        loader.epoch(0).next().unwrap().unwrap().features
    };
    let mut made = Vec::new();
    for (first, second) in [(None, Some(0.7)), (Some(0.7), None)] {
        assert_eq!([run(first), run(second)].map(counts), [[1, 0, 0], [0, 1, 0]]);
        refused(run(Some(0.72)), &["a.h5", "other patches or settings"]);
        made.push(features());
        fs::remove_dir_all(folder.path("out")).unwrap();
    }
    assert_eq!(made[0], made[1]);
}

#[test]
fn a_slide_may_be_copied_but_not_replaced() {
    let folder = slides("c/a.svs c/b.svs copies/a.svs copies/b.svs");
    let of_cohort = |slides: &str| {
        CohortExtraction::new(Cohort::new(folder.path(slides)), grid(), folder.path("out"))
            .run(|loader| loader, means)
    };
    let of_patches = |slides: &str| {
        let set = Cohort::new(folder.path(slides)).tile(&grid()).unwrap();
        Extraction::new(SlideReader::eval(set, 256), folder.path("out")).run(|loader| loader, means)
    };
    assert_eq!(counts(of_cohort("c")), [2, 0, 0]);
    assert_eq!([of_cohort("copies"), of_patches("copies")].map(counts), [[0, 2, 0]; 2]);
    let mut rescan = Pyramid::default().bytes();
    rescan[1000] ^= 1;
    folder.write("copies/a.svs", &rescan);
    folder.write("copies/b.svs", &rescan);
    for outcome in [of_cohort("copies"), of_patches("copies")] {
        refused(outcome, &["a.h5", "another slide than", "copies/a.svs", "1 more"]);
    }
}

#[test]
fn one_folder_holds_one_size_scale_and_normalisation() {
    let folder = slides("c/a.svs d/b.svs");
    save_model(&folder);
    folder.write("fine/c.svs", Pyramid { mpp: Some(0.25), ..Pyramid::default() }.bytes());
    let extract = |slides: &str, flags: &str, out: &str| {
        format!("extract slides {slides} --min-tissue 0 --model m.pt {flags} --out {out}")
    };
    run(&folder, "", &extract("c", "--mpp 0.5 --size 128", "out"));
    for (slides, flags, cause) in [
        ("d", "--mpp 0.5 --size 64", "another size (128)"),
        ("d", "--mpp 1 --size 128", "another scale (0.5 mpp)"),
        ("d", "--mpp 1 --size 128", "at one scale with --mpp"),
        ("fine", "--mpp 0.25 --size 128", "another scale (0.5 mpp)"),
        ("d", "--mpp 0.5 --size 128 --mean 0", "mean or std"),
        ("d", "--mpp 0.5 --size 128 --stain-norm macenko", "another stain (none)"),
    ] {
        fails(&folder, &extract(slides, flags, "out"), &["a.h5", cause]);
        let _ = fs::remove_dir_all(folder.path("both"));
        run(&folder, "", &extract(slides, flags, "both"));
        fs::copy(folder.path("out/a.h5"), folder.path("both/a.h5")).unwrap();
        fails(&folder, "bench bags both", &["a.h5", cause]);
    }
    run(&folder, "", &extract("fine", "--mpp 0.5 --size 128 --stride 64", "out"));
    run(&folder, "", &extract("d", "--size 128", "out"));
    assert_eq!(ints(&dump(&folder, "bags out")["ids"]), [0, 1, 2]);
}

#[test]
fn bad_slides_are_listed_and_done_once_they_are_mended() {
    let folder = slides("c/a.svs");
    folder.write("c/bare.svs", Pyramid { mpp: None, ..Pyramid::default() }.bytes());
    folder.write("c/rotten.svs", Pyramid { corrupt: (0..48).collect(), ..Pyramid::default() }.bytes());
    let skipping = |cohort: Cohort| cohort.on_error(OnError::Skip);
    let run = |mpp| {
        extraction(&folder, |cohort| skipping(cohort).default_mpp(mpp), grid()).run(|loader| loader, means)
    };
    let done = extraction(&folder, skipping, grid()).run(|loader| loader, means).unwrap();
    assert!(
        done.to_string()
            .starts_with("1 files written, 0 already finished, 2 patches skipped, 2 slides failed"),
        "{done}"
    );
    let listed = fs::read_to_string(done.failures_file.unwrap()).unwrap();
    assert!(listed.contains("bare.svs") && listed.contains("none of its 2 patches"), "{listed}");

    fs::copy(folder.path("c/a.svs"), folder.path("c/rotten.svs")).unwrap();
    assert_eq!(counts(run(0.5)), [2, 1, 0]);
    assert!(!folder.path("out/failed-slides.csv").exists());
    refused(run(0.25), &["bare.h5", "other patches or settings"]);
}

#[test]
fn a_file_made_under_an_overridden_mpp_does_not_pass_for_one_under_a_default() {
    let folder = slides("c/a.svs");
    extraction(&folder, |cohort| cohort.override_mpp(1.0), grid()).run(|loader| loader, means).unwrap();
    refused(
        extraction(&folder, |cohort| cohort.default_mpp(1.0), grid()).run(|loader| loader, means),
        &["a.h5", "other patches"],
    );
}

#[test]
fn two_encoders_cannot_share_a_folder() {
    let folder = slides("c/a.svs d/b.svs");
    let weights = folder.write("m.pt", "abc");
    let first = || extraction(&folder, |cohort| cohort, grid());
    let second = || CohortExtraction::new(Cohort::new(folder.path("d")), grid(), folder.path("out"));
    assert_eq!(counts(first().encoder_file(&weights).run(|loader| loader, means)), [1, 0, 0]);
    let published_hash = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    refused(
        second().encoder_name("other").run(|loader| loader, means),
        &["a.h5", published_hash, "own folder"],
    );
    refused(second().run(|loader| loader, means), &["a.h5", "not named"]);
    refused(
        first().encoder_file(&weights).pool(Pooling::Class).run(|loader| loader, means),
        &["pooled as class"],
    );
    refused(
        second().encoder_file(&weights).run(|loader| loader, |images| Ok(images.flatten(1, -1))),
        &["[2, 3]", "throughout a folder"],
    );
}

#[test]
fn features_that_are_not_finite_are_refused_and_cost_only_their_slide() {
    let folder = slides("c/a.svs c/c.svs");
    folder.write("c/b.svs", Pyramid { glass: 256, ..Pyramid::default() }.bytes());
    let run = |policy| {
        let nan_on_glass = |images: &Tensor| Ok((1.5f64 - means(images)?).sqrt());
        extraction(&folder, |cohort| cohort.on_error(policy), grid()).run(|loader| loader, nan_on_glass)
    };
    refused(run(OnError::Fail), &["b.svs", "NaN", "(0, 0)"]);
    assert_eq!(counts(run(OnError::Skip)), [1, 1, 1]);
    assert!(!folder.path("out/b.h5").exists());
}

#[test]
fn tokens_are_pooled_on_request() {
    let tokens = |images: &Tensor| {
        Ok(Tensor::from_slice(&[1f32, 2.0, 3.0, 4.0, 8.0, 9.0]).view([1, 3, 2]).repeat([
            images.size()[0],
            1,
            1,
        ]))
    };
    let cases: [(Pooling, &[f32]); 3] = [
        (Pooling::Class, &[1.0, 2.0]),
        (Pooling::Mean { skip_tokens: 0 }, &[4.0, 5.0]),
        (Pooling::ClassAndMean { skip_tokens: 1 }, &[1.0, 2.0, 5.5, 6.5]),
    ];
    for (pooling, expected) in cases {
        let folder = slides("c/a.svs");
        let extraction = || extraction(&folder, |cohort| cohort, grid());
        let unpooled = extraction().run(|loader| loader, tokens);
        assert!(unpooled.as_ref().unwrap_err().cures().map(|cure| cure.setting).eq([Setting::Pool]));
        refused(unpooled, &["[2, 3, 2]", "Extractor::pool"]);
        refused(extraction().pool(pooling).run(|loader| loader, means), &["[2, 3]", "no tokens"]);
        extraction().pool(pooling).run(|loader| loader, tokens).unwrap();
        let bag = first(BagReader::eval(BagSet::folder(folder.path("out")).unwrap()).loader());
        assert_eq!(bag.features.get(1), Tensor::from_slice(expected));
    }
}

#[test]
fn files_hold_their_patches_labels_and_are_not_kept_when_those_change() {
    let folder = slides("c/a.svs c/b.svs");
    folder.write("drawn/a.json", classed(256, 0, 256, "Tumor").to_string());
    folder.write("drawn/b.json", classed(0, 0, 256, "Stroma").to_string());
    let run = || {
        extraction(&folder, |cohort| cohort.annotations(folder.path("drawn")), grid())
            .shard("0/2".parse().unwrap())
            .run(|loader| loader, means)
    };
    run().unwrap();
    let labels = H5File::open(folder.path("out/a.h5")).unwrap().dataset("labels").unwrap();
    assert_eq!(labels.read_raw::<i64>().unwrap(), [1]);
    assert_eq!(labels.attr("classes").unwrap().read_string().unwrap(), r#"["Stroma","Tumor"]"#);
    folder.write("drawn/a.json", classed(257, 0, 254, "Tumor").to_string());
    assert_eq!(counts(run()), [0, 1, 0]);
    folder.write("drawn/a.json", classed(256, 0, 256, "Stroma").to_string());
    refused(run(), &["a.h5", "other patches"]);
}

/// The file is from `extract slides a.svs --size 128 --min-tissue 0`, with a model that gives each channel's mean.
#[test]
fn a_file_of_version_1_counts_as_finished_and_opens_whole() {
    let folder = slides("c/a.svs c/b.svs");
    let old = folder.write("out/a.h5", include_bytes!("fixtures/features-v1.h5"));
    save_model(&folder);
    let extract = "extract slides c --min-tissue 0 --model m.pt --out out --size";
    let (succeeded, message) = attempt(&folder, "", &format!("{extract} 64"));
    assert!(
        !succeeded && message.contains("other patches") && !folder.path("out/b.h5").exists(),
        "{message}"
    );
    let printed =
        run_telling(&folder, "", &format!("{extract} 128"), &["a.h5: it does not name its encoder"]);
    assert!(printed.contains("1 files written, 1 already finished"));
    run_telling(&folder, "", "dump bags out --out d.npz", &["only 1 of 2 feature files name their encoder"]);
    let bags = saved(&folder);
    let stored = H5File::open(&old).unwrap().dataset("features").unwrap().read_raw::<f32>().unwrap();
    assert_eq!(bags["features"].narrow(0, 0, 12).flatten(0, 1), Tensor::from_slice(&stored));
    assert_eq!(bags["coords"].narrow(0, 0, 12), bags["coords"].narrow(0, 12, 12));
    let patches = PatchSet::import(folder.path("out"), folder.path("c")).unwrap();
    assert!(
        patches.len() == 24
            && patches.patches().all(|patch| (patch.level, patch.size) == (Some(0), Some([128; 2])))
    );
}
