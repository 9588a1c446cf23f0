//! Concatenations and mixtures of patches and of bags, with their further columns.

use std::path::PathBuf;

use tch_feed::OnError;
use tch_feed::bags::{BagReader, BagSet};
use tch_feed::images::Column;
use tch_feed::slides::{Annotations, Cohort, Extraction, Grid, Patch, PatchBatch, PatchSet, SlideReader};

use crate::annotations::classed;
use crate::fixtures::bags::cohort_of_bags;
use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::*;
use crate::resume::resumes_exactly;

fn slides<const N: usize>(folder: &Folder, names: [&str; N]) -> [PathBuf; N] {
    names.map(|name| folder.write(name, Pyramid::default().bytes()))
}

/// So many patches on each slide.
fn patches(slides: &[&PathBuf], each: usize) -> PatchSet {
    let row = |slide| (0..each).map(move |column| Patch::new(slide, 32 * column, 0).size(32));
    PatchSet::new(slides, (0..slides.len()).flat_map(row)).unwrap()
}

fn whole(set: PatchSet) -> PatchBatch {
    first(SlideReader::eval(set, 32).loader().batch_size(99))
}

#[test]
fn joined_patches_keep_their_classes_and_columns_and_a_shared_file_is_one_slide() {
    let folder = Folder::new();
    let [a, b, c] = slides(&folder, ["a.svs", "b.svs", "c.svs"]);
    let set = |slides: &[&PathBuf], classes, notes: [&str; 2], weights: [f32; 2]| {
        let set = patches(slides, 1).with("labels", Column::classes([0, 1], classes).unwrap()).unwrap();
        set.with("note", Column::text(notes))
            .unwrap()
            .with("weight", Column::values(weights).unwrap())
            .unwrap()
    };
    let left = set(&[&a, &b], &["fat", "tumour"], ["one", ""], [0.5, 1.5]);
    std::os::unix::fs::symlink(&a, folder.path("link.svs")).unwrap();
    let right = set(&[&c, &folder.path("link.svs")], &["stroma", "tumour"], ["three", "four"], [2.5, 3.5]);
    let joined = PatchSet::concat([left.clone(), right.clone()]).unwrap();
    assert_eq!(joined.slides(), [a.clone(), b, c]);
    assert_eq!(joined.classes(), ["fat", "stroma", "tumour"]);
    let batch = whole(joined.subset(&[3, 2, 1, 0]).unwrap());
    assert_eq!(
        ["slides", "labels", "parts"].map(|name| ints(&batch[name])),
        [[0, 2, 1, 0], [2, 1, 2, 0], [1, 1, 0, 0]]
    );
    assert_eq!(batch.text("note").unwrap(), ["four", "three", "", "one"]);
    assert_eq!(floats(&batch["weight"]), [3.5, 2.5, 1.5, 0.5]);

    joined.save(folder.path("t.csv")).unwrap();
    assert!(PatchSet::table(folder.path("t.csv")).unwrap().patches().eq(joined.patches()));
    refused(PatchSet::concat([left.clone(), patches(&[&a], 1)]), &["same columns", "set 1 has []"]);
    refused(PatchSet::concat([left.with_mpp(0, 0.3).unwrap(), right]), &["link.svs", "the same mpp"]);
    refused(PatchSet::concat([]), &["no sets"]);
}

#[test]
fn a_fault_in_a_joined_table_names_that_table() {
    let folder = Folder::new();
    slides(&folder, ["a.svs"]);
    let table = |name, row| PatchSet::table(folder.write(name, format!("slide,x,y,level\n{row}\n"))).unwrap();
    let joined =
        PatchSet::concat([table("good.csv", "a.svs,0,0,0"), table("bad.csv", "a.svs,0,0,9")]).unwrap();
    refused(SlideReader::eval(joined, 32).loader().build(), &["bad.csv: line 2", "no level 9"]);
}

#[test]
fn each_joined_patch_is_painted_from_its_own_annotations() {
    let folder = Folder::new();
    let [a, b] = slides(&folder, ["a.svs", "b.svs"]);
    let masked = |slide, x, class: &str, classes: &[&str]| {
        let annotations =
            Annotations::load(folder.write("a.json", classed(x, 0, 32, class).to_string())).unwrap();
        patches(&[slide], 2).with_masks(&[annotations], classes).unwrap()
    };
    let classes = ["glass", "fat", "tumour"];
    let reversed = masked(&b, 0, "tumour", &classes).subset(&[1, 0]).unwrap();
    let joined =
        PatchSet::concat([masked(&a, 0, "fat", &classes), reversed, masked(&a, 32, "tumour", &classes)])
            .unwrap();
    assert_eq!(joined.mask_classes(), classes);
    assert_eq!(ints(&whole(joined)["masks"]), [1, 0, 0, 2, 0, 2].map(|id| [id; 32 * 32]).concat());
    let other = masked(&b, 0, "tumour", &["glass", "tumour"]);
    refused(PatchSet::concat([masked(&a, 0, "fat", &classes), other]), &["masks", "give all the same"]);
}

