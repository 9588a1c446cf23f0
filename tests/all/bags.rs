//! Bags of features: their labels, shapes, samples and faults.

use std::collections::HashSet;

use tch_feed::bags::{BagBatch, BagReader, BagSet};
use tch_feed::slides::Cohort;
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{OnError, eval};

use crate::command::*;
use crate::fixtures::bags::*;
use crate::fixtures::cuda::{on_each_device, waiting_at_most};
use crate::fixtures::*;
use crate::resume::resumes_exactly;

fn set(folder: &Folder) -> tch_feed::Result<BagSet> {
    BagSet::folder(folder.path("bags"))?.with_cohort(&Cohort::new(folder.path("cohort.csv")))
}

#[test]
fn bags_lie_end_to_end_or_are_padded_with_their_slides_labels() {
    let folder = cohort_of_bags(&[2, 0, 1]);
    let reader = BagReader::eval(set(&folder).unwrap());
    let ragged = first(reader.clone().loader().batch_size(3));
    let expected = [
        vec![0, 0, 0, 0, 1, 1, 2, 0, 0],
        vec![0, 0, 1, 0, 0, 2],
        vec![0, 2, 2, 3],
        vec![0, 1, 0],
        vec![0, 1, 2],
    ];
    assert_eq!(
        [&ragged.features, &ragged.coords, &ragged.offsets, &ragged.labels, &ragged.ids].map(ints),
        expected
    );
    let arguments = "dump bags bags --labels cohort.csv --batch-size 2 --out d.npz";
    run_telling(&folder, "", arguments, &["1 bags have no patch"]);
    let dumped = saved(&folder);
    assert_eq!(["features", "coords", "offsets", "labels", "ids"].map(|name| ints(&dumped[name])), expected);

    let padded = first(reader.padded(true).kind(Kind::Half).loader().batch_size(3));
    let mask = padded.mask.unwrap();
    assert_eq!(
        (ints(&mask), padded.features.kind(), padded.offsets),
        (vec![1, 1, 0, 0, 1, 0], Kind::Half, ragged.offsets)
    );
    assert_eq!(ints(&padded.features), [0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0]);
    assert_eq!(padded.coords.index(&[Some(mask)]), ragged.coords);
}

#[test]
fn a_sample_is_of_different_patches_fresh_in_training_and_fixed_in_evaluation() {
    let folder = Folder::new();
    write_bag(&folder, "a.h5", 7, [900, 1024]);
    write_bag(&folder, "b.h5", 8, [5, 1024]);
    let set = BagSet::folder(folder.root()).unwrap();
    let rows = |reader: BagReader, number| {
        let batch = epoch(&reader.sample(40).loader().shuffle(false).batch_size(2).build().unwrap(), number)
            .remove(0);
        assert_eq!(
            (ints(&batch.offsets), ints(&batch.features.select(1, 1023))),
            (vec![0, 40, 45], ints(&batch.coords.select(1, 0)))
        );
        ints(&batch.coords.select(1, 0))[..40].to_vec()
    };
    let drawn: Vec<_> = (0..60).map(|number| rows(BagReader::train(set.clone()), number)).collect();
    assert!(drawn.iter().all(|rows| rows.is_sorted_by(|a, b| a < b)));
    // 841 are expected.
    assert!(drawn.concat().into_iter().collect::<HashSet<_>>().len() > 800);
    assert_eq!(rows(BagReader::eval(set.clone()), 0), rows(BagReader::eval(set), 1));
}

#[test]
fn patients_stay_together_and_runs_balance_resume_and_shard() {
    let folder = cohort_of_bags(&[9; 10]);
    let set = set(&folder).unwrap();
    let split = set.split_by_patient(0.4, 1).unwrap();
    assert!(
        split.validation.len() == 4 && split.validation.iter().all(|id| split.validation.contains(&(id ^ 1)))
    );
    resumes_exactly(|| BagReader::train(set.clone()).sample(3).loader().batch_size(4), |batch| batch.coords);
    let skewed =
        BagReader::train(set.subset(&[0, 2, 4, 6, 8, 1]).unwrap()).loader().balanced().build().unwrap();
    let tumours: i64 = skewed.endless().take(400).map(|batch| ints(&batch.unwrap().labels)[0]).sum();
    assert!((160..240).contains(&tumours), "{tumours}");
    let share = |shard: &str| {
        ints(&first(BagReader::eval(set.clone()).loader().batch_size(9).shard(shard.parse().unwrap())).ids)
    };
    assert_eq!([share("0/3"), share("2/3")], [vec![0, 3, 6, 9], vec![2, 5, 8]]);
}

