//! Extracting a cohort: what is redone, what is refused, and what the files say.

use std::fs;

use rust_hdf5::H5File;
use tch_feed::bags::{BagReader, BagSet};
use tch_feed::slides::{Cohort, CohortExtraction, Extracted, Grid, PatchSet, Pooling};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{OnError, Shard};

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
fn no_slide_is_opened_that_is_finished_or_another_shards() {
    let names: Vec<_> = (0..70).map(|number| format!("c/{number:02}.svs")).collect();
    let folder = slides(&names.join(" "));
    let run = |shard: &str| {
        extraction(&folder, |cohort| cohort, grid())
            .shard(shard.parse::<Shard>().unwrap())
            .run(|loader| loader, means)
    };
    let spoil = |rank| names.iter().skip(rank).step_by(2).for_each(|name| drop(folder.write(name, "")));
    let sound = fs::read(folder.path(&names[0])).unwrap();
    spoil(1);
    assert_eq!(counts(run("0/2")), [35, 0, 0]);
    names.iter().for_each(|name| drop(folder.write(name, &sound)));
    spoil(0);
    assert_eq!(counts(run("0/1")), [35, 35, 0]);
    spoil(1);
    assert_eq!(counts(run("0/1")), [0, 70, 0]);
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
    folder.write("c/a.svs", "");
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
        refused(extraction().run(|loader| loader, tokens), &["[2, 3, 2]", "Extraction::pool"]);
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
    assert!(run(&folder, "", &format!("{extract} 128")).contains("1 files written, 1 already finished"));
    let bags = dump(&folder, "bags out");
    let stored = H5File::open(&old).unwrap().dataset("features").unwrap().read_raw::<f32>().unwrap();
    assert_eq!(bags["features"].narrow(0, 0, 12).flatten(0, 1), Tensor::from_slice(&stored));
    assert_eq!(bags["coords"].narrow(0, 0, 12), bags["coords"].narrow(0, 12, 12));
    let patches = PatchSet::import(folder.path("out"), folder.path("c")).unwrap();
    assert!(
        patches.len() == 24
            && patches.patches().all(|patch| (patch.level, patch.size) == (Some(0), Some([128; 2])))
    );
}