#[test]
fn a_mixture_of_patches_keeps_its_shares_with_skipped_slides_and_random_positions() {
    let folder = Folder::new();
    let [a, b] = slides(&folder, ["a.svs", "b.svs"]);
    let bad = folder.write("bad.svs", "no slide");
    let mixture = PatchSet::mixture([(patches(&[&bad, &a, &b], 5), 1.0), (patches(&[&b], 2), 3.0)]).unwrap();
    let reader = SlideReader::train(mixture, 32);
    for reader in [reader.clone(), reader.random_positions(4)] {
        let builder = || reader.clone().loader().on_error(OnError::Skip).batch_size(4);
        let batches = epoch(&builder().build().unwrap(), 0);
        assert_eq!(batches.len(), 3);
        for batch in batches {
            let are_of_second: Vec<i64> = ints(&batch.ids).into_iter().map(|id| (id >= 15).into()).collect();
            assert_eq!(ints(&batch["parts"]), are_of_second);
            assert_eq!(are_of_second.iter().sum::<i64>(), 3);
        }
        resumes_exactly(builder, |batch| batch.coords);
    }
}

#[test]
fn what_would_lose_a_mixtures_shares_or_a_patchs_bounds_is_refused() {
    let folder = Folder::new();
    let [a] = slides(&folder, ["a.svs"]);
    let set = patches(&[&a], 2);
    let mixture = PatchSet::mixture([(set.clone(), 1.0), (set.clone(), 2.0)]).unwrap();
    refused(mixture.save(folder.path("t.csv")), &["shares would be lost"]);
    let extraction = Extraction::new(SlideReader::eval(mixture, 32), folder.path("out"));
    refused(
        extraction.run(|loader| loader, |images| Ok(images.flatten(1, -1))),
        &["shares are for training"],
    );
    assert!(!folder.path("out/a.h5").exists());

    let annotations =
        Annotations::load(folder.write("a.json", classed(0, 0, 32, "fat").to_string())).unwrap();
    let joined = PatchSet::concat([set.keep_annotated(&[annotations]).unwrap(), set]).unwrap();
    assert_eq!(ints(&whole(joined.clone()).ids), [0, 1, 2]);
    refused(
        SlideReader::eval(joined, 32).random_positions(9).loader().build(),
        &["a.svs", "where they may move"],
    );
}

#[test]
fn a_patient_of_two_cohorts_is_one_person() {
    let folder = Folder::new();
    slides(&folder, ["a.svs", "b.svs", "c.svs"]);
    let cohort = |rows: &str| {
        let table = folder.write("cohort.csv", format!("slide,patient\n{rows}"));
        Cohort::new(table).tile(&Grid::new(384).min_tissue(0.0)).unwrap()
    };
    let join = |rows| PatchSet::concat([cohort("a.svs,p0\nb.svs,p1"), cohort(rows)]);
    let split = join("c.svs,p0").unwrap().split_by_patient(0.5, 1).unwrap();
    assert!([split.train, split.validation].contains(&vec![0, 2]));
    refused(join("c.svs,P0"), &["\"p0\" and \"P0\" could be one person"]);
    refused(join("b.svs,p2"), &["b.svs", "\"p1\" in one set and \"p2\""]);
}

#[test]
fn bags_are_joined_and_mixed_with_their_classes_patients_and_columns() {
    let folder = cohort_of_bags(&[1; 8]);
    let cohort = |rows: &str| Cohort::new(folder.write("t.csv", format!("slide,label,patient\n{rows}")));
    let set = |rows: &str| {
        let set = BagSet::folder(folder.path("bags")).unwrap().with_cohort(&cohort(rows)).unwrap();
        let weights = Column::values((0..set.len()).map(|id| id as f32 + 0.5)).unwrap();
        set.with("row", Column::text(rows.lines())).unwrap().with("weight", weights).unwrap()
    };
    let left = set("s.0,tumour,p0\ns.1,normal,p1");
    let right = set("s.2,benign,p2\ns.3,tumour,p0");
    let joined = BagSet::concat([left.clone(), right.clone()]).unwrap();
    assert_eq!(
        (joined.classes(), joined.patient(3)),
        (&["benign", "normal", "tumour"].map(String::from)[..], Some("p0"))
    );
    let batch = first(BagReader::eval(joined.clone()).loader().batch_size(4));
    assert_eq!(["labels", "parts"].map(|name| ints(&batch[name])), [[2, 1, 0, 2], [0, 0, 1, 1]]);
    assert_eq!(ints(&batch["features"].select(1, 0)), [0, 1, 2, 3]);
    assert_eq!(floats(&batch["weight"]), [0.5, 1.5, 0.5, 1.5]);
    assert_eq!(batch.text("row").unwrap()[2], "s.2,benign,p2");
    refused(batch.tensor("mask"), &["no tensor \"mask\""]);
    refused(joined.with("offsets", Column::integers(0..4)), &["a batch has that already"]);
    refused(BagSet::concat([left.clone(), set("s.2,benign,P0")]), &["could be one person"]);

    let mixture = BagSet::mixture([(left, 1.0), (right.clone(), 3.0)]).unwrap();
    let loader = BagReader::train(mixture.clone()).loader().batch_size(4).build().unwrap();
    assert!(loader.endless().take(5).all(|batch| ints(&batch.unwrap()["parts"]).iter().sum::<i64>() == 3));
    refused(BagReader::eval(mixture).loader().build(), &["shares are for training"]);
    let all = BagSet::folder(folder.path("bags")).unwrap();
    let plain = BagSet::mixture([(all.clone(), 1.0), (all.subset(&[0, 1]).unwrap(), 1.0)]).unwrap();
    resumes_exactly(|| BagReader::train(plain.clone()).loader().batch_size(4), |batch| batch.coords);
    refused(plain.with_cohort(&cohort("s.0,tumour,p0")), &["before joining sets"]);
}