#[test]
fn missing_damaged_and_foreign_files_are_named() {
    let folder = cohort_of_bags(&[1, 1, 1, 1]);
    let builder = || BagReader::eval(set(&folder).unwrap()).loader().batch_size(9);
    write_bag(&folder, "bags/s.1.h5", 1, [1, 5]);
    refused(builder().build(), &["s.1.h5", "a width of 5", "s.0.h5"]);
    folder.write("bags/s.1.h5", "half a file");
    std::fs::rename(folder.path("bags/s.2.h5"), folder.path("bags/stray.h5")).unwrap();
    refused(builder().build(), &["s.1.h5", "HDF5", "on_error(Skip)"]);
    let loader = builder().on_error(OnError::Skip).build().unwrap();
    let batch = epoch(&loader, 0).remove(0);
    assert_eq!([ints(&batch.coords), ints(&batch.labels)], [vec![0, 0, 0, 3], vec![0, 1]]);
    assert_eq!(loader.stats().skips[1].path, Some(folder.path("bags/s.2.h5")));
    folder.write("cohort.csv", "slide,label\nother.svs,1\n");
    refused(set(&folder), &["cohort.csv", "\"other\"", "s.0.h5"]);
}

/// It is right unless the mark is 3.
fn by_mark(batch: &BagBatch) -> anyhow::Result<Tensor> {
    let marks = batch.features.select(1, 0).select(1, 0);
    Ok(marks.remainder(2) - 0.5 - marks.eq(3).to_kind(Kind::Float))
}

#[test]
fn bags_are_scored_by_a_closure_or_a_model() {
    let folder = cohort_of_bags(&[3, 1, 4, 2]);
    let loader = BagReader::eval(set(&folder).unwrap()).padded(true).loader().batch_size(3).build().unwrap();
    assert_eq!(eval::bags(&loader, by_mark).unwrap().top1(), 0.75);
    save_traced(&folder, &[2, 3], |features| features.get(0).narrow(0, 0, 1).remainder(2) - 0.5);
    let arguments = "eval bags bags --labels cohort.csv --model m.pt";
    assert_eq!(json(&folder, "", arguments)["auroc"], 1.0);
    let (succeeded, message) = attempt(&folder, "", &format!("{arguments} --batch-size 2"));
    assert!(!succeeded && message.contains("cannot tell a batch's bags apart"), "{message}");
}

#[test]
fn a_cohort_that_lacks_a_class_of_the_model_is_refused() {
    let folder = cohort_of_bags(&[3, 1]);
    save_traced(&folder, &[2, 3], |features| features.get(0).narrow(0, 0, 1).remainder(2) - 1.5);
    folder.write("tumours.csv", "slide,label\ns.0,tumour\ns.1,tumour\n");
    let arguments = "eval bags bags --model m.pt --labels";
    fails(&folder, &format!("{arguments} tumours.csv"), &["give the model's classes with --classes"]);
    assert_eq!(json(&folder, "", &format!("{arguments} tumours.csv --classes normal,tumour"))["top1"], 0.0);
    run(&folder, "", &format!("{arguments} cohort.csv"));
}

#[test]
fn a_cohort_with_no_usual_column_of_labels_names_those_that_it_has() {
    let folder = cohort_of_bags(&[3]);
    folder.write("t.csv", "slide,patient,diagnosis\ns.0,p0,normal\n");
    run_telling(
        &folder,
        "",
        "dump bags bags --labels t.csv --out d.npz",
        &["one of [\"diagnosis\"] with --label-column"],
    );
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_bags_equal_the_cpus_and_wait_only_at_the_end() {
    on_each_device(|device| {
        let folder = cohort_of_bags(&[3, 1, 4, 2, 0, 0]);
        for is_padded in [false, true] {
            let builder = || {
                BagReader::eval(set(&folder).unwrap())
                    .padded(is_padded)
                    .kind(Kind::BFloat16)
                    .loader()
                    .batch_size(2)
            };
            let parts = |b: BagBatch| [b.features, b.coords, b.offsets, b.labels].into_iter().chain(b.mask);
            let loader = builder().device(device).build().unwrap();
            let found = waiting_at_most(1, || epoch(&loader, 0)).into_iter().flat_map(parts);
            for (found, expected) in
                found.zip(epoch(&builder().build().unwrap(), 0).into_iter().flat_map(parts))
            {
                assert_eq!((found.device(), gap(&found, &expected)), (device, 0.0));
            }
        }
        let loader = BagReader::eval(set(&folder).unwrap().subset(&[0, 1, 2, 3]).unwrap())
            .padded(true)
            .loader()
            .device(device);
        assert_eq!(eval::bags(&loader.build().unwrap(), by_mark).unwrap().top1(), 0.75);
    });
}
